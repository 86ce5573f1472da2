//! The pages of the reference that are written by hand name everything that the product has.

use std::collections::BTreeSet;

use nodegroup_tagger_core::report::{Reason, Severity};
use regex::Regex;
use sandbox::{Kubernetes, Sandbox, repository};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::page;
use crate::{assert_mentions, explain::command, plan::ran};

fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let found = page.split("\n## ").find(|it| it.starts_with(heading));
    found.unwrap_or_else(|| panic!("the page has no heading {heading:?}"))
}

#[test]
fn every_reason_is_listed_under_the_effect_that_it_has() {
    let page = page("docs/reference/reasons.md");
    for reason in Reason::iter() {
        let heading = match reason.severity() {
            Severity::Error | Severity::Blocked | Severity::Waiting => "Why a policy is not Ready",
            Severity::Warning => "Warnings",
            Severity::Advice => "Advice",
            Severity::Ready => "Why a policy is Ready",
        };
        assert_mentions(section(&page, heading), &[&format!("| `{reason}` |")]);
    }
}

#[test]
fn every_metric_and_every_alert_is_listed() {
    let page = page("docs/reference/metrics.md");
    let it = Sandbox::shared();
    let controller = it.controller();
    controller.wait_for_passes(1);
    let metrics = controller.http("/metrics").1;
    let rules = repository().join("charts/nodegroup-tagger/templates/prometheusrule.yaml");
    let both = metrics + &std::fs::read_to_string(rules).unwrap();

    let name = Regex::new(r"(?:# TYPE nodegroup_tagger_|- alert: )(\w+)").unwrap();
    let names: Vec<_> = name.captures_iter(&both).collect();
    assert!(names.len() >= 14);
    for found in names {
        assert_mentions(&page, &[&format!("| `{}", &found[1])]);
    }
}

/// The members of these objects are named by the user's labels and resources.
const MAPS: [&str; 2] = ["labels", "resources"];

fn collect_member_names(value: &Value, names: &mut BTreeSet<String>) {
    for item in value.as_array().into_iter().flatten() {
        collect_member_names(item, names);
    }
    for (name, member) in value.as_object().into_iter().flatten() {
        names.insert(name.clone());
        if !MAPS.contains(&name.as_str()) {
            collect_member_names(member, names);
        }
    }
}

#[test]
fn every_field_of_the_json_output_is_listed() {
    let page = page("docs/reference/json.md");
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "maxSize": 0, "minSize": 0, "asgTags": {"Team": "web"}}));
    it.kube.allow_pods();
    it.kube.add_pod("app", json!({}));
    it.kube.apply(
        "all",
        "{selector: {}, tags: {Team: ml}, requiredTags: [{key: Owner}], autoscaler: {nodeTemplate: {}}}",
    );
    for (name, flags) in [
        ("plan", " --summary --max-changed-groups=0"),
        ("explain", ""),
        ("show", ""),
        ("report", ""),
    ] {
        let (_, printed, _) = ran(&mut command(&it, &format!("{name} -o json{flags}")));
        let mut fields = BTreeSet::new();
        collect_member_names(&serde_json::from_str(&printed).unwrap(), &mut fields);
        assert!(fields.len() > 10, "{printed}");
        for field in fields {
            assert_mentions(section(&page, name), &[&format!("`{field}`")]);
        }
    }
}

/// For each field under `schema`, a spec that holds the example from that field's description.
fn specs_from_examples(schema: &Value, parents: &[&str], specs: &mut Vec<Value>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let description = field["description"].as_str().unwrap();
        let (_, example) = description
            .split_once("Example: ")
            .unwrap_or_else(|| panic!("{name} has no example"));
        let example: Value = serde_saphyr::from_str(example.trim_matches('`')).unwrap();
        assert!(example.get(name).is_some(), "{example} is not for {name}");

        let mut spec = json!({"selector": {}});
        let parent = parents.iter().fold(&mut spec, |value, key| &mut value[key]);
        parent[name] = example[name].clone();
        specs.push(spec);
        specs_from_examples(field, &[parents, &[name]].concat(), specs);
    }
}

#[test]
fn every_field_of_the_spec_has_an_example_that_the_api_server_accepts() {
    let [policy, _] = nodegroup_tagger_api::crds();
    let schema = json!(policy.spec.versions[0].schema);
    let mut specs = Vec::new();
    specs_from_examples(
        &schema["openAPIV3Schema"]["properties"]["spec"],
        &[],
        &mut specs,
    );
    assert!(specs.len() > 30);

    let it = Sandbox::shared();
    for spec in specs {
        let policy = Kubernetes::manifest("example", &spec.to_string());
        let applied = it
            .kube
            .try_apply(&format!("{}/example", Kubernetes::POLICIES), &policy);
        assert_eq!(applied.err(), None, "{spec}");
    }
}
