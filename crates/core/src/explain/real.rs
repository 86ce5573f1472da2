//! What is known of the node that a group would really get.

use std::collections::BTreeMap;

use super::{imagined::labels_from_ec2, requests::Amounts, selection::parse_taint};
use crate::{
    api::{Source, Tag, Taint},
    autoscaler::{self, ARCH, Launch, OS, is_derivable, label_of_image, share_of_extra_pod},
    inventory::{Amount, GroupFacts, InstanceType, keys::Facet},
    policy::{Policy, Want},
};

#[derive(Clone, Debug, Default)]
pub struct RealNode {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// A derived one is a ceiling.
    pub amounts: Amounts,
    /// By the key that a tag for each would have.
    pub sources: BTreeMap<String, Source>,
    /// A node has run, so what is not here is not on it.
    pub was_seen: bool,
    has_run_its_type: bool,
    accelerators: BTreeMap<&'static str, u32>,
    pub(super) type_name: String,
}

impl RealNode {
    /// `facts` must have learned from the nodes that are there now.
    pub(super) fn new(facts: GroupFacts) -> Self {
        let launch = Launch(facts);
        let mut node = Self {
            labels: labels_from_ec2(launch),
            // An older release remembered only the labels that a policy listed, and has left no hash of user data.
            was_seen: launch.learned().is_some_and(|it| {
                it.labels.contains_key(OS)
                    || facts.nodes.is_some_and(|nodes| !nodes.is_empty())
                    || it.user_data.is_some()
            }),
            has_run_its_type: launch.learned_amounts().is_some(),
            accelerators: launch
                .instance_type()
                .ok()
                .flatten()
                .into_iter()
                .flat_map(InstanceType::accelerators)
                .collect(),
            type_name: launch.type_name().unwrap_or_default().to_owned(),
            ..Self::default()
        };
        node.labels
            .extend(label_of_image(facts.group, OS).map(|os| (OS.to_owned(), os.to_owned())));
        // The better source comes first, and a tag on the node group is only someone's word.
        for crate::policy::WantedTag { key, source, want } in
            autoscaler::wants(&Policy::survey(), facts)
                .into_iter()
                .filter(|it| it.source != Source::Misplaced)
        {
            let (Some((facet, name)), Want::Tag(Tag { value, .. }), false) =
                (Facet::of(&key), &want, node.sources.contains_key(&key))
            else {
                continue;
            };
            match facet {
                Facet::Label => _ = node.labels.insert(name.to_owned(), value.clone()),
                Facet::Taint => node.taints.extend(parse_taint(name, value)),
                Facet::Resource => node.amounts.extend(
                    Amount::parse(value)
                        .map(|it| (name.to_owned(), it.minus(share_of_extra_pod(name)))),
                ),
            }
            node.sources.insert(key, source);
        }
        for (name, old) in [
            (OS, "beta.kubernetes.io/os"),
            (ARCH, "beta.kubernetes.io/arch"),
        ] {
            node.labels.extend(
                node.labels
                    .get(name)
                    .cloned()
                    .map(|value| (old.to_owned(), value)),
            );
        }
        node
    }

    /// `None` if only a node could tell.
    pub(super) fn label(&self, name: &str) -> Option<Option<&str>> {
        let value = self.labels.get(name).map(String::as_str);
        (value.is_some() || (self.was_seen && !name.starts_with("topology."))).then_some(value)
    }

    /// With the words for how that is known. `None` if only a node could tell.
    pub(super) fn amount(&self, name: &str) -> Option<(Amount, String)> {
        let of_type = || {
            self.accelerators.get(name).map(|count| {
                (
                    Amount::whole(*count),
                    format!("a {} has {count}", self.type_name),
                )
            })
        };
        match self
            .amounts
            .get(name)
            .zip(self.sources.get(&Facet::Resource.key(name)))
        {
            Some((amount, Source::Learned)) => {
                Some((*amount, format!("its last node had {}", amount.show(name))))
            }
            Some((amount, Source::Shared)) => {
                Some((*amount, format!("a like node had {}", amount.show(name))))
            }
            Some((amount, _)) => of_type().or(Some((
                *amount,
                format!("a node has at most {}", amount.show(name)),
            ))),
            None => of_type().or(self
                .has_run_its_type
                .then(|| (Amount::default(), "its last node had none".to_owned()))
                .filter(|_| !is_derivable(name))),
        }
    }

    /// A plugin may share a device among pods, so the type's count is no limit until a node has run.
    pub(super) fn may_have_more(&self, name: &str) -> bool {
        !self.has_run_its_type && self.accelerators.get(name).is_some_and(|count| *count > 0)
    }
}
