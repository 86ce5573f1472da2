//! What it costs to explain many pods, in the command and in the controller.

use std::{path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use sandbox::{CLUSTER, Controller, Sandbox, wait_until};
use serde_json::{Value, json};

use super::{
    fleet::{self, GROUPS},
    median, print_row,
    usage::{Usage, run_command},
};

const PODS: usize = 5000;

/// The time is the median of five runs, and the memory is the most that any of them took.
struct Cost {
    seconds: f64,
    peak_mib: f64,
    aws_calls: usize,
}

pub fn many_pods(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, GROUPS);
    sandbox.kube.allow_pods();
    for n in 0..50 {
        add_daemon_set(&sandbox, n);
    }
    let without_pods = slowest_repair(&sandbox, &start_controller(&sandbox, binary), 0)?;

    add_pod(&sandbox, 0);
    let one = measure(&sandbox, binary, "text")?;
    for n in 1..PODS {
        add_pod(&sandbox, n);
    }
    for format in ["text", "json"] {
        let many = measure(&sandbox, binary, format)?;
        print_row(
            &format!("`explain -o {format}` on 5,000 unlike pods and 50 DaemonSets"),
            &format!(
                "{:.1} s and {:.0} MiB; {} AWS calls, against {} for one pod",
                many.seconds, many.peak_mib, many.aws_calls, one.aws_calls
            ),
            "5 s, 160 MiB, and no more calls",
            many.seconds <= 5.0 && many.peak_mib <= 160.0 && many.aws_calls == one.aws_calls,
        );
    }

    let controller = start_controller(&sandbox, binary);
    let with_pods = slowest_repair(&sandbox, &controller, GROUPS / 2)?;
    let explained = controller.metric(r#"pending_pods{cause="Label"}"#);
    ensure!(
        explained == Some(PODS as f64),
        "it explained {explained:?} pods"
    );
    let peak_mib = Usage::of(&controller)?.peak_mib;
    print_row(
        "The controller with those pods",
        &format!(
            "{peak_mib:.0} MiB; the slowest repair takes {with_pods:.1} s, against \
             {without_pods:.1} s without them"
        ),
        "128 MiB, and at most 1 s more",
        peak_mib <= 128.0 && with_pods <= without_pods + 1.0,
    );
    Ok(())
}

fn measure(sandbox: &Sandbox, binary: &Path, format: &str) -> Result<Cost> {
    let mut times = Vec::new();
    let mut peak_mib = 0.0_f64;
    for _ in 0..5 {
        sandbox.aws.clear_calls();
        let began = Instant::now();
        let mut command = sandbox.command(binary);
        command.args(["explain", "-A", "-o", format, "--cluster-name", CLUSTER]);
        let (code, peak_of_run) = run_command(&mut command)?;
        peak_mib = peak_mib.max(peak_of_run);
        // No group has the rack that the pods ask for, so the answer is "no".
        ensure!(code == Some(1), "explain failed");
        times.push(began.elapsed().as_secs_f64());
    }
    Ok(Cost {
        seconds: median(times),
        peak_mib,
        aws_calls: sandbox.aws.calls().len(),
    })
}

/// It polls every second, so that a repair's time is not mostly the wait for a poll.
fn start_controller(sandbox: &Sandbox, binary: &Path) -> Controller {
    sandbox
        .kube
        .apply("cost", &fleet::spec(json!({})).to_string());
    let controller = fleet::launch(sandbox, binary)
        .set("POLL_INTERVAL", "1s")
        .start();
    controller.wait_for_passes(1);
    fleet::wait_until_ready(sandbox, "cost");
    controller
}

/// Changes a tag on one group after another, and times each repair. That takes long enough for the
/// controller to explain all the pods several times.
fn slowest_repair(sandbox: &Sandbox, controller: &Controller, first_group: usize) -> Result<f64> {
    let aws = &sandbox.aws;
    // A new leader waits for the writes of the last one to settle.
    controller.wait_for_passes(20);
    let mut slowest = 0.0_f64;
    for group in (first_group..first_group + GROUPS / 2).map(fleet::name) {
        aws.clear_calls();
        let began = fleet::now();
        aws.set_tag(&group, "Team", "someone else");
        wait_until("the repair", || {
            aws.writes().iter().any(|call| call.ended.is_some())
        });
        let ended = aws.writes()[0].ended.context("the write has not ended")?;
        slowest = slowest.max(ended - began);
    }
    Ok(slowest)
}

fn add_daemon_set(sandbox: &Sandbox, n: usize) {
    let name = format!("agent-{n}");
    let template = json!({
        "metadata": {"labels": {"app": name}},
        "spec": {"tolerations": [{"operator": "Exists"}], "containers": containers(10)},
    });
    let daemon_set = json!({
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    });
    let path = "/apis/apps/v1/namespaces/default/daemonsets";
    sandbox.kube.send("POST", path, &daemon_set);
}

/// No two pods ask for the same CPU, so `explain` must judge each on its own.
fn add_pod(sandbox: &Sandbox, n: usize) {
    let spec = json!({
        "nodeSelector": {"rack": format!("r{}", n % 7)},
        "containers": containers(1200 + n),
    });
    let name = format!("pod-{n}");
    sandbox.kube.add_pod(&name, spec);
    sandbox.kube.mark_long_unschedulable("default", &name);
}

fn containers(millicores: usize) -> Value {
    let requests = json!({"cpu": format!("{millicores}m")});
    json!([{"name": "c", "image": "none", "resources": {"requests": requests}}])
}
