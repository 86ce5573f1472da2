//! The flags that a NodeConfig passes to the kubelet.

use serde_json::Value;

use super::{
    budget::{Budget, NotRead},
    settings::UserData,
};

pub(super) fn read(flags: &Value, data: &mut UserData, budget: &mut Budget) -> Result<(), NotRead> {
    let line = command_line(flags);
    let mut words = line.split_whitespace().peekable();
    while let Some(word) = words.next() {
        let (flag, value) = match word.split_once('=') {
            Some(flag_and_value) => flag_and_value,
            None => {
                let value = words.next_if(|next| !next.starts_with('-'));
                (word, value.unwrap_or_default())
            }
        };
        budget.values.spend(value.split(',').count())?;
        apply(flag, value, data);
    }
    Ok(())
}

/// nodeadm joins the items with spaces, so one item may hold a flag, a value, or several of each.
fn command_line(flags: &Value) -> String {
    let mut line = String::new();
    for item in flags.as_array().into_iter().flatten() {
        match item {
            Value::String(text) => line.push_str(text),
            other => line.push_str(&other.to_string()),
        }
        line.push(' ');
    }
    line.retain(|c| c != '"' && c != '\'');
    line
}

fn apply(flag: &str, value: &str, data: &mut UserData) {
    match flag {
        "--node-labels" => add_labels(value, data),
        "--register-with-taints" => add_taints(value, data),
        "--max-pods" => data.set_max_pods_from_flag(value),
        "--kube-reserved" | "--system-reserved" | "--eviction-hard" | "--reserved-cpus" => {
            data.changes_reservations = true;
        }
        // These name other files, which could change any reservation.
        "--config" | "--config-dir" => data.changes_reservations = true,
        _ => {}
    }
}

/// The list has the form `name=value,name=value`.
fn add_labels(list: &str, data: &mut UserData) {
    for label in list.split(',') {
        if let Some((name, value)) = label.split_once('=') {
            data.add_label(name, value);
        }
    }
}

/// The list has the form `key=value:effect,key:effect`.
fn add_taints(list: &str, data: &mut UserData) {
    for taint in list.split(',') {
        let Some((key_and_value, effect)) = taint.rsplit_once(':') else {
            continue;
        };
        let (key, value) = key_and_value.split_once('=').unwrap_or((key_and_value, ""));
        data.add_taint(key, value, effect);
    }
}
