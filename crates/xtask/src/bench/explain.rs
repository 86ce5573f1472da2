//! How long `explain` takes on many pods, and how much of that is its model.

use std::path::Path;

use anyhow::{Result, ensure};
use sandbox::{CLUSTER, Sandbox};
use serde_json::json;

use super::{
    fleet::{self, GROUPS},
    median, row,
};

pub fn many_pods(binary: &Path) -> Result<()> {
    let it = Sandbox::start();
    fleet::make(&it, GROUPS);
    let _ = it.kube.request(
        "POST",
        "/api/v1/namespaces/default/serviceaccounts",
        "application/json",
        &json!({"metadata": {"name": "default"}}),
    );
    let containers = |millicores: usize| json!([{"name": "c", "image": "none", "resources": {"requests": {"cpu": format!("{millicores}m")}}}]);
    for n in 0..50 {
        let labels = json!({"app": format!("agent-{n}")});
        let template = json!({"metadata": {"labels": labels}, "spec": {"tolerations": [{"operator": "Exists"}], "containers": containers(10)}});
        let daemon_set = json!({"metadata": {"name": labels["app"]}, "spec": {"selector": {"matchLabels": labels}, "template": template}});
        it.kube.send(
            "POST",
            "/apis/apps/v1/namespaces/default/daemonsets",
            &daemon_set,
        );
    }
    // The seconds after the last reply from AWS hold the model, the output, and a few reads of Kubernetes.
    let measure = |pods: std::ops::Range<usize>| -> Result<(f64, f64, usize)> {
        for n in pods {
            let spec = json!({"nodeSelector": {"rack": format!("r{}", n % 7)}, "containers": containers(1200 + n)});
            it.kube.send(
                "POST",
                "/api/v1/namespaces/default/pods",
                &json!({"metadata": {"name": format!("pod-{n}")}, "spec": spec}),
            );
        }
        let (mut totals, mut models) = (Vec::new(), Vec::new());
        for _ in 0..5 {
            it.aws.clear_calls();
            let began = fleet::now();
            ensure!(
                it.command(binary)
                    .args(["explain", "-A", "--cluster-name", CLUSTER])
                    .output()?
                    .status
                    .code()
                    == Some(1),
                "explain failed"
            );
            let ended = fleet::now();
            totals.push(ended - began);
            models.push(
                ended
                    - it.aws
                        .calls()
                        .iter()
                        .filter_map(|call| call.ended)
                        .fold(began, f64::max),
            );
        }
        Ok((median(totals), median(models), it.aws.calls().len()))
    };
    let ((.., calls_for_one), (total, model, calls)) = (measure(0..1)?, measure(1..500)?);
    let measured = format!(
        "{total:.1} s, of which {model:.2} s after the last read of AWS; {calls} AWS calls, against {calls_for_one} for one pod"
    );
    row(
        "`explain` on 500 unlike pods and 50 DaemonSets",
        measured,
        "Under 1 s after reading, and no more calls",
        model < 1.0 && calls == calls_for_one,
    );
    Ok(())
}
