//! How soon the tags are there, and for how many calls.

use std::{path::Path, thread::sleep, time::Duration};

use anyhow::Result;
use sandbox::{Kubernetes, Sandbox, output, wait_until};
use serde_json::json;

use super::{
    fleet::{self, Calls, GROUPS, Tagging},
    median, print_row, rivals,
};

const RUNS: usize = 5;

pub fn to_tag_everything(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    let mut our_times = Vec::new();
    let mut custodian_times = Vec::new();
    let mut floor_times = Vec::new();
    let mut most_calls = Calls::default();
    for _ in 0..RUNS {
        let tagging = tag_from_start(&sandbox, binary, 1);
        our_times.push(tagging.seconds);
        most_calls = most_calls.max(tagging.calls);
        custodian_times.push(rivals::cloud_custodian(&sandbox)?);
        floor_times.push(rivals::floor(&sandbox)?);
    }
    let ours = median(our_times);

    let custodian = median(custodian_times);
    let speedup = custodian / ours;
    print_row(
        "Start to all tags, against Cloud Custodian",
        &format!("{ours:.2} s against {custodian:.2} s: {speedup:.2}× as fast"),
        "3.2× or more",
        speedup >= 3.2,
    );

    let per_group = rivals::shell_loop(&sandbox) / rivals::LOOP_GROUPS as f64;
    let speedup = per_group * GROUPS as f64 / ours;
    print_row(
        "Start to all tags, against a shell loop",
        &format!("The loop takes {per_group:.1} s a group: {speedup:.0}× as fast"),
        "100× or more",
        speedup >= 100.0,
    );

    let floor = median(floor_times);
    let slowdown = ours / floor;
    print_row(
        "Start to all tags, against the floor",
        &format!("The floor is {floor:.2} s: {slowdown:.2}× as long"),
        "1.6× or less",
        slowdown <= 1.6,
    );

    print_calls(most_calls, tag_from_start(&sandbox, binary, 20).calls);
    Ok(())
}

/// The time counts from the start of the controller's process.
fn tag_from_start(sandbox: &Sandbox, binary: &Path, policies: usize) -> Tagging {
    fleet::make(sandbox, GROUPS);
    let spec = fleet::spec(json!({})).to_string();
    for n in 0..policies {
        sandbox.kube.apply(&format!("cost-{n}"), &spec);
    }
    let began = fleet::now();
    let _controller = fleet::launch(sandbox, binary).start();
    fleet::wait_until_ready(sandbox, "cost-0");
    fleet::tagging_since(sandbox, began)
}

fn print_calls(with_one_policy: Calls, with_twenty: Calls) {
    let measured = format!(
        "{} to EKS and Auto Scaling and {} to EC2; with 20 policies {} and {}",
        with_one_policy.to_eks_and_auto_scaling,
        with_one_policy.to_ec2,
        with_twenty.to_eks_and_auto_scaling,
        with_twenty.to_ec2
    );
    let are_few = |calls: Calls| calls.to_eks_and_auto_scaling <= 210 && calls.to_ec2 <= 102;
    print_row(
        "AWS calls for that",
        &measured,
        "At most 210 and 102",
        are_few(with_one_policy) && are_few(with_twenty),
    );
}

pub fn from_apply_to_tag(binary: &Path) {
    const FEW_GROUPS: usize = 10;
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, FEW_GROUPS);
    let _controller = fleet::launch(&sandbox, binary).start();

    let mut times = Vec::new();
    for round in 0..RUNS {
        // An ASG is left alone for 5 seconds after a write. That wait must not be measured.
        sleep(Duration::from_secs(7));
        let mut spec = fleet::spec(json!({}));
        spec["tags"]["Round"] = json!(round.to_string());
        let manifest = Kubernetes::manifest("cost", &spec.to_string());
        let mut kubectl = sandbox.kubectl();
        kubectl.args(["apply", "-f"]);
        kubectl.arg(sandbox.file(manifest.to_string()));

        sandbox.aws.clear_calls();
        let began = fleet::now();
        output(&mut kubectl);
        wait_until("the writes", || ended_writes(&sandbox) == FEW_GROUPS);
        times.push(fleet::tagging_since(&sandbox, began).seconds);
    }

    let seconds = median(times);
    print_row(
        "`kubectl apply` to the last tag, 10 groups",
        &format!("{seconds:.2} s"),
        "Under 1 s",
        seconds < 1.0,
    );
}

fn ended_writes(sandbox: &Sandbox) -> usize {
    let writes = sandbox.aws.writes();
    writes.iter().filter(|call| call.ended.is_some()).count()
}
