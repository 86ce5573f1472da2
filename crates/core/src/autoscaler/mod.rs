//! What one policy wants Cluster Autoscaler to know of one group: whether to find it, and what a node would look like.
//! A tag that promises too little strands a group for good, so an estimate is a ceiling, and in doubt there is no tag.

mod advice;
pub(crate) mod commands;
mod derive;
mod evidence;
mod launch;
mod learn;
mod model;
mod names;
mod node_template;
pub mod options;
mod share;
mod verdicts;

use crate::{
    api::{Discovery, Source, Tag},
    inventory::{GroupFacts, keys},
    policy::{Policy, Want, WantedTag, Wants},
};

pub use self::share::SimilarGroups;
pub(crate) use self::{
    derive::label_of_image,
    evidence::{Evidence, evidence_on},
    launch::Launch,
    learn::remember,
    model::NodeModel,
    names::{
        ARCH, OS, ZONE_LABELS, is_derivable, is_of_the_size, is_startup_taint, is_windows_label,
        misleads_autoscaler,
    },
    node_template::share_of_extra_pod,
};

pub(crate) fn wants(policy: &Policy, facts: GroupFacts) -> Wants {
    let mut wants = policy
        .node_template
        .as_ref()
        .map(|it| node_template::wants(it, facts))
        .unwrap_or_default();
    if let Some(discovery) = policy
        .spec
        .autoscaler
        .as_ref()
        .and_then(|autoscaler| autoscaler.discovery)
    {
        wants.extend(
            keys::discovery(&facts.snapshot.cluster.name).map(|(key, value)| {
                let want = match discovery {
                    Discovery::Enabled => Want::Present(Tag {
                        value: value.to_owned(),
                        propagate: false,
                    }),
                    Discovery::Disabled => Want::Absent,
                };
                WantedTag::new(key, Source::Discovery, want)
            }),
        );
    }
    wants
}
