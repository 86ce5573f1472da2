//! Peak memory under the loads that take the most.

use std::path::Path;

use anyhow::Result;
use sandbox::Sandbox;
use serde_json::{Value, json};

use super::{
    fleet::{self, GROUPS},
    print_row,
    usage::Usage,
};

pub fn many_instances(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, 10);
    let own_tags = many_tags(35, "a value of some length");
    for n in 0..10 {
        let launch = json!({"group": fleet::name(n), "count": 300, "tags": own_tags});
        sandbox.aws.tell("launch-instances", launch);
    }
    let mut spec = fleet::spec(json!({}));
    spec["alsoTag"] = json!(["Instances", "Volumes", "NetworkInterfaces"]);
    sandbox.kube.apply("cost", &spec.to_string());

    let peak = peak_mib(&sandbox, binary, "cost")?;
    print_row(
        "3,000 instances of 40 tags, with `alsoTag`",
        &format!("{peak:.0} MiB"),
        "96 MiB",
        peak <= 96.0,
    );
    Ok(())
}

pub fn many_conflicts(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, GROUPS);
    for n in 0..300 {
        let spec = json!({"selector": {}, "tags": many_tags(5, &n.to_string())});
        sandbox.kube.apply(&format!("p-{n:03}"), &spec.to_string());
    }

    let peak = peak_mib(&sandbox, binary, "p-299")?;
    let events = sandbox.kube.events().len();
    print_row(
        "300 policies that conflict on 100 groups",
        &format!("{peak:.0} MiB, {events} Events"),
        "96 MiB, 1,000 Events",
        peak <= 96.0 && events <= 1000,
    );
    Ok(())
}

pub fn long_tags(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, 1000);
    let spec = json!({"selector": {}, "tags": many_tags(45, &"x".repeat(256))});
    sandbox.kube.apply("cost", &spec.to_string());

    let peak = peak_mib(&sandbox, binary, "cost")?;
    print_row(
        "1,000 groups of 45 tags of 256 characters",
        &format!("{peak:.0} MiB"),
        "96 MiB",
        peak <= 96.0,
    );
    Ok(())
}

/// Runs the controller until `policy` is Ready and every write is confirmed, and then for one more
/// full read.
fn peak_mib(sandbox: &Sandbox, binary: &Path, policy: &str) -> Result<f64> {
    let controller = fleet::launch(sandbox, binary)
        .set("AWS_BURST", "5000")
        .start();
    fleet::wait_until_ready(sandbox, policy);
    controller.wait_for_passes(0);
    sandbox.kube.refresh(policy);
    controller.wait_for_passes(0);
    Ok(Usage::of(&controller)?.peak_mib)
}

fn many_tags(count: usize, value: &str) -> Value {
    (0..count)
        .map(|n| (format!("cost-allocation-key-{n}"), value))
        .collect()
}
