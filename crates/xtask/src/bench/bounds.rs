//! Peak memory under the loads that take the most.

use std::{path::Path, process::Stdio};

use anyhow::Result;
use sandbox::{CLUSTER, Kubernetes, Sandbox, wait_until};
use serde_json::{Value, json};

use super::{
    fleet::{self, GROUPS},
    row,
    usage::Usage,
};

/// Once `policy` is Ready and every write is confirmed, and after one more full read.
fn peak_mib(it: &Sandbox, binary: &Path, policy: &str) -> Result<f64> {
    let controller = fleet::launch(it, binary).set("AWS_BURST", "5000").start();
    fleet::wait_until_ready(it, policy);
    controller.wait_for_passes(0);
    it.kube.refresh(policy);
    controller.wait_for_passes(0);
    Ok(Usage::of(&controller)?.peak_mib)
}

fn many_tags(count: usize, value: &str) -> Value {
    (0..count)
        .map(|n| (format!("cost-allocation-key-{n}"), value))
        .collect()
}

pub fn many_instances(binary: &Path) -> Result<()> {
    let it = Sandbox::start();
    fleet::make(&it, 10);
    let own = many_tags(35, "a value of some length");
    for n in 0..10 {
        it.aws.tell(
            "launch-instances",
            json!({"group": fleet::name(n), "count": 300, "tags": own}),
        );
    }
    let mut spec = fleet::spec(json!({}));
    spec["alsoTag"] = json!(["Instances", "Volumes", "NetworkInterfaces"]);
    it.kube.apply("cost", &spec.to_string());
    let peak = peak_mib(&it, binary, "cost")?;
    row(
        "3,000 instances of 40 tags, with `alsoTag`",
        format!("{peak:.0} MiB"),
        "96 MiB",
        peak <= 96.0,
    );
    Ok(())
}

pub fn many_conflicts(binary: &Path) -> Result<()> {
    let it = Sandbox::start();
    fleet::make(&it, GROUPS);
    for n in 0..300 {
        it.kube.apply(
            &format!("p-{n:03}"),
            &json!({"selector": {}, "tags": many_tags(5, &n.to_string())}).to_string(),
        );
    }
    let (peak, events) = (peak_mib(&it, binary, "p-299")?, it.kube.events().len());
    let measured = format!("{peak:.0} MiB, {events} Events");
    row(
        "300 policies that conflict on 100 groups",
        measured,
        "96 MiB, 1,000 Events",
        peak <= 96.0 && events <= 1000,
    );
    Ok(())
}

pub fn long_tags(binary: &Path) -> Result<()> {
    let it = Sandbox::start();
    fleet::make(&it, 1000);
    it.kube.apply(
        "cost",
        &json!({"selector": {}, "tags": many_tags(45, &"x".repeat(256))}).to_string(),
    );
    let peak = peak_mib(&it, binary, "cost")?;
    row(
        "1,000 groups of 45 tags of 256 characters",
        format!("{peak:.0} MiB"),
        "128 MiB",
        peak <= 128.0,
    );
    Ok(())
}

/// The command is measured while the sandbox holds its first call, by when it has read its file.
pub fn large_file(binary: &Path) -> Result<()> {
    let it = Sandbox::start();
    let policy = |n| {
        serde_saphyr::to_string(&Kubernetes::manifest(
            &format!("p-{n}"),
            &fleet::spec(json!({})).to_string(),
        ))
    };
    let mut peaks = Vec::new();
    for policy_every in [usize::MAX, 1] {
        let mut text = String::new();
        for n in 0.. {
            let other = format!(
                "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: map-{n}\ndata:\n  a: b\n"
            );
            text += &format!(
                "---\n{}",
                if n % policy_every == 0 {
                    policy(n)?
                } else {
                    other
                }
            );
            if text.len() >= 15 << 20 {
                break;
            }
        }
        it.aws.reset();
        it.aws
            .fault(json!({"action": "ListNodegroups", "effect": "hold-before"}));
        let mut command = it.command(binary);
        command
            .args(["plan", "--cluster-name", CLUSTER, "--no-cluster", "-f"])
            .arg(it.file(text));
        let mut plan = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        wait_until("the first call", || {
            it.aws.ask::<u32>("held", json!({})) > 0
        });
        peaks.push(Usage::of_process(plan.id())?.peak_mib);
        it.aws.clear_faults();
        plan.wait()?;
    }
    let measured = format!(
        "{:.0} MiB, or {:.0} MiB if each is a policy",
        peaks[0], peaks[1]
    );
    row(
        "`plan` on a 15 MiB file of many documents",
        measured,
        "128 MiB",
        peaks.iter().all(|peak| *peak <= 128.0),
    );
    Ok(())
}
