//! Bottlerocket's TOML.

use serde_json::Value;
use toml_parser::{Source, lexer::TokenKind};

use super::{
    budget::{Budget, DEPTH, NotRead},
    settings::UserData,
};

/// The settings that change what the kubelet holds back from pods.
const RESERVATIONS: [&str; 4] = [
    "kube-reserved",
    "system-reserved",
    "eviction-hard",
    "reserved-cpus",
];

/// The settings that run a command at start-up, which could change any other setting.
const COMMANDS: [&str; 2] = ["bootstrap-commands", "bootstrap-containers"];

pub(super) fn read(text: &str, budget: &mut Budget) -> Result<UserData, NotRead> {
    check_size(text, budget)?;
    let document: Value = toml::from_str(text).map_err(|_| NotRead::UnknownFormat)?;
    let settings = &document["settings"];
    if !settings.is_object() {
        return Err(NotRead::UnknownFormat);
    }
    let kubernetes = &settings["kubernetes"];

    let mut data = UserData {
        is_bottlerocket: true,
        ..UserData::default()
    };
    for (name, value) in members(&kubernetes["node-labels"]) {
        if let Some(value) = value.as_str() {
            data.add_label(name, value);
        }
    }
    for (key, taints) in members(&kubernetes["node-taints"]) {
        add_taints(key, taints, &mut data);
    }
    data.set_max_pods_from_config(&kubernetes["max-pods"]);
    data.changes_reservations = RESERVATIONS.iter().any(|name| !kubernetes[name].is_null());
    data.is_opaque = COMMANDS.iter().any(|name| !settings[name].is_null());
    Ok(data)
}

fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// A key has either one `value:effect` or a list of them.
fn add_taints(key: &str, taints: &Value, data: &mut UserData) {
    let taints = match taints {
        Value::Array(list) => list.as_slice(),
        single => std::slice::from_ref(single),
    };
    for taint in taints.iter().filter_map(Value::as_str) {
        if let Some((value, effect)) = taint.rsplit_once(':') {
            data.add_taint(key, value, effect);
        }
    }
}

/// Measures the text before the parser builds anything from it.
///
/// The parser limits brackets and dotted keys separately, so a text that mixes the two could still
/// nest deeply enough to overflow the stack.
fn check_size(text: &str, budget: &mut Budget) -> Result<(), NotRead> {
    let mut depth = 0;
    let mut depth_of_open_brackets = Vec::new();
    for token in Source::new(text).lex() {
        match token.kind() {
            TokenKind::Whitespace => continue,
            TokenKind::Dot => depth += 1,
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                depth += 1;
                depth_of_open_brackets.push(depth);
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth_of_open_brackets.pop();
            }
            TokenKind::Comma => depth = depth_of_open_brackets.last().copied().unwrap_or(0),
            TokenKind::Newline if depth_of_open_brackets.is_empty() => depth = 0,
            _ => {}
        }
        budget.values.spend(1)?;
        if depth > DEPTH {
            return Err(NotRead::OverBudget);
        }
    }
    Ok(())
}
