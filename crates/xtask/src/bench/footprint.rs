//! What the controller costs in calls, CPU and memory.

use std::{
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use sandbox::{Controller, Kubernetes, Sandbox, node};
use serde_json::json;

use super::{
    fleet::{self, GROUPS},
    row,
    usage::Usage,
};

/// On the usual fleet with one policy, once every tag is written.
fn converged(it: &Sandbox, binary: &Path) -> Controller {
    it.kube.apply("cost", &fleet::spec(json!({})).to_string());
    let controller = fleet::launch(it, binary).start();
    fleet::wait_until_ready(it, "cost");
    controller
}

fn add_node(it: &Sandbox, n: usize) {
    it.kube.send(
        "POST",
        Kubernetes::NODES,
        &node(&format!("node-{n}"), &fleet::name(n % GROUPS), 50),
    );
}

fn put_in_their_asgs(it: &Sandbox, nodes: usize) {
    let ids = |group| {
        (group..nodes)
            .step_by(GROUPS)
            .map(|n| format!("node-{n}"))
            .collect::<Vec<_>>()
    };
    let groups = (0..GROUPS)
        .map(|n| json!({"name": fleet::name(n), "instanceIds": ids(n)}))
        .collect::<Vec<_>>();
    it.aws.tell("put-node-groups", json!({"groups": groups}));
}

pub fn at_rest(binary: &Path) -> Result<()> {
    /// Takes in one resync.
    const REST: Duration = Duration::from_secs(310);
    let it = Sandbox::start();
    fleet::make(&it, GROUPS);
    let controller = converged(&it, binary);
    controller.wait_for_passes(0);
    it.aws.clear_calls();
    let before = Usage::of(&controller)?;
    sleep(REST);
    let (after, calls) = (Usage::of(&controller)?, it.aws.calls());

    let passes: Vec<_> = calls
        .chunk_by(|_, next| next.action != "ListNodegroups")
        .collect();
    let most = |resync| {
        passes
            .iter()
            .filter(|pass| pass.iter().any(|it| it.action == "DescribeNodegroup") == resync)
            .map(|pass| pass.len())
            .max()
    };
    let (Some(poll), Some(resync)) = (most(false), most(true)) else {
        anyhow::bail!("no poll or no resync was seen")
    };
    let (writes, percent) = (
        it.aws.writes().len(),
        100.0 * (after.cpu_seconds - before.cpu_seconds) / REST.as_secs_f64(),
    );
    let measured = format!("{poll} reads a poll, {resync} a resync, {writes} writes");
    row(
        "AWS calls at rest",
        measured,
        "At most 4, 110 and 0",
        poll <= 4 && resync <= 110 && writes == 0,
    );
    row(
        "CPU at rest",
        format!("{percent:.2}% of a core"),
        "Under 1%",
        percent < 1.0,
    );
    row(
        "Peak memory",
        format!("{:.0} MiB", after.peak_mib),
        "40 MiB",
        after.peak_mib <= 40.0,
    );
    Ok(())
}

pub fn with_many_nodes(binary: &Path) -> Result<()> {
    let it = Sandbox::start();
    fleet::make(&it, GROUPS);
    for n in 0..5000 {
        add_node(&it, n);
    }
    put_in_their_asgs(&it, 5000);
    let controller = converged(&it, binary);
    controller.wait_for_passes(1);
    ensure!(
        it.kube
            .list(Kubernetes::STATES)
            .iter()
            .all(|state| state["status"]["nodeSeen"] == true),
        "the nodes were not seen"
    );
    let peak = Usage::of(&controller)?.peak_mib;
    row(
        "Peak memory with 5,000 nodes of 50 images",
        format!("{peak:.0} MiB"),
        "64 MiB",
        peak <= 64.0,
    );
    Ok(())
}

/// Each policy enforces on ten groups, but for one that audits them all, and so has the longest status.
fn converge_at(
    it: &Sandbox,
    binary: &Path,
    policies: usize,
    burst: &str,
) -> Result<(f64, [f64; 4])> {
    fleet::make(it, 10 * policies);
    for n in 1..policies {
        let names = [format!("group-{n}-*"), "group-0-*".to_owned()];
        it.kube.apply(
            &format!("cost-{n}"),
            &fleet::spec(json!({"names": names})).to_string(),
        );
    }
    it.kube.apply(
        "audit",
        "{selector: {}, mode: Audit, tags: {Backup: daily, Tier: $(label:missing)}}",
    );
    let began = fleet::now();
    let controller = fleet::launch(it, binary).set("AWS_BURST", burst).start();
    for n in 1..policies {
        fleet::wait_until_ready(it, &format!("cost-{n}"));
    }
    fleet::wait_until_ready(it, "audit");
    let (usage, (seconds, calls)) = (Usage::of(&controller)?, fleet::finished(it, began));
    let objects = [Kubernetes::POLICIES, Kubernetes::STATES]
        .map(|path| it.kube.list(path))
        .concat();
    let longest_status = objects
        .iter()
        .map(|object| object["status"].to_string().len())
        .max()
        .unwrap_or_default();
    Ok((
        seconds,
        [
            usage.cpu_seconds,
            calls.iter().sum::<usize>() as f64,
            usage.peak_mib,
            longest_status as f64 / 1024.0,
        ],
    ))
}

pub fn at_ten_times_the_size(binary: &Path) -> Result<()> {
    let it = Sandbox::start();
    // At the default burst only the larger fleet waits for tokens, and a call costs more CPU after a wait.
    for (what, burst) in [
        ("1,000 groups and 100 policies, against 100 and 10", "100"),
        ("The same with `--aws-burst 5000`", "5000"),
    ] {
        let ((_, small), (seconds, large)) = (
            converge_at(&it, binary, 10, burst)?,
            converge_at(&it, binary, 100, burst)?,
        );
        let [cpu, calls, memory, status] = std::array::from_fn(|n| large[n] / small[n]);
        let measured = format!(
            "Converges in {seconds:.0} s. CPU {:.1} s ({cpu:.1}×), {} calls ({calls:.1}×), {:.0} MiB ({memory:.1}×), \
             longest status {:.0} KiB ({status:.1}×)",
            large[0], large[1], large[2], large[3]
        );
        row(
            what,
            measured,
            "CPU 12×, the rest 10×, and a bounded status",
            cpu <= 12.0 && calls.max(memory) <= 10.0 && status < 1.1,
        );
    }
    Ok(())
}

pub fn under_churn(binary: &Path) -> Result<()> {
    const NODES: usize = 200;
    let it = Sandbox::start();
    fleet::make(&it, GROUPS);
    for n in 0..NODES {
        add_node(&it, n);
    }
    put_in_their_asgs(&it, 1000);
    let (controller, began) = (converged(&it, binary), Instant::now());
    let mut peaks = [0.0; 4];
    for round in 0.. {
        let Some(peak) = peaks.get_mut(began.elapsed().as_secs() as usize / 300) else {
            break;
        };
        let spec = json!({"selector": {"names": [fleet::name(round % GROUPS), "extra-*"]}, "deletionPolicy": "Delete", "tags": {format!("Key{round}"): "x"}});
        it.kube.apply(&format!("churn-{round}"), &spec.to_string());
        it.aws.put_group(fleet::group(&format!("extra-{round}")));
        add_node(&it, NODES + round);
        it.kube
            .delete(&format!("{}/node-{round}", Kubernetes::NODES));
        if let Some(old) = round.checked_sub(10) {
            it.kube.delete_policy(&format!("churn-{old}"));
            it.aws
                .tell("delete-node-group", json!({"name": format!("extra-{old}")}));
        }
        it.aws.clear_calls();
        sleep(Duration::from_secs(3));
        *peak = Usage::of(&controller)?.resident_mib.max(*peak);
    }
    let measured = format!(
        "{} MiB, by 5 minutes, over {} passes",
        peaks.map(|peak| format!("{peak:.1}")).join(", "),
        controller.passes()
    );
    row(
        "Memory over 20 minutes of churn",
        measured,
        "Flat: within 5% after the first 5 minutes",
        peaks[3] <= 1.05 * peaks[1],
    );
    Ok(())
}
