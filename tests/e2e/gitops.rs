//! The examples for Argo CD and Flux. Neither tool runs here, so these tests try only the values
//! that they hand to Helm, and the script of the health check.

use std::{fs, process::Command};

use sandbox::{Kubernetes, Sandbox, output, repository, tool};
use serde_json::{Value, json};

use crate::{TEAM, assert_mentions, chart::of_kind};

/// The objects in an example, once its tool has filled in the cluster's name, region and account.
fn example(name: &str, placeholders: [&str; 3]) -> Vec<Value> {
    let mut text = fs::read_to_string(repository().join("manifests/gitops").join(name)).unwrap();
    for (placeholder, value) in placeholders
        .into_iter()
        .zip(["prod", "eu-west-1", "111122223333"])
    {
        text = text.replace(placeholder, value);
    }
    serde_saphyr::from_multiple(&text).unwrap()
}

fn assert_chart_takes(path: &Value, values: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new(tool("helm"));
    helm.env_clear().current_dir(repository());
    helm.args([
        "template",
        "nodegroup-tagger",
        path.as_str().unwrap(),
        "--values",
    ]);
    assert_mentions(
        output(helm.arg(file.path())),
        &[
            "arn:aws:iam::111122223333:role/nodegroup-tagger-prod",
            "111122223333.dkr.ecr.eu-west-1.amazonaws.com/nodegroup-tagger",
        ],
    );
}

#[test]
fn the_chart_takes_the_values_that_argo_cd_gives_it() {
    let placeholders = [
        "{{.name}}",
        "{{.metadata.labels.region}}",
        "{{.metadata.labels.account}}",
    ];
    let objects = example("argo-cd/application-set.yaml", placeholders);
    let chart = &of_kind(&objects, "ApplicationSet")["spec"]["template"]["spec"]["sources"][0];
    assert_chart_takes(&chart["path"], &chart["helm"]["valuesObject"]);
}

#[test]
fn the_chart_takes_the_values_that_flux_gives_it_and_the_policies_wait_for_it() {
    let placeholders = ["${cluster}", "${region}", "${account}"];
    let objects = example("flux/controller/release.yaml", placeholders);
    let release = &of_kind(&objects, "HelmRelease")["spec"];
    assert_chart_takes(&release["chart"]["spec"]["chart"], &release["values"]);

    let [controller, policies] = &example("flux/cluster.yaml", placeholders)[..] else {
        panic!("each cluster has two Kustomizations");
    };
    assert_eq!(controller["spec"]["wait"], true);
    assert_eq!(
        policies["spec"]["dependsOn"][0]["name"],
        controller["metadata"]["name"]
    );
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::Array(items) => format!(
            "{{{}}}",
            items.iter().map(lua).collect::<Vec<_>>().join(",")
        ),
        Value::Object(map) => {
            format!(
                "{{{}}}",
                map.iter()
                    .map(|(key, it)| format!("[{key:?}]={},", lua(it)))
                    .collect::<String>()
            )
        }
        scalar => scalar.to_string(),
    }
}

#[test]
fn the_health_check_for_argo_cd_reads_real_statuses() {
    let file = repository().join("manifests/gitops/argo-cd/health-check.yaml");
    let settings: Value = serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap();
    let script =
        settings["data"]["resource.customizations.health.nodegroup-tagger.dev_NodeGroupTagPolicy"]
            .as_str()
            .unwrap();
    let it = Sandbox::shared();
    let health = || {
        let program = format!(
            "obj = {}\nio.write((function() {script} end)().status)",
            lua(&it.kube.policy("cost").unwrap())
        );
        output(Command::new(tool("lua")).arg(it.file(program)))
    };
    it.aws
        .put_group(json!({"name": "web", "status": "CREATING"}));
    it.kube.apply("cost", TEAM);
    assert_eq!(health(), "Progressing");
    let controller = it.controller();
    it.kube.wait_for_reason("cost", "Pending");
    assert_eq!(health(), "Progressing");
    it.aws
        .fault(json!({"action": "CreateOrUpdateTags", "effect": "deny"}));
    it.aws.put_group(json!({"name": "web", "status": "ACTIVE"}));
    it.kube.wait_for_reason("cost", "AccessDenied");
    assert_eq!(health(), "Degraded");
    it.aws.clear_faults();
    it.kube.wait_for_reason("cost", "InSync");
    assert_eq!(health(), "Healthy");
    drop(controller);
    it.kube.send(
        "PATCH",
        &format!("{}/cost", Kubernetes::POLICIES),
        &json!({"spec": {"precedence": 1}}),
    );
    assert_eq!(health(), "Progressing");
}
