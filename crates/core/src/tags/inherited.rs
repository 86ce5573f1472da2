//! Copies of the node group's and the launch template's tags.

use std::collections::BTreeMap;

use crate::{
    api::Source,
    inventory::{GroupFacts, keys},
    policy::{Policy, Want, WantedTag, Wants, is_inherited},
};

pub(super) fn wants(policy: &Policy, GroupFacts { group, state, .. }: GroupFacts) -> Wants {
    let Some(inherit) = policy.spec.inherit.as_ref().filter(|_| policy.inherits()) else {
        return Wants::new();
    };
    let copyable = |key: &String| !keys::is_reserved(key) && !keys::is_for_autoscaler(key);
    let of_group = group
        .tags
        .iter()
        .filter(|(key, _)| inherit.node_group_tags && copyable(key));

    let template_tags = match &group.launch_template {
        None => &BTreeMap::new(),
        Some(Ok(template)) => &template.instance_tags,
        // Any copy may come from the template, or must not propagate because of it.
        Some(Err(_)) => {
            let copied = state
                .ledger
                .iter()
                .filter(|(_, entry)| is_inherited(entry.source))
                .map(|(key, _)| key);
            let keys = copied.chain(of_group.map(|(key, _)| key));
            return keys
                .map(|key| WantedTag::new(key.clone(), Source::NodeGroupTags, Want::AsIs))
                .collect();
        }
    };
    // A propagated copy of a key that the template sets would beat the template's next version.
    let of_template = template_tags
        .iter()
        .filter(|(key, _)| inherit.launch_template_tags && copyable(key));
    let of_template = of_template.map(|(key, value)| {
        WantedTag::new(
            key.clone(),
            Source::LaunchTemplateTags,
            Want::tag(value, false),
        )
    });
    let of_group = of_group.map(|(key, value)| {
        WantedTag::new(
            key.clone(),
            Source::NodeGroupTags,
            Want::tag(value, !template_tags.contains_key(key)),
        )
    });
    of_template.chain(of_group).collect()
}
