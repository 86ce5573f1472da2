//! Asks the API server about the CRDs, and about each RBAC rule that the chart gives the controller.

use std::fmt;

use futures::future::join_all;
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReview,
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
};
use kube::{Api, Client, Resource, api::PostParams};
use nodegroup_tagger_core::{
    api::{NodeGroupTagPolicy, NodeGroupTagState},
    inventory::PRIORITY_CONFIG_MAP,
};

use super::checklist::Checklist;
use crate::kubernetes::calls::{ApiFailure, CONTROLLER, limited};

#[derive(Clone, Copy)]
pub struct Namespaces<'a> {
    pub lease: &'a str,
    pub autoscaler: &'a str,
}

struct Rule<'a> {
    verbs: &'static [&'static str],
    /// As kubectl spells it: `RESOURCE[.GROUP][/SUBRESOURCE]`.
    resource: &'static str,
    name: Option<&'static str>,
    /// `None` stands for every namespace.
    namespace: Option<&'a str>,
}

impl<'a> Rule<'a> {
    fn new(verbs: &'static [&'static str], resource: &'static str) -> Self {
        Self {
            verbs,
            resource,
            name: None,
            namespace: None,
        }
    }

    fn named(self, name: &'static str) -> Self {
        Self {
            name: Some(name),
            ..self
        }
    }

    fn within(self, namespace: &'a str) -> Self {
        Self {
            namespace: Some(namespace),
            ..self
        }
    }

    fn attributes(&self, verb: &str) -> ResourceAttributes {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((self.resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        ResourceAttributes {
            verb: Some(verb.to_owned()),
            group: Some(group.to_owned()),
            resource: Some(resource.to_owned()),
            subresource: Some(subresource.to_owned()),
            name: self.name.map(str::to_owned),
            namespace: self.namespace.map(str::to_owned),
            ..ResourceAttributes::default()
        }
    }
}

impl fmt::Display for Rule<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verbs.join(","), self.resource)?;
        if let Some(name) = self.name {
            write!(f, " named {name}")?;
        }
        if let Some(namespace) = self.namespace {
            write!(f, " in {namespace}")?;
        }
        Ok(())
    }
}

/// A test holds these against the chart's roles.
fn rules(namespaces: Namespaces<'_>, watches_pods: bool) -> Vec<Rule<'_>> {
    const LIST: &[&str] = &["list"];
    const LEASES: &str = "leases.coordination.k8s.io";
    const EVENTS: &str = "events.events.k8s.io";
    let Namespaces { lease, autoscaler } = namespaces;
    let mut rules = vec![
        Rule::new(
            &["list", "watch", "patch"],
            "nodegrouptagpolicies.nodegroup-tagger.dev",
        ),
        Rule::new(
            &["update"],
            "nodegrouptagpolicies.nodegroup-tagger.dev/status",
        ),
        Rule::new(
            &["list", "create", "update", "delete"],
            "nodegrouptagstates.nodegroup-tagger.dev",
        ),
        Rule::new(&["list", "watch"], "nodes"),
        Rule::new(LIST, "csidrivers.storage.k8s.io"),
        Rule::new(&["create"], LEASES).within(lease),
        Rule::new(&["get", "list", "watch", "update"], LEASES)
            .named(CONTROLLER)
            .within(lease),
        Rule::new(&["create"], EVENTS).within("default"),
        Rule::new(&["get", "create", "patch"], "configmaps")
            .named(PRIORITY_CONFIG_MAP)
            .within(autoscaler),
    ];
    if watches_pods {
        rules.extend([
            Rule::new(&["list", "watch"], "pods"),
            Rule::new(LIST, "daemonsets.apps"),
            Rule::new(LIST, "persistentvolumeclaims"),
            Rule::new(LIST, "persistentvolumes"),
            Rule::new(LIST, "storageclasses.storage.k8s.io"),
            Rule::new(LIST, "csistoragecapacities.storage.k8s.io"),
            Rule::new(LIST, "priorityclasses.scheduling.k8s.io"),
            Rule::new(LIST, "runtimeclasses.node.k8s.io"),
            Rule::new(&["create"], EVENTS),
            Rule::new(LIST, "deployments.apps").within(autoscaler),
            Rule::new(&["get"], "configmaps")
                .named("cluster-autoscaler-status")
                .within(autoscaler),
        ]);
    }
    rules
}

pub async fn check(
    client: &Client,
    namespaces: Namespaces<'_>,
    watches_pods: bool,
    checklist: &mut Checklist,
) {
    const CREDENTIALS: &str = "Kubernetes credentials";
    match user_name(client).await {
        Ok(name) => checklist.ok(CREDENTIALS, format!("They belong to {name}.")),
        Err(failure) => {
            checklist.failed(CREDENTIALS, failure);
            checklist.skipped(
                "The CRDs and RBAC",
                "They cannot be tried until the line above is OK.",
            );
            return;
        }
    }
    check_crds(client, checklist).await;

    let rules = rules(namespaces, watches_pods);
    let answers = join_all(rules.iter().map(|rule| refused_verbs(client, rule))).await;
    for (rule, answer) in rules.iter().zip(answers) {
        let subject = format!("RBAC {rule}");
        match answer.as_deref() {
            Ok([]) => checklist.ok(subject, ""),
            Ok(verbs) => checklist.failed(
                subject,
                format!(
                    "This identity may not {}. The chart grants that to the controller's service \
                     account. To run this check as that account, use `helm test`.",
                    verbs.join(" or ")
                ),
            ),
            Err(failure) => checklist.failed(subject, failure.problem("ask whether it is allowed")),
        }
    }
}

async fn user_name(client: &Client) -> Result<String, ApiFailure> {
    let api = Api::all(client.clone());
    let review = limited(api.create(&PostParams::default(), &SelfSubjectReview::default())).await?;
    let name = review.status.and_then(|status| status.user_info?.username);
    Ok(name.unwrap_or_default())
}

async fn check_crds(client: &Client, checklist: &mut Checklist) {
    let served =
        limited(client.list_api_group_resources(&NodeGroupTagPolicy::api_version(&()))).await;
    for kind in [NodeGroupTagPolicy::kind(&()), NodeGroupTagState::kind(&())] {
        let subject = format!("The CRD {kind}");
        match &served {
            Ok(list) if list.resources.iter().any(|it| it.kind == kind) => {
                checklist.ok(subject, "");
            }
            Err(failure) if !failure.is_not_found() => {
                checklist.failed(subject, failure.problem("look it up"));
            }
            _ => checklist.failed(
                subject,
                "Install it, with the chart or from manifests/crds.yaml.",
            ),
        }
    }
}

async fn refused_verbs(client: &Client, rule: &Rule<'_>) -> Result<Vec<&'static str>, ApiFailure> {
    let api = Api::all(client.clone());
    let mut refused = Vec::new();
    for &verb in rule.verbs {
        let question = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(rule.attributes(verb)),
                non_resource_attributes: None,
            },
            ..SelfSubjectAccessReview::default()
        };
        let answer = limited(api.create(&PostParams::default(), &question)).await?;
        if !answer.status.is_some_and(|status| status.allowed) {
            refused.push(verb);
        }
    }
    Ok(refused)
}
