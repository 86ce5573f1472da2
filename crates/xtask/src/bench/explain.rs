//! How long `explain` takes on many pods, and how much of that is its model.

use std::path::Path;

use anyhow::{Result, ensure};
use sandbox::{CLUSTER, Sandbox};
use serde_json::{Value, json};

use super::{
    fleet::{self, GROUPS},
    median, print_row,
};

/// The times are medians of five runs.
struct Cost {
    seconds: f64,
    /// The time after the last reply from AWS. It holds the model, the output, and a few reads of
    /// Kubernetes.
    seconds_after_reading: f64,
    aws_calls: usize,
}

pub fn many_pods(binary: &Path) -> Result<()> {
    let sandbox = Sandbox::start();
    fleet::make(&sandbox, GROUPS);
    sandbox.kube.allow_pods();
    for n in 0..50 {
        add_daemon_set(&sandbox, n);
    }

    add_pod(&sandbox, 0);
    let one = measure(&sandbox, binary)?;
    for n in 1..500 {
        add_pod(&sandbox, n);
    }
    let many = measure(&sandbox, binary)?;

    let measured = format!(
        "{:.1} s, of which {:.2} s after the last read of AWS; \
         {} AWS calls, against {} for one pod",
        many.seconds, many.seconds_after_reading, many.aws_calls, one.aws_calls
    );
    print_row(
        "`explain` on 500 unlike pods and 50 DaemonSets",
        &measured,
        "Under 1 s after reading, and no more calls",
        many.seconds_after_reading < 1.0 && many.aws_calls == one.aws_calls,
    );
    Ok(())
}

fn measure(sandbox: &Sandbox, binary: &Path) -> Result<Cost> {
    let mut times = Vec::new();
    let mut times_after_reading = Vec::new();
    for _ in 0..5 {
        sandbox.aws.clear_calls();
        let began = fleet::now();
        let mut explain = sandbox.command(binary);
        explain.args(["explain", "-A", "--cluster-name", CLUSTER]);
        // No group has the rack that the pods ask for, so the answer is "no".
        ensure!(explain.output()?.status.code() == Some(1), "explain failed");
        let ended = fleet::now();

        let calls = sandbox.aws.calls();
        let replies = calls.iter().filter_map(|call| call.ended);
        let last_reply = replies.fold(began, f64::max);
        times.push(ended - began);
        times_after_reading.push(ended - last_reply);
    }
    Ok(Cost {
        seconds: median(times),
        seconds_after_reading: median(times_after_reading),
        aws_calls: sandbox.aws.calls().len(),
    })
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
    sandbox.kube.add_pod(&format!("pod-{n}"), spec);
}

fn containers(millicores: usize) -> Value {
    let requests = json!({"cpu": format!("{millicores}m")});
    json!([{"name": "c", "image": "none", "resources": {"requests": requests}}])
}
