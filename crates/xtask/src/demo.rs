//! The main job, from start to end, with the real controller in the sandbox.

use anyhow::{Result, ensure};
use sandbox::{CLUSTER, Sandbox, binary, output, repository, tool, wait_for_equal};
use serde_json::json;

const POLICY: &str = "manifests/examples/everything.yaml";

pub fn show(keep: bool) -> Result<()> {
    step("Starting a real kube-apiserver, and moto as AWS, on loopback");
    let sandbox = Sandbox::start();
    let Sandbox { aws, kube, .. } = &sandbox;
    aws.put_group(json!({"name": "web", "tags": {"Team": "storefront"}}));
    aws.put_group(json!({
        "name": "gpu", "instanceTypes": ["g5.xlarge"], "diskSize": 100, "tags": {"Team": "ml"},
        "labels": {"tier": "batch"}, "taints": [{"key": "dedicated", "value": "ml", "effect": "NO_SCHEDULE"}],
    }));
    aws.put_group(json!({"name": "spot", "capacityType": "SPOT", "asgTags": {"Backup": "none"}}));
    let kubectl = |arguments: &[&str]| {
        println!("$ kubectl {}", arguments.join(" "));
        println!(
            "{}",
            output(sandbox.kubectl().current_dir(repository()).args(arguments))
        );
    };

    step(&format!(
        "Cluster {CLUSTER} has three node groups. Their ASGs have these tags, besides EKS's own five"
    ));
    print_tags(&sandbox);

    let tagger = |arguments: &[&str], expected_code: i32| -> Result<()> {
        println!("$ nodegroup-tagger {}", arguments.join(" "));
        let looks = std::env::vars_os().filter(|(name, _)| name == "TERM" || name == "NO_COLOR");
        let mut command = sandbox.command(binary());
        let status = command
            .current_dir(repository())
            .envs(looks)
            .env("NODEGROUP_TAGGER_CLUSTER_NAME", CLUSTER)
            .args(arguments)
            .status()?;
        ensure!(
            status.code() == Some(expected_code),
            "it ended with {status}"
        );
        Ok(())
    };

    step("A pod that asks for a GPU and scratch space stays pending");
    let _ = kube.request(
        "POST",
        "/api/v1/namespaces/default/serviceaccounts",
        "application/json",
        &json!({"metadata": {"name": "default"}}),
    );
    let container = json!({"name": "train", "image": "none", "resources": {"limits": {"nvidia.com/gpu": 1, "ephemeral-storage": "50Gi"}}});
    let spec =
        json!({"containers": [container], "tolerations": [{"key": "dedicated", "value": "ml"}]});
    kube.send(
        "POST",
        "/api/v1/namespaces/default/pods",
        &json!({"metadata": {"name": "train-0"}, "spec": spec}),
    );
    tagger(&["explain"], 1)?;

    step("A policy, and what it would change");
    println!("{}", std::fs::read_to_string(repository().join(POLICY))?);
    tagger(&["plan", "-f", POLICY], 1)?;

    step("Starting the controller, and applying the policy");
    let _controller = sandbox.launch().set("POLL_INTERVAL", "2s").start();
    kubectl(&["apply", "-f", POLICY]);
    kubectl(&[
        "wait",
        "--for=condition=Ready",
        "--timeout=90s",
        "ngtp/everything",
    ]);
    print_tags(&sandbox);

    step("The pod would now get its node");
    tagger(&["explain"], 0)?;

    step("Someone sets CostCenter to 0 on the ASG of gpu");
    aws.set_tag("gpu", "CostCenter", "0");
    kube.status_when("everything", "the repair", |status| {
        status["recentRepairs"].is_array()
    });
    wait_for_equal(|| aws.value("gpu", "CostCenter"), Some("4711".to_owned()));
    println!("One poll later it is 4711 again, and the status says so:\n");
    kubectl(&[
        "get",
        "ngtp",
        "everything",
        "-o",
        "jsonpath={.status.recentRepairs}",
    ]);
    println!();
    kubectl(&["get", "ngtp"]);
    kubectl(&["get", "ngts"]);

    if keep {
        step("The sandbox stays up until you press Enter or Ctrl-C. In another terminal");
        println!(
            "export KUBECONFIG={}",
            shlex::try_quote(&sandbox.kubeconfig.to_string_lossy())?
        );
        println!(
            "alias kubectl={}",
            shlex::try_quote(&tool("kubectl").to_string_lossy())?
        );
        println!("kubectl describe ngtp everything\n");
        println!("AWS is at {} (region us-east-1, any credentials).", aws.url);
        // Without a terminal there is no Enter to wait for, only a signal.
        if std::io::stdin().read_line(&mut String::new())? == 0 {
            loop {
                std::thread::park();
            }
        }
    }
    Ok(())
}

fn step(title: &str) {
    println!("\n== {title}\n");
}

fn print_tags(sandbox: &Sandbox) {
    for group in sandbox.aws.all_tags().keys() {
        let tags = sandbox.aws.added_tags(group);
        println!("{group}{}", if tags.is_empty() { "\n  (none)" } else { "" });
        for (key, (value, propagated)) in tags {
            println!(
                "  {key} = {value}{}",
                if propagated { "  (propagated)" } else { "" }
            );
        }
    }
}
