//! Checks that today's JSON holds everything that a release's JSON held.
//!
//! Today's may have more members in an object and more items in an array.

use serde_json::{Value, json};

/// These members must still be there, but may be reworded.
const TEXT_FOR_PEOPLE: [&str; 3] = ["message", "remedy", "notes"];

/// The order of these arrays means nothing. Every other array must keep its order.
const UNORDERED: [&str; 3] = ["causes", "findings", "problems"];

#[track_caller]
pub fn assert_holds(today: &Value, released: &Value) {
    let losses = losses("", today, released);
    assert!(losses.is_empty(), "{}", losses.join("\n"));
}

/// Describes each part of `released` that `today` lacks. `path` says where both values are.
fn losses(path: &str, today: &Value, released: &Value) -> Vec<String> {
    match (today, released) {
        (Value::Object(today), Value::Object(released)) => {
            let mut found = Vec::new();
            for (name, released) in released {
                let path = format!("{path}.{name}");
                match today.get(name) {
                    None => found.push(format!("{path} is gone")),
                    Some(_) if TEXT_FOR_PEOPLE.contains(&name.as_str()) => {}
                    Some(today) => found.extend(losses(&path, today, released)),
                }
            }
            found
        }
        (Value::Array(today), Value::Array(released)) => losses_in_array(path, today, released),
        _ if today == released => Vec::new(),
        _ => vec![format!("{path} was {released}, and is {today}")],
    }
}

/// Each released item needs an item of its own in `today`.
fn losses_in_array(path: &str, today: &[Value], released: &[Value]) -> Vec<String> {
    let member = path.rsplit('.').next().unwrap_or_default();
    let mut unmatched: Vec<&Value> = today.iter().collect();
    let mut found = Vec::new();
    for (index, item) in released.iter().enumerate() {
        let path = format!("{path}[{index}]");
        let losses_by_candidate: Vec<_> = unmatched
            .iter()
            .map(|candidate| losses(&path, candidate, item))
            .collect();
        let Some(matching) = losses_by_candidate.iter().position(Vec::is_empty) else {
            // The closest candidate gives the most useful message.
            match losses_by_candidate.into_iter().min_by_key(Vec::len) {
                Some(closest) => found.extend(closest),
                None => found.push(format!("{path} is gone or out of order: {item}")),
            }
            continue;
        };
        if UNORDERED.contains(&member) {
            unmatched.remove(matching);
        } else {
            unmatched.drain(..=matching);
        }
    }
    found
}

#[test]
fn the_comparison_allows_additions_and_rewording() {
    assert_holds(
        &json!({"new": 1, "rows": [0, 1, 2], "causes": ["b", "a"], "message": "new words"}),
        &json!({"rows": [1, 2], "causes": ["a", "b"], "message": "old words"}),
    );
}

#[test]
fn the_comparison_notices_each_kind_of_loss() {
    for (today, released) in [
        (json!({}), json!({"value": null})),
        (json!({}), json!({"message": "words"})),
        (json!({"value": "1"}), json!({"value": 1})),
        (json!({"rows": null}), json!({"rows": []})),
        (json!({"rows": [2, 1]}), json!({"rows": [1, 2]})),
        (json!({"causes": ["a"]}), json!({"causes": ["a", "a"]})),
        (json!([{"reason": "New"}]), json!([{"reason": "Old"}])),
    ] {
        let losses = losses("", &today, &released);
        assert_eq!(losses.len(), 1, "{today} against {released}");
    }
}
