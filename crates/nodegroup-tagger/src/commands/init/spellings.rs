//! Finds the cost tags that a fleet has, and the ways in which each is spelt.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use nodegroup_tagger_core::{
    api::limits,
    inventory::{Observed, Snapshot, keys},
};

/// In lower case, without separators. Those of one line mean the same.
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

pub struct Spellings<'a> {
    pub key: &'a str,
    pub aliases: Vec<&'a str>,
    /// How many have it, in any spelling.
    pub groups: usize,
}

pub fn of_cost_tags(snapshot: &Snapshot) -> Vec<Spellings<'_>> {
    let mut groups_by_key = BTreeMap::<&str, BTreeSet<&str>>::new();
    for observed in &snapshot.groups {
        let Observed::Read { group, asg } = observed else {
            continue;
        };
        let of_template = group
            .launch_template
            .iter()
            .flatten()
            .flat_map(|template| template.instance_tags.keys());
        for key in group
            .tags
            .keys()
            .chain(asg.tags.keys())
            .chain(of_template)
            .filter(|key| keys::refusal(key, "").is_none())
        {
            groups_by_key.entry(key).or_default().insert(&group.name);
        }
    }
    let plain = |key: &str| key.to_lowercase().replace([' ', '-', '_', '.'], "");
    let spellings = |names: &&[&str]| {
        let mut found = groups_by_key
            .iter()
            .filter(|(key, _)| names.contains(&plain(key).as_str()))
            .collect::<Vec<_>>();
        // The commonest, unless an instance could fail to launch with it.
        found.sort_by_key(|(key, groups)| {
            (!keys::fits_instance_metadata(key), Reverse(groups.len()))
        });
        let groups = found
            .iter()
            .flat_map(|(_, groups)| *groups)
            .collect::<BTreeSet<_>>()
            .len();
        let mut keys = found.into_iter().map(|(key, _)| *key);
        Some(Spellings {
            key: keys.next()?,
            aliases: keys.take(limits::LIST).collect(),
            groups,
        })
    };
    COST_TAGS.iter().filter_map(spellings).collect()
}
