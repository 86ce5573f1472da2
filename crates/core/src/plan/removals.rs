//! Removing someone else's tags, under `prune` and `removeTags`.
//!
//! A removal is a claim that a key be absent. It is made only on a key that no policy wants.

use std::{cmp::Reverse, collections::BTreeSet};

use super::{
    roles::{Ownership, Roles},
    winners::Winners,
};
use crate::{
    api::{Source, Tag},
    inventory::GroupFacts,
    policy::{Claim, Policy, RequiredTag, Want, is_inherited},
    report::{Problem, Reason, Report},
    tags::{self, ValueSearch},
};

fn removal<'a>(key: &str, policy: &'a Policy, source: Source) -> Claim<'a> {
    Claim {
        key: key.to_owned(),
        policy,
        source,
        want: Want::Absent,
        request: None,
    }
}

pub(super) fn claim_pruned_keys<'a>(winners: &mut Winners<'a>, roles: &Roles<'a>) {
    for (key, pruner) in &winners.pruned {
        if let Some(policy) = roles.competing.iter().find(|policy| policy.name == *pruner)
            && !winners.claims.contains_key(key)
        {
            let claim = removal(key, policy, Source::Pruned);
            winners.claims.insert(key.clone(), claim);
        }
    }
}

/// Adds the claims of `removeTags` on the keys that have no winner yet.
pub(super) fn claim_removed_keys<'a>(
    winners: &mut Winners<'a>,
    roles: &Roles<'a>,
    facts: GroupFacts,
    report: &mut Report,
) {
    let mut removers = roles.competing.clone();
    removers.retain(|policy| !policy.spec.remove_tags.is_empty());
    if removers.is_empty() {
        return;
    }
    removers.sort_by_key(|policy| Reverse(policy.spec.precedence));

    // A tag that is removed already is only in the ledger, and its claim must go on.
    let keys: BTreeSet<_> = facts.tags.keys().chain(facts.state.ledger.keys()).collect();
    for key in keys {
        let Some(remover) = removers.iter().find(|policy| policy.removes(key)) else {
            continue;
        };
        if let Some(winner) = winners.claims.get(key) {
            if is_inherited(winner.source) {
                report.add_finding(&remover.name, kept_by_inherit(winner));
            }
            continue;
        }
        if !has_something_to_remove(key, facts) {
            continue;
        }
        let rules = RemovalRules {
            key,
            facts,
            roles,
            winners,
        };
        match rules.obstacle() {
            None => {
                let claim = removal(key, remover, Source::Removed);
                winners.claims.insert(key.clone(), claim);
            }
            Some(Obstacle::InheritedKeysAreUnknown) => {}
            Some(Obstacle::NamedBy(policy)) => {
                winners.protected.insert((key.clone(), policy.to_owned()));
            }
            Some(Obstacle::NeededAsAlias {
                policy,
                required_key,
                disagreement,
            }) => {
                winners
                    .needed_aliases
                    .insert(key.clone(), required_key.to_owned());
                if let Some(finding) = disagreement {
                    report.add_finding(&remover.name, finding.clone());
                    if roles.may_write(policy) {
                        report.add_finding(policy, finding);
                    }
                }
                winners.protected.insert((key.clone(), policy.to_owned()));
            }
        }
    }
}

/// Whether the ASG has a tag at the key, or would have one if the controller released the key.
fn has_something_to_remove(key: &str, facts: GroupFacts) -> bool {
    if facts.tags.contains_key(key) || facts.foreign_tags.contains_key(key) {
        return true;
    }
    // A rename of our own tag has no tag to put back, but its entry names the key's successor.
    let entry = facts.state.ledger.get(key);
    entry.is_some_and(|entry| entry.source == Source::Removed && !entry.owner.dormant)
}

/// Why a key that `removeTags` covers is not removed.
enum Obstacle<'a> {
    InheritedKeysAreUnknown,
    NamedBy(&'a str),
    NeededAsAlias {
        policy: &'a str,
        required_key: &'a str,
        /// The finding, if the alias's value is not the required key's.
        disagreement: Option<Problem>,
    },
}

/// What the rules need to know about one key that `removeTags` covers.
struct RemovalRules<'a, 'b> {
    key: &'b str,
    facts: GroupFacts<'b>,
    roles: &'b Roles<'a>,
    winners: &'b Winners<'a>,
}

impl<'a> RemovalRules<'a, '_> {
    /// Policies count here in any mode, and even while they are invalid.
    fn obstacle(&self) -> Option<Obstacle<'a>> {
        let entry = self.facts.state.ledger.get(self.key);
        let has_begun = entry.is_some_and(|entry| entry.source == Source::Removed);
        // Doubt, or a policy that may not write, stops a removal from starting. Neither brings a
        // removed tag back.
        if !has_begun && self.winners.inherited_keys_are_unknown {
            return Some(Obstacle::InheritedKeysAreUnknown);
        }
        let mut naming = self.policies_that_name_the_key();
        if let Some(policy) = naming.find(|policy| !has_begun || self.roles.may_write(policy)) {
            return Some(Obstacle::NamedBy(policy));
        }

        for (policy, required) in self.roles.selection.requirements() {
            if required.has_alias(self.key)
                && let Some(alias) = self.alias_to_check(policy, required)
                && !self.alias_may_go(&alias.value, required)
            {
                return Some(Obstacle::NeededAsAlias {
                    policy,
                    required_key: &required.key,
                    disagreement: self.disagreement(&alias.value, required),
                });
            }
        }
        None
    }

    /// This is the live tag, with one exception. A mistaken edit may have removed or overwritten an
    /// alias that had to stay. That alias comes back when the edit is reverted.
    fn alias_to_check(&self, policy: &str, required: &RequiredTag) -> Option<&Tag> {
        let live = self.facts.tags.get(self.key);
        let state = self.facts.state;
        let Some(entry) = state.ledger.get(self.key) else {
            return live;
        };
        let history = state.history.get(self.key);
        let had_to_stay = history.is_some_and(|it| it.needed_for.as_ref() == Some(&required.key))
            && !entry.succeeded_by.contains(&required.key);
        let can_come_back =
            live.is_none() || self.roles.ownership(&entry.owner) == Ownership::Active;
        if had_to_stay && can_come_back && self.roles.may_write(policy) {
            return entry.previous.as_ref().or(live);
        }
        live
    }

    fn policies_that_name_the_key(&self) -> impl Iterator<Item = &'a str> {
        let selection = self.roles.selection;
        let naming = selection.in_any_mode().filter(|it| it.names_key(self.key));
        let requiring = selection
            .requirements()
            .filter(|(_, it)| it.key == self.key);
        naming
            .map(|policy| policy.name.as_str())
            .chain(requiring.map(|(policy, _)| policy))
    }

    fn alias_may_go(&self, alias_value: &str, required: &RequiredTag) -> bool {
        let Some(value) = self
            .lasting_value(required)
            .filter(|it| required.allows(it))
        else {
            return false;
        };
        if value == alias_value || alias_value.is_empty() {
            return true;
        }
        let Some(entry) = self.facts.state.ledger.get(self.key) else {
            return false;
        };
        let is_only_ours = entry.is_ours(self.facts.tags.get(self.key))
            && entry.previous.as_ref().is_none_or(|tag| tag.value == value);
        if !is_only_ours {
            return false;
        }
        if tags::has_our_default(&required.key, self.facts) {
            return entry.source == Source::Default || entry.succeeded_by.contains(&required.key);
        }
        // If the key has the value that it should have, that came from a better source.
        self.wanted_value(required).as_deref() == Some(value)
    }

    /// The value that the ASG has under the required key, unless that is about to be changed or
    /// released, or may have to give way to the launch template's.
    fn lasting_value(&self, required: &RequiredTag) -> Option<&str> {
        let entry = self.facts.state.ledger.get(&required.key);
        let is_to_be_released = !self.winners.claims.contains_key(&required.key)
            && entry.is_some_and(|it| self.roles.ownership(&it.owner) == Ownership::Active);
        if is_to_be_released || self.facts.group.launch_template_problem().is_some() {
            return None;
        }
        let value = self.facts.tags.get(&required.key)?.value.as_str();
        (!value.is_empty() && !self.is_about_to_change(&required.key, value)).then_some(value)
    }

    fn is_about_to_change(&self, key: &str, value: &str) -> bool {
        let Some(winner) = self.winners.claims.get(key) else {
            return false;
        };
        let is_left_alone = match self.facts.state.ledger.get(key) {
            Some(entry) => matches!(self.roles.ownership(&entry.owner), Ownership::Frozen(_)),
            None => winner.policy.keeps_existing_tags(),
        };
        !is_left_alone && matches!(&winner.want, Want::Tag(tag) if tag.value != value)
    }

    fn wanted_value(&self, required: &RequiredTag) -> Option<String> {
        let search = ValueSearch {
            facts: self.facts,
            policies: &self.roles.competing,
        };
        tags::judge(required, search, &self.winners.claims)?.want
    }

    fn disagreement(&self, alias_value: &str, required: &RequiredTag) -> Option<Problem> {
        let value = self.lasting_value(required)?;
        if value == alias_value {
            return None;
        }
        let message = format!(
            "tag {:?} is {value:?} and its alias {:?} is {alias_value:?}, so the alias is not \
             removed. Give both the right value, or delete the alias from the ASG.",
            required.key, self.key
        );
        Some(Problem::new(Reason::SourcesDisagree, message))
    }
}

fn kept_by_inherit(winner: &Claim) -> Problem {
    let origin = match winner.source {
        Source::LaunchTemplateTags => "launch template",
        _ => "node group",
    };
    let key = &winner.key;
    let message = format!(
        "tag {key:?} is not removed, because policy {} copies it from the {origin}. \
         List {key:?} under inherit.exclude.",
        winner.policy.name
    );
    Problem::new(Reason::Overridden, message)
}
