//! The node-template tags that a policy wants: what it declares, and then the real node's facts.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{
    contradictions::is_contradicted,
    csi_drivers,
    fact::{Estimate, FactSource},
    label_requests::LabelRequests,
    real_node::{RealNode, is_tagged_by_default},
    rules::{self, misleads_autoscaler},
};
use crate::{
    api::{Entry, Source, Tag, Taint},
    inventory::{
        Amount, GroupFacts, MisplacedTag, TemplateTagKind, format_taint, keys, strictest_taints,
    },
    policy::{LabelRequest, NodeTemplate, Want, WantedTag, Wants, is_estimate},
};

/// The tags that `template` wants for this node. A key may come several times, the better source
/// first.
pub(super) fn wanted(template: &NodeTemplate, node: &RealNode, requests: &LabelRequests) -> Wants {
    let mut tags = TagList {
        template,
        node,
        facts: node.facts,
        wants: Wants::new(),
    };
    tags.add_declared();
    // Misplaced tags rank below EKS and above every other source of the real node.
    tags.add_labels_and_taints(|source| source == FactSource::Eks);
    tags.add_misplaced();
    tags.keep_tags_of_failed_reads();
    tags.add_labels_and_taints(|source| source != FactSource::Eks);
    tags.add_requested_labels(requests);
    tags.add_amounts();
    tags.add_csi_drivers();
    tags.wants
}

/// Whether some source has a value for this node-template key.
pub(super) fn has_source_for(node: &RealNode, key: &str) -> bool {
    let Some((tag_kind, name)) = TemplateTagKind::of(key) else {
        return false;
    };
    let is_known = match tag_kind {
        TemplateTagKind::Label => node.labels.best(name).is_some(),
        TemplateTagKind::Taint => node.taints.best(name).is_some(),
        TemplateTagKind::Resource => node.amounts.best(name).is_some(),
    };
    is_known || node.facts.group.tags.contains_key(key)
}

/// The amount for a resource's tag. It leaves room for the autoscaler's extra kube-proxy pod.
pub(crate) fn amount_for_tag(resource: &str, allocatable: Amount) -> Amount {
    let mut amount = allocatable;
    for (name, request) in rules::extra_pod_requests() {
        if name == resource {
            amount = amount.plus(request);
        }
    }
    amount
}

pub(super) fn format_amount_tag(resource: &str, allocatable: Amount) -> String {
    amount_for_tag(resource, allocatable).format(resource)
}

pub(super) fn declared_amount(amount: &IntOrString) -> String {
    match amount {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    }
}

/// The name under which ledgers and reports know a fact's source.
fn reported_source(source: FactSource) -> Source {
    match source {
        FactSource::Eks => Source::Eks,
        FactSource::UserData => Source::UserData,
        FactSource::Learned => Source::Learned,
        FactSource::Script => Source::Script,
        FactSource::Shared => Source::Shared,
        FactSource::AddedByEks | FactSource::Derived | FactSource::Image | FactSource::Platform => {
            Source::Derived
        }
    }
}

struct TagList<'a> {
    template: &'a NodeTemplate,
    node: &'a RealNode<'a>,
    facts: GroupFacts<'a>,
    wants: Wants,
}

impl TagList<'_> {
    fn add(
        &mut self,
        source: Source,
        tag_kind: TemplateTagKind,
        name: &str,
        value: impl Into<String>,
    ) {
        let want = Want::tag(value, false);
        self.wants
            .push(WantedTag::new(tag_kind.key(name), source, want));
    }

    fn add_taint(&mut self, source: Source, taint: &Taint) {
        self.add(
            source,
            TemplateTagKind::Taint,
            &taint.key,
            format_taint(taint),
        );
    }

    fn add_declared(&mut self) {
        let declared = &self.template.spec;
        for (name, amount) in &declared.resources {
            let value = declared_amount(amount);
            self.add(Source::Declared, TemplateTagKind::Resource, name, value);
        }
        for (name, value) in &declared.labels {
            self.add(Source::Declared, TemplateTagKind::Label, name, value);
        }
        for taint in strictest_taints(&declared.taints) {
            self.add_taint(Source::Declared, taint);
        }
    }

    /// Copies the node-template tags that someone put on the node group instead of on its ASG.
    /// They are only that person's word, which is why they are no part of the real node.
    fn add_misplaced(&mut self) {
        for MisplacedTag {
            tag_kind,
            name,
            value,
        } in self.facts.group.misplaced_tags()
        {
            let is_usable = match tag_kind {
                TemplateTagKind::Label => {
                    !misleads_autoscaler(name)
                        && !is_contradicted(self.facts, tag_kind, name, value)
                }
                TemplateTagKind::Taint => false,
                TemplateTagKind::Resource => Amount::parse(value).is_some(),
            };
            if is_usable {
                self.add(Source::Misplaced, tag_kind, name, value);
            }
        }
    }

    fn add_labels_and_taints(&mut self, takes: fn(FactSource) -> bool) {
        for label in self.node.labels.iter().filter(|it| takes(it.source)) {
            let is_listed = label.source == FactSource::Learned
                && self.template.learn_labels.matches(label.name);
            if is_listed || is_tagged_by_default(self.node, label) {
                let source = reported_source(label.source);
                self.add(source, TemplateTagKind::Label, label.name, label.value);
            }
        }
        for taint in self.node.taints.iter().filter(|it| takes(it.source)) {
            let needs_listing = taint.source == FactSource::Learned;
            if !needs_listing || self.template.learn_taints.matches(taint.name) {
                self.add_taint(reported_source(taint.source), &taint.value);
            }
        }
    }

    /// While the launch template is not read, the tags that came from it stay as they are.
    fn keep_tags_of_failed_reads(&mut self) {
        let is_user_data_unread = self.facts.own_user_data().is_err();
        let is_type_unread = self.facts.group.known_instance_types().is_none();
        if !is_user_data_unread && !is_type_unread {
            return;
        }
        for (key, entry) in &self.facts.state.ledger {
            let Some((tag_kind, _)) = TemplateTagKind::of(key) else {
                continue;
            };
            let depends_on_type = tag_kind == TemplateTagKind::Resource
                && (entry.source == Source::Learned || is_estimate(entry.source));
            if (is_user_data_unread && matches!(entry.source, Source::UserData | Source::Script))
                || (is_type_unread && depends_on_type)
            {
                let kept = WantedTag::new(key.clone(), entry.source, Want::AsIs);
                self.wants.push(kept);
            }
        }
    }

    fn add_requested_labels(&mut self, requests: &LabelRequests) {
        for (rank, name) in self.facts.state.requested_labels.iter().enumerate() {
            let key = TemplateTagKind::Label.key(name);
            let (source, want) = match self.node.labels.best(name) {
                Some(label) => (
                    reported_source(label.source),
                    Some(Want::tag(label.value, false)),
                ),
                None if self.facts.assumed_type().is_err() => (
                    Source::Derived,
                    self.want_while_unread(&key, Source::Derived, None),
                ),
                None => continue,
            };
            let is_pending = requests.is_pending(name);
            self.wants.extend(want.map(|want| WantedTag {
                request: Some(LabelRequest { rank, is_pending }),
                ..WantedTag::new(key, source, want)
            }));
        }
    }

    fn add_csi_drivers(&mut self) {
        let snapshot = self.facts.snapshot;
        if !snapshot.cluster.needs_csi_driver_tag() {
            return;
        }
        let key = keys::CSI_DRIVER;
        let want = match snapshot.csi_drivers.value() {
            Some(drivers) => csi_drivers::tag_value(drivers).map(|value| Want::tag(value, false)),
            None => self.want_while_unread(key, Source::Derived, None),
        };
        self.wants
            .extend(want.map(|want| WantedTag::new(key.to_owned(), Source::Derived, want)));
    }

    fn add_amounts(&mut self) {
        for fact in self.node.amounts.iter() {
            let is_from_nodes = matches!(fact.source, FactSource::Learned | FactSource::Shared);
            if is_from_nodes && !self.template.learn_resources.matches(fact.name) {
                continue;
            }
            let key = TemplateTagKind::Resource.key(fact.name);
            let source = reported_source(fact.source);
            let as_tag = |amount| Want::tag(format_amount_tag(fact.name, amount), false);
            let want = match fact.value {
                Estimate::Is(amount) => Some(as_tag(amount)),
                Estimate::Unread { fallback } => {
                    self.want_while_unread(&key, source, fallback.map(as_tag))
                }
            };
            if let Some(want) = want {
                self.wants.push(WantedTag::new(key, source, want));
            }
        }
    }

    /// What to want of an estimate's key while a read that the estimate depends on fails.
    fn want_while_unread(&self, key: &str, source: Source, fallback: Option<Want>) -> Option<Want> {
        let Some(entry) = self.facts.state.ledger.get(key) else {
            return fallback;
        };
        let stands_for_this_estimate = entry.source != Source::Pruned
            && (is_estimate(entry.source) || source == Source::Shared);
        if !stands_for_this_estimate {
            return fallback;
        }
        // Wanting the value that we wrote, and not just "as it is", keeps the tag repaired.
        if let Some(tag) = settled_write(entry) {
            return Some(Want::Tag(tag));
        }
        match fallback {
            Some(fallback) if !self.facts.tags.contains_key(key) => Some(fallback),
            _ => Some(Want::AsIs),
        }
    }
}

/// The tag that we last wrote, unless a later write may have replaced it.
fn settled_write(entry: &Entry) -> Option<Tag> {
    if !entry.unconfirmed.is_empty() {
        return None;
    }
    entry.confirmed.as_ref()?.tag.clone()
}
