//! Nodes as a kubelet on EKS registers them.

use serde_json::{Value, json};

/// A node of a managed group that has long been Ready, with this many images.
pub fn node(name: &str, group: &str, images: usize) -> Value {
    let image = |n| {
        let repository = format!("registry.example/team/service-{n}");
        json!({"names": [format!("{repository}@sha256:{n:064}"), format!("{repository}:v1.{n}")], "sizeBytes": 100_000_000})
    };
    let condition = |kind, status| json!({"type": kind, "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let mut labels = json!({
        "eks.amazonaws.com/nodegroup": group,
        "kubernetes.io/hostname": name,
        "node.kubernetes.io/instance-type": "m5.large",
        "topology.kubernetes.io/zone": "us-east-1a",
    });
    for n in 0..16 {
        labels[format!("example.com/label-{n}")] = json!("value");
    }
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": format!("aws:///us-east-1a/{name}")},
        "status": {
            "allocatable": {"cpu": "1930m", "memory": "7305216Ki", "pods": "29", "ephemeral-storage": "18242267924", "hugepages-2Mi": "0"},
            "conditions": [condition("MemoryPressure", "False"), condition("DiskPressure", "False"), condition("Ready", "True")],
            "images": (0..images).map(image).collect::<Vec<_>>(),
        },
    })
}
