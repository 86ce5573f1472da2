//! Amounts for a type that has never run in this group: from like groups, and from the group's other types.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    derive::{self, Estimate},
    launch::{Launch, largest},
    names::{STORAGE, is_derivable},
};
use crate::{
    api::{Learned, Shared, limits},
    inventory::{Amount, InstanceType, NVIDIA_GPU, short_hash},
};

/// What the groups of the fleet have learned. It is built once for each snapshot.
#[derive(Clone, Debug, Default)]
pub struct SimilarGroups(Vec<Learned>);

impl SimilarGroups {
    pub fn new<'a>(learned: impl IntoIterator<Item = &'a Learned>) -> Self {
        Self(learned.into_iter().cloned().collect())
    }
}

/// The same for groups whose nodes would be alike. `None` while a read that tells has failed.
pub(super) fn likeness(launch: Launch) -> Option<String> {
    let (group, max_pods) = (launch.0.group, launch.asgs_user_data().ok()?.max_pods);
    let all = json!([
        launch.type_name()?,
        group.ami_type,
        derive::disks(group)?,
        max_pods,
        launch.users_user_data().ok()?.hash
    ]);
    Some(short_hash(all.to_string()))
}

/// A copy, which outlives the groups that it came from.
pub(super) fn from_like_groups(launch: Launch, similar: &SimilarGroups) -> Option<Shared> {
    let before = launch
        .0
        .state
        .shared
        .as_ref()
        .filter(|_| launch.learned_amounts().is_none());
    let (Some(likeness), Some(modelled), None) = (
        likeness(launch),
        launch.type_name(),
        launch.learned_amounts(),
    ) else {
        return before.cloned();
    };
    let learned = similar.0.iter();
    let of_others = learned
        .filter(|it| it.likeness.as_ref() == Some(&likeness))
        .filter_map(|it| it.resources.get(modelled));
    let amounts = largest(
        of_others.chain(
            before
                .filter(|it| it.likeness == likeness)
                .map(|it| &it.resources),
        ),
    );
    let resources = amounts
        .into_iter()
        .take(limits::LIST)
        .map(|(name, it)| (name.clone(), it.format(&name)))
        .collect::<BTreeMap<_, _>>();
    (!resources.is_empty()).then_some(Shared {
        likeness,
        resources,
    })
}

/// A name may come twice, the better first. `derived` is what can be told without any node.
pub(super) fn resources(launch: Launch, derived: &[(&str, Estimate)]) -> Vec<(String, Estimate)> {
    if launch.learned_amounts().is_some() {
        return Vec::new();
    }
    let instance = launch.instance_type();
    let of_like_groups = largest(launch.0.state.shared.iter().map(|it| &it.resources))
        .into_iter()
        .map(|(name, amount)| {
            let estimate = match instance {
                Ok(instance) => Estimate::Is(
                    amount.max(Amount::whole(
                        instance
                            .and_then(|it| it.count_of(&name))
                            .unwrap_or_default(),
                    )),
                ),
                Err(_) if InstanceType::default().count_of(&name).is_some() => {
                    Estimate::Unread(None)
                }
                Err(_) => Estimate::Is(amount),
            };
            (name, estimate)
        });

    let listed = launch.0.group.known_instance_types().unwrap_or_default();
    let mut of_other_types = BTreeMap::new();
    for (other, amounts) in launch
        .learned()
        .into_iter()
        .flat_map(|learned| &learned.resources)
    {
        for (name, amount) in largest([amounts]) {
            let gpus = instance.and_then(|ours| {
                Ok([ours, launch.type_named(other)?].map(|it| it.map(|it| it.nvidia_gpus)))
            });
            let estimate = match (name.as_str(), gpus) {
                (STORAGE, _) if derived.iter().all(|(name, _)| *name != STORAGE) => {
                    Estimate::Is(amount)
                }
                (NVIDIA_GPU, Ok([ours, theirs])) if ours > Some(0) && ours == theirs => {
                    Estimate::Is(amount)
                }
                (name, Err(_)) if name.starts_with("nvidia.com/") && listed.contains(other) => {
                    Estimate::Unread(None)
                }
                (name, _) if is_derivable(name) => continue,
                (name, Ok([Some(0), _])) if name.starts_with("nvidia.com/") => continue,
                (name, Err(_)) if name.starts_with("nvidia.com/") => Estimate::Unread(None),
                _ => Estimate::Is(amount),
            };
            match (of_other_types.get(&name), estimate) {
                (Some(Estimate::Is(more)), Estimate::Is(amount)) if *more >= amount => {}
                _ => _ = of_other_types.insert(name, estimate),
            }
        }
    }
    of_like_groups.chain(of_other_types).collect()
}
