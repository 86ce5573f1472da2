//! The examples for Argo CD and Flux. Neither tool runs here, so only what they hand to Helm is tried.

use std::{fs, process::Command};

use sandbox::{output, repository, tool};
use serde_json::Value;

use crate::{assert_mentions, chart::of_kind};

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
