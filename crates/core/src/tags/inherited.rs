//! Copies of the node group's and the launch template's tags.

use std::collections::BTreeMap;

use crate::{
    api::Source,
    inventory::{GroupFacts, keys},
    policy::{Policy, Want, WantedTag, Wants, is_inherited},
};

pub(super) fn wants(policy: &Policy, facts: GroupFacts) -> Wants {
    let inherit = match &policy.spec.inherit {
        Some(inherit) if policy.inherits() => inherit,
        _ => return Wants::new(),
    };
    let template_tags = match &facts.group.launch_template {
        None => &BTreeMap::new(),
        Some(Ok(template)) => &template.instance_tags,
        Some(Err(_)) => return leave_copies_as_they_are(facts, inherit.node_group_tags),
    };

    // A key that the launch template sets is never propagated. On new instances, the copy would
    // override the value in the template's next version.
    let mut wants = Wants::new();
    if inherit.launch_template_tags {
        for (key, value) in copyable(template_tags) {
            let want = Want::tag(value, false);
            wants.push(WantedTag::new(
                key.clone(),
                Source::LaunchTemplateTags,
                want,
            ));
        }
    }
    if inherit.node_group_tags {
        for (key, value) in copyable(&facts.group.tags) {
            let propagate = !template_tags.contains_key(key);
            let want = Want::tag(value, propagate);
            wants.push(WantedTag::new(key.clone(), Source::NodeGroupTags, want));
        }
    }
    wants
}

/// While the launch template cannot be read, no copy changes. The template could set any key, and
/// so decide the copy's value or whether it propagates.
fn leave_copies_as_they_are(facts: GroupFacts, copies_group_tags: bool) -> Wants {
    let as_is = |key: &String| WantedTag::new(key.clone(), Source::NodeGroupTags, Want::AsIs);
    let mut wants = Wants::new();
    for (key, entry) in &facts.state.ledger {
        if is_inherited(entry.source) {
            wants.push(as_is(key));
        }
    }
    if copies_group_tags {
        for (key, _) in copyable(&facts.group.tags) {
            wants.push(as_is(key));
        }
    }
    wants
}

fn copyable(tags: &BTreeMap<String, String>) -> impl Iterator<Item = (&String, &String)> {
    tags.iter()
        .filter(|(key, _)| !keys::is_reserved(key) && !keys::is_for_autoscaler(key))
}
