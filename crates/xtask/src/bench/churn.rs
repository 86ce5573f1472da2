//! Whether memory stays flat while policies, node groups and nodes come and go.

use std::{
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use sandbox::{Kubernetes, Sandbox};
use serde_json::json;

use super::{
    fleet::{self, GROUPS},
    print_row,
    usage::Usage,
};

const NODES: usize = 200;
/// Each added policy and node group lives for this many rounds.
const LIFETIME: usize = 10;
const PERIOD_SECONDS: u64 = 300;

pub fn memory_over_time(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, GROUPS);
    for n in 0..NODES {
        fleet::add_node(&sandbox, n);
    }
    // The nodes of all later rounds need their instances too.
    fleet::add_instances(&sandbox, 1000);
    let controller = fleet::start_and_converge(&sandbox, binary);

    let began = Instant::now();
    let mut peak_by_period = [0.0; 4];
    for round in 0.. {
        let period = began.elapsed().as_secs() / PERIOD_SECONDS;
        let Some(peak) = peak_by_period.get_mut(period as usize) else {
            break;
        };
        replace_one_of_each(&sandbox, round);
        sandbox.aws.clear_calls();
        sleep(Duration::from_secs(3));
        *peak = Usage::of(&controller)?.resident_mib.max(*peak);
    }

    let peaks = peak_by_period.map(|peak| format!("{peak:.1}")).join(", ");
    print_row(
        "Memory over 20 minutes of churn",
        &format!(
            "{peaks} MiB, by 5 minutes, over {} passes",
            controller.passes()
        ),
        "Flat: within 5% after the first 5 minutes",
        peak_by_period[3] <= 1.05 * peak_by_period[1],
    );
    Ok(())
}

/// Adds a policy, a node group and a node, and deletes the oldest of each.
fn replace_one_of_each(sandbox: &Sandbox, round: usize) {
    let Sandbox { aws, kube, .. } = sandbox;
    let spec = json!({
        "selector": {"names": [fleet::name(round % GROUPS), "extra-*"]},
        "deletionPolicy": "Delete",
        "tags": {format!("Key{round}"): "x"},
    });
    kube.apply(&format!("churn-{round}"), &spec.to_string());
    aws.put_group(fleet::group(&format!("extra-{round}")));
    fleet::add_node(sandbox, NODES + round);

    kube.delete(&format!("{}/node-{round}", Kubernetes::NODES));
    if let Some(old) = round.checked_sub(LIFETIME) {
        kube.delete_policy(&format!("churn-{old}"));
        aws.tell("delete-node-group", json!({"name": format!("extra-{old}")}));
    }
}
