//! How the controller's costs grow with ten times the groups and policies.

use std::path::Path;

use anyhow::Result;
use sandbox::{Kubernetes, Sandbox};
use serde_json::json;

use super::{fleet, print_row, usage::Usage};

const SMALL_FLEET_RUNS: usize = 5;

/// What it took until every policy was Ready.
struct Cost {
    seconds: f64,
    usage: Usage,
    calls: usize,
    longest_status_kib: f64,
}

pub fn at_ten_times_the_size(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    // At the default burst only the larger fleet waits for tokens, and a call costs more CPU after
    // a wait. The second row leaves that effect out.
    for (what, burst) in [
        ("1,000 groups and 100 policies, against 100 and 10", "100"),
        ("The same with `--aws-burst 5000`", "5000"),
    ] {
        let small = typical_small_fleet(&sandbox, binary, burst)?;
        let large = converge(&sandbox, binary, 100, burst)?;
        print_growth(what, &small, &large);
    }
    Ok(())
}

/// The small fleet takes well under a second of CPU, so one run alone could halve or double the
/// ratio. This returns the run with the median CPU time.
fn typical_small_fleet(sandbox: &Sandbox, binary: &Path, burst: &str) -> Result<Cost> {
    let mut runs = Vec::new();
    for _ in 0..SMALL_FLEET_RUNS {
        runs.push(converge(sandbox, binary, 10, burst)?);
    }
    runs.sort_by(|one, other| one.usage.cpu_seconds.total_cmp(&other.usage.cpu_seconds));
    Ok(runs.swap_remove(SMALL_FLEET_RUNS / 2))
}

fn print_growth(what: &str, small: &Cost, large: &Cost) {
    let cpu = large.usage.cpu_seconds / small.usage.cpu_seconds;
    let calls = large.calls as f64 / small.calls as f64;
    let memory = large.usage.peak_mib / small.usage.peak_mib;
    let status = large.longest_status_kib / small.longest_status_kib;
    let measured = format!(
        "Converges in {:.0} s. CPU {:.1} s ({cpu:.1}×), {} calls ({calls:.1}×), \
         {:.0} MiB ({memory:.1}×), longest status {:.0} KiB ({status:.1}×)",
        large.seconds,
        large.usage.cpu_seconds,
        large.calls,
        large.usage.peak_mib,
        large.longest_status_kib
    );
    print_row(
        what,
        &measured,
        "CPU 11×, the rest 10×, and a bounded status",
        cpu <= 11.0 && calls <= 10.0 && memory <= 10.0 && status < 1.1,
    );
}

/// There are ten groups for each policy. One policy audits them all, and so has the longest status.
/// Each of the others enforces on ten groups of its own, and on the first ten.
fn converge(sandbox: &Sandbox, binary: &Path, policies: usize, burst: &str) -> Result<Cost> {
    fleet::make(sandbox, 10 * policies);
    for n in 1..policies {
        let spec = fleet::spec(json!({"names": [format!("group-{n}-*"), "group-0-*"]}));
        sandbox.kube.apply(&format!("cost-{n}"), &spec.to_string());
    }
    sandbox.kube.apply(
        "audit",
        "{selector: {}, mode: Audit, tags: {Backup: daily, Tier: $(label:missing)}}",
    );

    let began = fleet::now();
    let controller = fleet::launch(sandbox, binary)
        .set("AWS_BURST", burst)
        .start();
    for n in 1..policies {
        fleet::wait_until_ready(sandbox, &format!("cost-{n}"));
    }
    fleet::wait_until_ready(sandbox, "audit");
    let usage = Usage::of(&controller)?;
    let tagging = fleet::tagging_since(sandbox, began);
    Ok(Cost {
        seconds: tagging.seconds,
        usage,
        calls: tagging.calls.to_eks_and_auto_scaling + tagging.calls.to_ec2,
        longest_status_kib: longest_status_bytes(sandbox) as f64 / 1024.0,
    })
}

fn longest_status_bytes(sandbox: &Sandbox) -> usize {
    let mut longest = 0;
    for path in [Kubernetes::POLICIES, Kubernetes::STATES] {
        for object in sandbox.kube.list(path) {
            longest = longest.max(object["status"].to_string().len());
        }
    }
    longest
}
