//! What watching pods costs in a large cluster, and how soon a pod gets its label's tag.

use std::{
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use sandbox::{Controller, Kubernetes, Sandbox, node, wait_until};
use serde_json::{Value, json};

use super::{
    fleet::{self, GROUPS},
    print_row,
    usage::Usage,
};

const NODES: usize = 5000;
const LABELS: usize = 150;
const PENDING_PODS: usize = 5000;
const KINDS: usize = 50;
/// These first groups are scaled to zero, and a pod then asks each of them for a label.
const EMPTY_GROUPS: usize = 5;

pub fn among_many_nodes(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, GROUPS);
    for n in 0..NODES {
        add_node(&sandbox, n);
    }
    fleet::add_instances(&sandbox, NODES);
    sandbox.kube.allow_pods();
    for n in 0..PENDING_PODS {
        let name = format!("pending-{n}");
        sandbox
            .kube
            .add_unschedulable_pod(&name, pod_of_kind(n % KINDS));
    }
    let controller = fleet::start_and_converge(&sandbox, binary);
    controller.wait_for_passes(1);

    while_pods_are_scheduled(&sandbox, &controller)?;
    from_a_pod_to_its_tag(&sandbox)?;
    let peak = Usage::of(&controller)?.peak_mib;
    print_row(
        "Peak memory with 5,000 nodes of 150 labels and 5,000 pending pods of 50 kinds",
        &format!("{peak:.0} MiB"),
        "96 MiB",
        peak <= 96.0,
    );
    Ok(())
}

fn label(number: usize) -> String {
    format!("feature.node.kubernetes.io/cpu-cpuid.FLAG{number}")
}

fn add_node(sandbox: &Sandbox, n: usize) {
    let mut node = node(&format!("node-{n}"), &fleet::name(n % GROUPS), 0);
    let labels = &mut node["metadata"]["labels"];
    for number in labels.as_object().map_or(0, |it| it.len())..LABELS {
        labels[label(number)] = json!("true");
    }
    sandbox.kube.send("POST", Kubernetes::NODES, &node);
}

/// It fits every group's nodes.
fn pod_of_kind(kind: usize) -> Value {
    json!({
        "nodeSelector": {label(LABELS - 1 - kind): "true"},
        "tolerations": [{"operator": "Exists"}],
    })
}

/// Each pod is unschedulable for a moment, as in a busy cluster, and then gets a node.
fn while_pods_are_scheduled(sandbox: &Sandbox, controller: &Controller) -> Result<()> {
    const PODS: u32 = 1200;
    const BETWEEN_PODS: Duration = Duration::from_millis(50);
    sandbox.aws.clear_calls();
    let before = Usage::of(controller)?;
    let passes_before = controller.passes();
    let began = Instant::now();
    for n in 0..PODS {
        sleep((n * BETWEEN_PODS).saturating_sub(began.elapsed()));
        let name = format!("passing-{n}");
        sandbox
            .kube
            .add_unschedulable_pod(&name, pod_of_kind(KINDS + n as usize % KINDS));
        sandbox.kube.bind_pod(&name, "node-0");
    }
    let seconds = began.elapsed().as_secs_f64();
    let percent = 100.0 * (Usage::of(controller)?.cpu_seconds - before.cpu_seconds) / seconds;
    ensure!(controller.passes() > passes_before, "no poll was seen");

    // A poll makes two calls: it lists the node groups, and reads their ASGs.
    let other_calls = sandbox.aws.calls().len() - 2 * sandbox.aws.count("ListNodegroups");
    print_row(
        &format!(
            "Pods that come and are scheduled, {:.0} a second",
            f64::from(PODS) / seconds
        ),
        &format!("{percent:.1}% of a core, and {other_calls} AWS calls besides polls"),
        "Under 5%, and none",
        percent < 5.0 && other_calls == 0,
    );
    Ok(())
}

fn from_a_pod_to_its_tag(sandbox: &Sandbox) -> Result<()> {
    let Sandbox { aws, kube, .. } = sandbox;
    // The pods that are pending would otherwise ask for all of an empty group's ten labels.
    kube.delete(&format!(
        "{}?fieldSelector=spec.nodeName%3D",
        Kubernetes::PODS
    ));
    for group in 0..EMPTY_GROUPS {
        aws.put_group(json!({"name": fleet::name(group), "instanceIds": []}));
    }
    kube.refresh("cost");

    let mut slowest = 0.0_f64;
    for group in (0..EMPTY_GROUPS).map(fleet::name) {
        let mut pod = pod_of_kind(0);
        pod["nodeSelector"]["eks.amazonaws.com/nodegroup"] = json!(group);
        kube.add_pod(&group, pod);
        aws.clear_calls();
        let began = fleet::now();
        kube.mark_unschedulable(&group);
        let key = format!(
            "k8s.io/cluster-autoscaler/node-template/label/{}",
            label(LABELS - 1)
        );
        wait_until("the tag", || aws.value(&group, &key).is_some());
        let ended = aws
            .writes()
            .first()
            .map(|call| call.ended.unwrap_or_else(fleet::now));
        slowest = slowest.max(ended.context("the tag was there before")? - began);
    }
    print_row(
        "From a pod becoming unschedulable to its tag, the slowest of five in a row",
        &format!("{slowest:.1} s"),
        "Under 5 s",
        slowest < 5.0,
    );
    Ok(())
}
