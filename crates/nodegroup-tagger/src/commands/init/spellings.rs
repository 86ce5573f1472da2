//! Finds the cost tags that a fleet has, and the ways in which each is spelled.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use nodegroup_tagger_core::{
    api::{GroupKind, limits},
    inventory::{Asg, Group, Observed, Snapshot, keys},
};

/// The usual cost tags, in lower case and without separators. Names on one line mean the same.
const COST_TAGS: &[&[&str]] = &[
    &["costcenter", "costcentre"],
    &["businessunit"],
    &["department"],
    &["team"],
    &["owner"],
    &["project"],
    &["product"],
    &["application", "app"],
    &["service"],
    &["environment", "env"],
];

/// One cost tag, in all the spellings that the fleet has for it.
pub struct Spellings<'a> {
    /// The spelling to require.
    pub key: &'a str,
    pub aliases: Vec<&'a str>,
    /// How many node groups have the tag, in any spelling.
    pub groups: usize,
    /// At least half of the node groups have the tag.
    pub is_common: bool,
}

/// The names of the node groups that have each tag key.
type GroupsByKey<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

pub fn of_cost_tags(snapshot: &Snapshot) -> Vec<Spellings<'_>> {
    let groups_by_key = groups_by_key(snapshot);
    let all_groups: BTreeSet<_> = managed_groups(snapshot)
        .map(|(group, _)| &group.name)
        .collect();
    COST_TAGS
        .iter()
        .filter_map(|names| spellings_of(names, &groups_by_key, all_groups.len()))
        .collect()
}

/// The drafted policies select only these.
fn managed_groups(snapshot: &Snapshot) -> impl Iterator<Item = (&Group, &Asg)> {
    snapshot
        .groups
        .iter()
        .filter_map(|observed| match observed {
            Observed::Read { group, asg } if group.kind == GroupKind::Managed => {
                Some((&**group, asg))
            }
            _ => None,
        })
}

/// Looks at the tags of each node group, its ASG and its launch template.
fn groups_by_key(snapshot: &Snapshot) -> GroupsByKey<'_> {
    let mut groups_by_key = GroupsByKey::new();
    for (group, asg) in managed_groups(snapshot) {
        let mut tag_keys: Vec<&String> = group.tags.keys().chain(asg.tags.keys()).collect();
        if let Some(Ok(template)) = &group.launch_template {
            tag_keys.extend(template.instance_tags.keys());
        }
        for key in tag_keys {
            let can_be_written = keys::refusal(key, "").is_none();
            if can_be_written {
                groups_by_key.entry(key).or_default().insert(&group.name);
            }
        }
    }
    groups_by_key
}

/// Takes one line of [`COST_TAGS`]. Returns `None` if no group has that tag.
fn spellings_of<'a>(
    names: &[&str],
    groups_by_key: &GroupsByKey<'a>,
    all_groups: usize,
) -> Option<Spellings<'a>> {
    let mut spellings = Vec::new();
    let mut groups = BTreeSet::<&str>::new();
    for (&key, groups_with_key) in groups_by_key {
        let normalised = key.to_lowercase().replace([' ', '-', '_', '.'], "");
        if names.contains(&normalised.as_str()) {
            spellings.push(key);
            groups.extend(groups_with_key);
        }
    }

    // The commonest spelling becomes the key, unless an instance could fail to launch with it.
    spellings.sort_by_key(|key| {
        let could_fail_a_launch = !keys::fits_instance_metadata(key);
        (could_fail_a_launch, Reverse(groups_by_key[key].len()))
    });
    let (key, aliases) = spellings.split_first()?;
    Some(Spellings {
        key,
        aliases: aliases.iter().copied().take(limits::LIST).collect(),
        groups: groups.len(),
        is_common: 2 * groups.len() >= all_groups,
    })
}
