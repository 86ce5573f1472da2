//! nodeadm's NodeConfig, in YAML or JSON.

use serde_json::Value;

use super::{
    budget::{Budget, DEPTH, NotRead},
    kubelet_flags,
    settings::UserData,
};
use crate::inventory::yaml::{Cause, Limits, Node, Reader, Size};

/// The fields of the kubelet's configuration that change what it holds back from pods.
const RESERVATIONS: [&str; 4] = [
    "kubeReserved",
    "systemReserved",
    "evictionHard",
    "reservedSystemCPUs",
];

/// Merges the text into `data`, but only if every document in it is a NodeConfig.
pub(super) fn read(text: &str, data: &mut UserData, budget: &mut Budget) -> Result<(), NotRead> {
    let documents = parse(text, budget)?;
    if documents.is_empty() || !documents.iter().all(is_node_config) {
        return Err(NotRead::UnknownFormat);
    }
    for document in &documents {
        let kubelet = &document["spec"]["kubelet"];
        read_kubelet_config(&kubelet["config"], data);
        kubelet_flags::read(&kubelet["flags"], data, budget)?;
        data.changes_reservations |= !kubelet["maxPodsExpression"].is_null();

        match document["spec"]["instance"]["localStorage"]["strategy"].as_str() {
            Some("RAID0") => data.instance_store_divisor = Some(1),
            Some("RAID10") => data.instance_store_divisor = Some(2),
            Some(_) => data.instance_store_divisor = None,
            None => {}
        }
    }
    Ok(())
}

/// The documents that are not empty.
fn parse(text: &str, budget: &mut Budget) -> Result<Vec<Value>, NotRead> {
    let limits = Limits {
        depth: DEPTH,
        values_per_object: budget.values.left(),
        repeated: Size {
            values: budget.values.left(),
            bytes: budget.bytes.left(),
        },
    };
    let mut reader = Reader::new(text, limits);
    let mut documents = Vec::new();
    while let Some(document) = next_document(&mut reader, budget)? {
        if !document.is_null() {
            documents.push(document.to_json().map_err(|_| NotRead::UnknownFormat)?);
        }
    }
    Ok(documents)
}

/// A malformed document is paid for too, or each of many parts could use the whole budget.
fn next_document(reader: &mut Reader, budget: &mut Budget) -> Result<Option<Node>, NotRead> {
    let total_before = reader.total();
    let repeated_before = reader.repeated();
    let outcome = reader.next_object();
    budget
        .values
        .spend((reader.total() - total_before).values)?;
    budget
        .bytes
        .spend((reader.repeated() - repeated_before).bytes)?;
    outcome.map_err(|error| match error.cause {
        Cause::Syntax(_) | Cause::KeyIsNotScalar | Cause::AliasToItself => NotRead::UnknownFormat,
        Cause::TooDeep(_) | Cause::TooManyValues(_) | Cause::TooMuchRepeated(_) => {
            NotRead::OverBudget
        }
    })
}

fn is_node_config(document: &Value) -> bool {
    let api_version = document["apiVersion"].as_str().unwrap_or_default();
    document["kind"] == "NodeConfig" && api_version.starts_with("node.eks.aws/")
}

fn read_kubelet_config(config: &Value, data: &mut UserData) {
    data.set_max_pods_from_config(&config["maxPods"]);
    data.changes_reservations |= RESERVATIONS.iter().any(|field| !config[field].is_null());

    let Some(taints) = config["registerWithTaints"].as_array() else {
        return;
    };
    for taint in taints {
        let text = |field: &str| taint[field].as_str().unwrap_or_default();
        data.add_taint(text("key"), text("value"), text("effect"));
    }
}
