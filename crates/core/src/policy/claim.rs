//! What one policy asks for on one group, before it meets any other policy.

use std::collections::BTreeMap;

use super::parsed::Policy;
use crate::{
    api::{Discovery, Source, StateSpec, Tag},
    autoscaler,
    inventory::{
        Cluster, Group, Template,
        keys::{self, Facet},
    },
    report::{Problem, Reason, Report},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Want {
    Tag(Tag),
    /// Any tag with the key will do. This one is written if there is none.
    Present(Tag),
    Absent,
    /// The value depends on a read that failed, so what is there stays.
    AsIs,
}

impl Want {
    pub fn tag(value: impl Into<String>, propagate: bool) -> Self {
        Self::Tag(Tag { value: value.into(), propagate })
    }
}

#[derive(Clone, Debug)]
pub struct Claim<'a> {
    pub key: String,
    pub policy: &'a Policy,
    pub source: Source,
    pub want: Want,
}

impl Claim<'_> {
    pub fn is_spelled_out(&self) -> bool {
        matches!(self.source, Source::Tags | Source::GroupOnlyTags | Source::Discovery | Source::Declared)
    }

    pub fn is_excluded_by(&self, policy: &Policy) -> bool {
        match Facet::of(&self.key) {
            _ if self.is_spelled_out() || policy.spec.precedence < self.policy.spec.precedence => false,
            Some((_, name)) => policy.template.as_ref().is_some_and(|template| template.exclude.matches(name)),
            None => policy.inherit_exclude.matches(&self.key),
        }
    }
}

/// One group, with all that its tags can be drawn from.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub group: &'a Group,
    pub state: &'a StateSpec,
}

pub fn is_inherited(source: Source) -> bool {
    matches!(source, Source::NodeGroupTags | Source::LaunchTemplateTags)
}

/// A key may be claimed more than once; the better source comes first.
pub fn claims<'a>(policy: &'a Policy, subject: Subject, report: &mut Report) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    let mut claim = |key: String, source, want| claims.push(Claim { key, policy, source, want });

    for (key, source, want) in autoscaler::wants(policy, subject) {
        claim(key, source, want);
    }
    for (tags, source) in [(&policy.tags, Source::Tags), (&policy.group_only_tags, Source::GroupOnlyTags)] {
        for (key, text) in tags {
            match text.expand(&subject.cluster.name, subject.group) {
                Ok(value) => claim(key.clone(), source, Want::tag(value, source == Source::Tags)),
                Err(lacks) => {
                    let message = format!(
                        "tag {key:?} is left out: the node group has no {lacks}. Add that, or narrow the selector."
                    );
                    report.find(&policy.name, Problem::new(Reason::MissingValue, message));
                }
            }
        }
    }
    if let Some(discovery) = policy.spec.autoscaler.as_ref().and_then(|autoscaler| autoscaler.discovery) {
        for (key, value) in keys::discovery(&subject.cluster.name) {
            let want = match discovery {
                Discovery::Enabled => Want::Present(Tag { value: value.to_owned(), propagate: false }),
                Discovery::Disabled => Want::Absent,
            };
            claim(key, Source::Discovery, want);
        }
    }
    inherited(policy, subject, &mut claim);
    claims
}

fn inherited(policy: &Policy, subject: Subject, claim: &mut impl FnMut(String, Source, Want)) {
    let Some(inherit) = policy.spec.inherit.as_ref().filter(|_| policy.inherits()) else { return };
    let copyable = |key: &String| !keys::is_reserved(key) && !keys::is_for_autoscaler(key);
    let group_tags = subject.group.tags.iter().filter(|(key, _)| inherit.node_group_tags && copyable(key));

    let template_tags = match &subject.group.template {
        Template::None => &BTreeMap::new(),
        Template::Read(template) => &template.instance_tags,
        // Any copy may come from the template, or must not propagate because of it.
        Template::NotNeeded | Template::Unreadable(_) => {
            let copied = subject.state.ledger.iter().filter(|(_, entry)| is_inherited(entry.source));
            for key in copied.map(|(key, _)| key).chain(group_tags.map(|(key, _)| key)) {
                claim(key.clone(), Source::NodeGroupTags, Want::AsIs);
            }
            return;
        }
    };
    // A propagated copy of a key that the template sets would beat the template's next version.
    for (key, value) in template_tags.iter().filter(|(key, _)| inherit.launch_template_tags && copyable(key)) {
        claim(key.clone(), Source::LaunchTemplateTags, Want::tag(value, false));
    }
    for (key, value) in group_tags {
        claim(key.clone(), Source::NodeGroupTags, Want::tag(value, !template_tags.contains_key(key)));
    }
}
