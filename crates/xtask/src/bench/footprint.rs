//! What the controller costs in calls, CPU and memory while nothing changes.

use std::{path::Path, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use sandbox::{Kubernetes, Sandbox};

use super::{
    fleet::{self, GROUPS},
    print_row,
    usage::Usage,
};

/// This is long enough for one resync.
const REST: Duration = Duration::from_secs(310);

pub fn at_rest(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, GROUPS);
    let controller = fleet::start_and_converge(&sandbox, binary);
    controller.wait_for_passes(0);
    sandbox.aws.clear_calls();
    let before = Usage::of(&controller)?;
    sleep(REST);
    let after = Usage::of(&controller)?;

    print_calls_at_rest(&sandbox)?;
    let percent = 100.0 * (after.cpu_seconds - before.cpu_seconds) / REST.as_secs_f64();
    print_row(
        "CPU at rest",
        &format!("{percent:.2}% of a core"),
        "Under 1%",
        percent < 1.0,
    );
    print_row(
        "Peak memory",
        &format!("{:.0} MiB", after.peak_mib),
        "40 MiB",
        after.peak_mib <= 40.0,
    );
    Ok(())
}

fn print_calls_at_rest(sandbox: &Sandbox) -> Result<()> {
    let mut per_poll = 0;
    let mut per_resync = 0;
    // Every pass begins by listing the node groups, and only a resync describes them.
    let calls = sandbox.aws.calls();
    for pass in calls.chunk_by(|_, next| next.action != "ListNodegroups") {
        if pass.iter().any(|call| call.action == "DescribeNodegroup") {
            per_resync = per_resync.max(pass.len());
        } else {
            per_poll = per_poll.max(pass.len());
        }
    }
    ensure!(
        per_poll > 0 && per_resync > 0,
        "no poll or no resync was seen"
    );

    let writes = sandbox.aws.writes().len();
    print_row(
        "AWS calls at rest",
        &format!("{per_poll} reads a poll, {per_resync} a resync, {writes} writes"),
        "At most 4, 110 and 0",
        per_poll <= 4 && per_resync <= 110 && writes == 0,
    );
    Ok(())
}

pub fn with_many_nodes(binary: &Path) -> Result<()> {
    const NODES: usize = 5000;
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, GROUPS);
    for n in 0..NODES {
        fleet::add_node(&sandbox, n);
    }
    fleet::add_instances(&sandbox, NODES);
    let controller = fleet::start_and_converge(&sandbox, binary);
    controller.wait_for_passes(1);
    for state in sandbox.kube.list(Kubernetes::STATES) {
        ensure!(
            state["status"]["nodeSeen"] == true,
            "the nodes were not seen"
        );
    }

    let peak = Usage::of(&controller)?.peak_mib;
    print_row(
        "Peak memory with 5,000 nodes of 50 images",
        &format!("{peak:.0} MiB"),
        "64 MiB",
        peak <= 64.0,
    );
    Ok(())
}
