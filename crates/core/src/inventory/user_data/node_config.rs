//! nodeadm's NodeConfig, in YAML or JSON.

use serde_json::Value;

use super::settings::UserData;

/// Each as a field of the kubelet's configuration, and as its flag.
const RESERVATIONS: [(&str, &str); 4] = [
    ("kubeReserved", "--kube-reserved"),
    ("systemReserved", "--system-reserved"),
    ("evictionHard", "--eviction-hard"),
    ("reservedSystemCPUs", "--reserved-cpus"),
];

/// Merges it into `data`. `None` if it is not all NodeConfig.
pub(super) fn read(text: &str, data: &mut UserData) -> Option<()> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(text).ok()?;
    let is_node_config = |it: &Value| {
        it["kind"] == "NodeConfig"
            && it["apiVersion"]
                .as_str()
                .is_some_and(|it| it.starts_with("node.eks.aws/"))
    };
    if documents.is_empty() || !documents.iter().all(is_node_config) {
        return None;
    }
    for spec in documents.iter().map(|document| &document["spec"]) {
        read_config(&spec["kubelet"]["config"], data);
        read_flags(&spec["kubelet"]["flags"], data);
        data.changes_reservations |= !spec["kubelet"]["maxPodsExpression"].is_null();
        match spec["instance"]["localStorage"]["strategy"].as_str() {
            Some("RAID0") => data.instance_store_divisor = Some(1),
            Some("RAID10") => data.instance_store_divisor = Some(2),
            Some(_) => data.instance_store_divisor = None,
            None => {}
        }
    }
    Some(())
}

fn read_config(config: &Value, data: &mut UserData) {
    if !config["maxPods"].is_null() && !data.max_pods_is_a_flag {
        data.max_pods = config["maxPods"].as_u64().and_then(|it| it.try_into().ok());
    }
    data.changes_reservations |= RESERVATIONS
        .iter()
        .any(|(field, _)| !config[field].is_null());
    for taint in config["registerWithTaints"]
        .as_array()
        .into_iter()
        .flatten()
    {
        let [key, value, effect] =
            ["key", "value", "effect"].map(|field| taint[field].as_str().unwrap_or_default());
        data.add_taint(key, value, effect);
    }
}

fn read_flags(flags: &Value, data: &mut UserData) {
    // nodeadm joins the items with spaces, so one item may hold a flag, its value, or several of each.
    let items = flags
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
    let line = items.collect::<Vec<_>>().join(" ").replace(['"', '\''], "");
    let mut words = line.split_whitespace().peekable();
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').unwrap_or_else(|| {
            (
                word,
                words.next_if(|it| !it.starts_with('-')).unwrap_or_default(),
            )
        });
        match flag {
            "--node-labels" => value
                .split(',')
                .filter_map(|it| it.split_once('='))
                .for_each(|(name, value)| data.add_label(name, value)),
            "--register-with-taints" => {
                for (taint, effect) in value.split(',').filter_map(|it| it.rsplit_once(':')) {
                    let (key, value) = taint.split_once('=').unwrap_or((taint, ""));
                    data.add_taint(key, value, effect);
                }
            }
            "--max-pods" => (data.max_pods, data.max_pods_is_a_flag) = (value.parse().ok(), true),
            // Another file could set anything.
            "--config" | "--config-dir" => data.changes_reservations = true,
            _ => {
                data.changes_reservations |= RESERVATIONS
                    .iter()
                    .any(|(_, reservation)| flag == *reservation);
            }
        }
    }
}
