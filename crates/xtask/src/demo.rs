//! Plans, tags, repairs and explains, with the real controller in the sandbox.

use anyhow::{Result, ensure};
use sandbox::{CLUSTER, Sandbox, binary, output, repository, tool, wait_for_equal, wait_until};
use serde_json::json;

const POLICY: &str = "manifests/examples/everything.yaml";

pub fn show(keep: bool) -> Result<()> {
    step("Starting a real kube-apiserver, and moto as AWS, on loopback");
    let sandbox = Sandbox::start();
    add_node_groups(&sandbox);

    step(&format!(
        "Cluster {CLUSTER} has three node groups. \
         Their ASGs have these tags, besides EKS's own five"
    ));
    print_tags(&sandbox);

    step("A pod that asks for a GPU and scratch space stays pending");
    add_pending_pod(&sandbox);
    nodegroup_tagger(&sandbox, &["explain"], 1)?;

    step("A policy, and what it would change");
    println!("{}", std::fs::read_to_string(repository().join(POLICY))?);
    nodegroup_tagger(&sandbox, &["plan", "-f", POLICY], 1)?;

    step("Starting the controller, and applying the policy");
    let _controller = sandbox.launch().set("POLL_INTERVAL", "2s").start();
    kubectl(&sandbox, &format!("apply -f {POLICY}"));
    kubectl(
        &sandbox,
        "wait --for=condition=Ready --timeout=90s ngtp/everything",
    );
    print_tags(&sandbox);

    step("The pod would now get its node");
    nodegroup_tagger(&sandbox, &["explain"], 0)?;

    step("Another pod fits no group. Its owner has no AWS credentials, and sees why on the pod");
    show_the_event_on_a_pod(&sandbox);

    step("Someone sets CostCenter to 0 on the ASG of gpu");
    show_a_repair(&sandbox);

    if keep {
        step("The sandbox stays up until you press Enter or Ctrl-C. In another terminal");
        print_how_to_explore(&sandbox)?;
        wait_for_enter()?;
    }
    Ok(())
}

fn add_node_groups(sandbox: &Sandbox) {
    sandbox
        .aws
        .put_group(json!({"name": "web", "tags": {"Team": "storefront"}}));
    sandbox.aws.put_group(json!({
        "name": "gpu",
        "instanceTypes": ["g5.xlarge"],
        "diskSize": 100,
        "tags": {"Team": "ml"},
        "labels": {"tier": "batch"},
        "taints": [{"key": "dedicated", "value": "ml", "effect": "NO_SCHEDULE"}],
    }));
    sandbox.aws.put_group(json!({
        "name": "spot",
        "capacityType": "SPOT",
        "asgTags": {"Backup": "none"},
    }));
}

fn add_pending_pod(sandbox: &Sandbox) {
    let spec = json!({
        "containers": [{
            "name": "train",
            "image": "none",
            "resources": {"limits": {"nvidia.com/gpu": 1, "ephemeral-storage": "50Gi"}},
        }],
        "tolerations": [{"key": "dedicated", "value": "ml"}],
    });
    sandbox.kube.allow_pods();
    sandbox.kube.add_pod("train-0", spec);
}

fn show_the_event_on_a_pod(sandbox: &Sandbox) {
    let spec = json!({
        "containers": [{"name": "train", "image": "none", "resources": {"limits": {"nvidia.com/gpu": 1}}}],
    });
    sandbox.kube.add_pod("train-1", spec);
    sandbox.kube.mark_long_unschedulable("default", "train-1");
    wait_until("the Event", || {
        let events = sandbox.kube.list("/api/v1/namespaces/default/events");
        events.iter().any(|event| event["reason"] == "NoNodeGroup")
    });
    println!("$ kubectl describe pod train-1\n...");
    let described = output(sandbox.kubectl().args(["describe", "pod", "train-1"]));
    for line in described.lines().skip_while(|line| *line != "Events:") {
        println!("{line}");
    }
}

fn show_a_repair(sandbox: &Sandbox) {
    let Sandbox { aws, kube, .. } = sandbox;
    aws.set_tag("gpu", "CostCenter", "0");
    kube.status_when("everything", "the repair", |status| {
        status["recentRepairs"].is_array()
    });
    wait_for_equal(|| aws.value("gpu", "CostCenter"), Some("4711".to_owned()));
    println!("One poll later it is 4711 again, and the status says so:\n");
    kubectl(
        sandbox,
        "get ngtp everything -o jsonpath={.status.recentRepairs}",
    );
    println!();
    kubectl(sandbox, "get ngtp");
    kubectl(sandbox, "get ngts");
}

fn print_how_to_explore(sandbox: &Sandbox) -> Result<()> {
    let kubeconfig = sandbox.kubeconfig.to_string_lossy();
    let kubectl = tool("kubectl");
    println!("export KUBECONFIG={}", shlex::try_quote(&kubeconfig)?);
    println!(
        "alias kubectl={}",
        shlex::try_quote(&kubectl.to_string_lossy())?
    );
    println!("kubectl describe ngtp everything\n");
    println!(
        "AWS is at {} (region us-east-1, any credentials).",
        sandbox.aws.url
    );
    Ok(())
}

fn wait_for_enter() -> Result<()> {
    let bytes_read = std::io::stdin().read_line(&mut String::new())?;
    // Without a terminal there is no Enter to wait for, only a signal.
    if bytes_read == 0 {
        loop {
            std::thread::park();
        }
    }
    Ok(())
}

/// Prints the command and its output. The arguments are separated by spaces.
fn kubectl(sandbox: &Sandbox, arguments: &str) {
    println!("$ kubectl {arguments}");
    let mut command = sandbox.kubectl();
    command.current_dir(repository()).args(arguments.split(' '));
    println!("{}", output(&mut command));
}

/// Prints the command and its output.
fn nodegroup_tagger(sandbox: &Sandbox, arguments: &[&str], expected_code: i32) -> Result<()> {
    println!("$ nodegroup-tagger {}", arguments.join(" "));
    let mut command = sandbox.command(binary());
    command.current_dir(repository()).args(arguments);
    command.env("NODEGROUP_TAGGER_CLUSTER_NAME", CLUSTER);
    // These variables decide whether the output has colours.
    for name in ["TERM", "NO_COLOR"] {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    let status = command.status()?;
    ensure!(
        status.code() == Some(expected_code),
        "it ended with {status}"
    );
    Ok(())
}

fn step(title: &str) {
    println!("\n== {title}\n");
}

fn print_tags(sandbox: &Sandbox) {
    for group in sandbox.aws.all_tags().keys() {
        let tags = sandbox.aws.added_tags(group);
        println!("{group}");
        if tags.is_empty() {
            println!("  (none)");
        }
        for (key, (value, propagated)) in tags {
            let remark = if propagated { "  (propagated)" } else { "" };
            println!("  {key} = {value}{remark}");
        }
    }
}
