//! What it costs to report on every instance and volume.

use std::{path::Path, time::Instant};

use anyhow::{Result, ensure};
use sandbox::{CLUSTER, Sandbox};
use serde_json::{Value, json};

use super::{
    fleet::{self, GROUPS},
    print_row,
    usage::run_command,
};

const INSTANCES: usize = 3000;
const REQUIRED_KEYS: usize = 5;

pub fn many_instances(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, GROUPS);
    let key = |n: usize| format!("Key{n}");
    let tags: Value = (0..35)
        .map(|n| (key(n), "a value of some length"))
        .collect();
    for group in (0..GROUPS).map(fleet::name) {
        let launch = json!({"group": group, "count": INSTANCES / GROUPS, "tags": tags});
        sandbox.aws.tell("launch-instances", launch);
    }
    let required: Value = (0..REQUIRED_KEYS).map(|n| json!({"key": key(n)})).collect();
    sandbox.kube.apply(
        "cost",
        &json!({"selector": {}, "requiredTags": required}).to_string(),
    );

    for format in ["table", "csv", "json"] {
        sandbox.aws.clear_calls();
        let began = Instant::now();
        let mut command = sandbox.command(binary);
        command.args([
            "report",
            "--resources",
            "-o",
            format,
            "--cluster-name",
            CLUSTER,
        ]);
        let (code, peak_mib) = run_command(&mut command)?;
        // No volume has the keys, so the answer is "no".
        ensure!(code == Some(1), "report failed");
        let calls = sandbox.aws.count("DescribeInstances") + sandbox.aws.count("DescribeTags");
        print_row(
            &format!("`report --resources -o {format}` on 3,000 instances"),
            &format!(
                "{peak_mib:.0} MiB and {:.0} s; {calls} calls for instances and volumes",
                began.elapsed().as_secs_f64()
            ),
            "96 MiB, and at most one call for 100 instances",
            peak_mib <= 96.0 && calls <= INSTANCES / 100,
        );
    }
    Ok(())
}
