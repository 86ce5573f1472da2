//! The real binary against a real kube-apiserver and moto. One program, so that it links once and
//! shares sandboxes.

mod also_tag;
mod autoscaler;
mod call_budget;
mod chart;
mod check;
mod choosing_a_cluster;
mod code_layers;
mod crashes;
mod dashboard;
mod ec2_model;
mod explain;
mod explain_manifests;
mod explain_requested_nodes;
mod failed_calls;
mod fault_isolation;
mod gitops;
mod holding;
mod iam;
mod init;
mod invalid_policies;
mod label_requests;
mod leader_election;
mod manifest_limits;
mod manual;
mod plan;
mod plan_input;
mod plan_summary;
mod pod_events;
mod pull_requests;
mod reading_the_fleet;
mod real_scheduler;
mod release_retained;
mod report_on_clusters;
mod report_on_resources;
mod required_tags;
mod subfolders;
mod tagging;
mod undoing;
mod upgrade;
mod wrong_settings;
mod yaml_scalars;

use sandbox::Tags;

const TEMPLATE: &str = "k8s.io/cluster-autoscaler/node-template";

/// A policy that most tests can start from.
const TEAM: &str = "{selector: {}, tags: {Team: ml}}";

/// `…` in a key stands for [`TEMPLATE`].
fn tags<const N: usize>(tags: [(&str, &str, bool); N]) -> Tags {
    tags.into_iter()
        .map(|(key, value, propagate)| (key.replace('…', TEMPLATE), (value.to_owned(), propagate)))
        .collect()
}

fn some(value: &str) -> Option<String> {
    Some(value.to_owned())
}

#[track_caller]
fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
