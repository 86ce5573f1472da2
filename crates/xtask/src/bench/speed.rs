//! How soon the tags are there, and for how many calls.

use std::{path::Path, thread::sleep, time::Duration};

use anyhow::Result;
use sandbox::{Kubernetes, Sandbox, output, wait_until};
use serde_json::json;

use super::{
    fleet::{self, GROUPS},
    median, rivals, row,
};

const RUNS: usize = 5;

/// The seconds and the calls from process start.
fn controller(it: &Sandbox, binary: &Path, policies: usize) -> (f64, [usize; 2]) {
    fleet::make(it, GROUPS);
    for n in 0..policies {
        it.kube
            .apply(&format!("cost-{n}"), &fleet::spec(json!({})).to_string());
    }
    let began = fleet::now();
    let _controller = fleet::launch(it, binary).start();
    fleet::wait_until_ready(it, "cost-0");
    fleet::finished(it, began)
}

pub fn to_tag_everything(binary: &Path) -> Result<()> {
    let it = Sandbox::start();
    let (mut ours, mut custodian, mut floor, mut calls) =
        (Vec::new(), Vec::new(), Vec::new(), [0; 2]);
    for _ in 0..RUNS {
        let (seconds, made) = controller(&it, binary, 1);
        ours.push(seconds);
        calls = calls.max(made);
        custodian.push(rivals::cloud_custodian(&it)?);
        floor.push(rivals::floor(&it)?);
    }
    let [ours, custodian, floor] = [ours, custodian, floor].map(median);
    let per_group = rivals::shell_loop(&it) / rivals::LOOP_GROUPS as f64;

    let [to_custodian, to_loop, to_floor] = [
        custodian / ours,
        per_group * GROUPS as f64 / ours,
        ours / floor,
    ];
    let against = |rival| format!("Start to all tags, against {rival}");
    row(
        &against("Cloud Custodian"),
        format!("{ours:.2} s against {custodian:.2} s: {to_custodian:.1}× as fast"),
        "2× or more",
        to_custodian >= 2.0,
    );
    row(
        &against("a shell loop"),
        format!("The loop takes {per_group:.1} s a group: {to_loop:.0}× as fast"),
        "100× or more",
        to_loop >= 100.0,
    );
    row(
        &against("the floor"),
        format!("The floor is {floor:.2} s: {to_floor:.2}× as long"),
        "1.5× or less",
        to_floor <= 1.5,
    );
    let (_, with_twenty) = controller(&it, binary, 20);
    row(
        "AWS calls for that",
        format!(
            "{} to EKS and Auto Scaling and {} to EC2; with 20 policies {} and {}",
            calls[0], calls[1], with_twenty[0], with_twenty[1]
        ),
        "At most 210 and 102",
        [calls, with_twenty]
            .iter()
            .all(|[others, ec2]| *others <= 210 && *ec2 <= 102),
    );
    Ok(())
}

pub fn from_apply_to_tag(binary: &Path) {
    let it = Sandbox::start();
    fleet::make(&it, 10);
    let _controller = fleet::launch(&it, binary).start();
    let sample = |n: usize| {
        // An ASG is left alone for 5 seconds after a write, which would be measured instead.
        sleep(Duration::from_secs(7));
        let (mut spec, mut kubectl) = (fleet::spec(json!({})), it.kubectl());
        spec["tags"]["Round"] = json!(n.to_string());
        kubectl
            .args(["apply", "-f"])
            .arg(it.file(Kubernetes::manifest("cost", &spec.to_string()).to_string()));
        it.aws.clear_calls();
        let began = fleet::now();
        output(&mut kubectl);
        wait_until("the writes", || {
            it.aws
                .writes()
                .iter()
                .filter(|call| call.ended.is_some())
                .count()
                == 10
        });
        fleet::finished(&it, began).0
    };
    let seconds = median((0..RUNS).map(sample).collect());
    row(
        "`kubectl apply` to the last tag, 10 groups",
        format!("{seconds:.2} s"),
        "Under 1 s",
        seconds < 1.0,
    );
}
