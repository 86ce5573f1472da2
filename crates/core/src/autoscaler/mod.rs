//! What one policy wants Cluster Autoscaler to know of one group:
//! whether to find it, and what a node of it would look like.

mod advice;
mod derive;
mod learn;
mod names;
mod node_template;

use crate::{
    api::{Discovery, Source, Tag},
    inventory::{GroupFacts, keys},
    policy::{Policy, Want, Wants},
};

pub(crate) use self::{advice::advise, learn::learn, names::misleads_autoscaler};

pub(crate) fn wants(policy: &Policy, facts: GroupFacts) -> Wants {
    let mut wants = node_template::wants(policy, facts);
    if let Some(discovery) = policy.spec.autoscaler.as_ref().and_then(|autoscaler| autoscaler.discovery) {
        wants.extend(keys::discovery(&facts.snapshot.cluster.name).map(|(key, value)| {
            let want = match discovery {
                Discovery::Enabled => Want::Present(Tag { value: value.to_owned(), propagate: false }),
                Discovery::Disabled => Want::Absent,
            };
            (key, Source::Discovery, want)
        }));
    }
    wants
}
