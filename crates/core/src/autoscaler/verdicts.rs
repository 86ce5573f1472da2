//! What a group's settings or tags name, and its settled nodes contradict.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{launch::Launch, names::is_of_one_node};
use crate::{
    api::{Contradiction, Source, limits},
    inventory::{GroupFacts, GroupStatus, Node, keys::Facet},
};

/// By then any operator or device plugin has had its time.
pub(super) const SURE_AFTER: SignedDuration = SignedDuration::from_mins(30);
const MOST: usize = 2 * limits::LIST;

pub(crate) fn is_contradicted(launch: Launch, facet: Facet, name: &str, value: &str) -> bool {
    let (key, value) = (facet.key(name), subject(launch, facet, value));
    launch.learned().is_some_and(|learned| {
        learned
            .contradicted
            .iter()
            .any(|it| it.key == key && it.value == value)
    })
}

/// A verdict on a resource holds for any amount, but only for one instance type.
fn subject<'a>(launch: Launch<'a>, facet: Facet, value: &'a str) -> &'a str {
    if facet == Facet::Resource {
        launch.type_name().unwrap_or_default()
    } else {
        value
    }
}

/// As the key and the value that a verdict would have.
fn in_question(
    launch: Launch,
    configured_taints: &BTreeSet<(String, String)>,
) -> BTreeSet<(String, String)> {
    let GroupFacts {
        group,
        tags,
        foreign_tags,
        ..
    } = launch.0;
    let on_asg = tags
        .iter()
        .chain(foreign_tags.iter())
        .filter_map(|(key, tag)| Facet::of(key).map(|(facet, name)| (facet, name, &*tag.value)));
    let of_user_data = launch
        .users_user_data()
        .into_iter()
        .flat_map(|it| &it.labels);
    let labels = group
        .labels
        .iter()
        .chain(of_user_data)
        .map(|(name, value)| (Facet::Label, &**name, &**value));
    let taints = configured_taints
        .iter()
        .map(|(name, value)| (Facet::Taint, &**name, &**value));
    let all = on_asg
        .chain(group.misplaced_tags())
        .chain(labels)
        .chain(taints);
    let for_nodes_to_judge =
        all.filter(|(facet, name, _)| *facet != Facet::Label || !is_of_one_node(*facet, name));
    for_nodes_to_judge
        .map(|(facet, name, value)| (facet.key(name), subject(launch, facet, value).to_owned()))
        .collect()
}

/// Verdicts are made only while there are `settled` nodes, and are kept at zero.
pub(super) fn make(verdicts: &mut Vec<Contradiction>, launch: Launch, settled: &[&Node]) {
    let GroupFacts {
        group,
        snapshot,
        state,
        ..
    } = launch.0;
    if launch.users_user_data().is_err() {
        return;
    }
    let configured_taints = launch.configured_taints();
    let is_configured = |key: &str, value: &str| matches!(Facet::of(key), Some((Facet::Taint, name)) if configured_taints.contains(&(name.to_owned(), value.to_owned())));
    // The taint itself has changed.
    verdicts.retain(|it| it.configured == is_configured(&it.key, &it.value));
    if settled.is_empty() {
        return;
    }

    let in_question = in_question(launch, &configured_taints);
    verdicts.retain(|it| it.shed || in_question.contains(&(it.key.clone(), it.value.clone())));
    for (key, value) in in_question {
        let Some((facet, name)) = Facet::of(&key) else {
            continue;
        };
        let is_witness = |node: &&Node| {
            facet != Facet::Resource || value.is_empty() || node.instance_type() == Some(&value)
        };
        let witnesses = || settled.iter().copied().filter(is_witness);
        let has_it = |node: &Node| {
            if facet == Facet::Resource {
                node.offers(name)
            } else {
                node.pairs(facet).get(name) == Some(&value)
            }
        };
        let is_old = |node: &Node| node.has_been_ready(SURE_AFTER, snapshot.now);
        let is_this = |it: &Contradiction| it.key == key && it.value == value;

        let is_sure = match facet {
            Facet::Taint => group.status == GroupStatus::Active,
            Facet::Label => witnesses().any(|node| is_old(node) || node.labels.get(name).is_some()),
            Facet::Resource => witnesses().any(is_old),
        };
        if witnesses().any(has_it) {
            // A young node may have yet to shed a taint.
            let is_borne_out =
                facet != Facet::Taint || witnesses().any(|node| has_it(node) && is_old(node));
            verdicts.retain(|it| !is_this(it) || it.shed || !is_borne_out);
        } else if is_sure && verdicts.len() < MOST && !verdicts.iter().any(is_this) {
            let configured = is_configured(&key, &value);
            let was_learned = facet == Facet::Taint
                && state
                    .ledger
                    .get(&key)
                    .is_some_and(|entry| entry.source == Source::Learned);
            verdicts.push(Contradiction {
                key,
                value,
                configured,
                shed: configured || was_learned,
            });
        }
    }
    verdicts.sort();
}
