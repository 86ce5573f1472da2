//! The plan for one ASG. Enforce, Audit and every command come through here.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    also_tag::{self, ResourceChanges},
    hidden, history,
    key_plan::KeyPlan,
    ledger, precedence,
    priority::{self, PriorityChange},
    recent_writes::RecentWrites,
    renames::{self, HeldBack},
    retained,
    roles::{Enforcing, Roles, Selection},
    slots,
    winners::Winners,
};
use crate::{
    api::{StateSpec, Wanted},
    autoscaler::NodeModel,
    inventory::{GroupFacts, Tags, keys::TemplateTagKind, without_ledger},
    policy::{StoredPolicy, Want},
    report::{Change, Report},
    tags::{self, ValueSearch},
};

/// A value can move through a few keys before the first of them is removed.
const MOST_LATER_PASSES: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// In the order in which they are to be made.
    pub on_asg: Vec<Change>,
    /// What later passes change, once they have read the result of `on_asg`: the second half of a
    /// rename, for example. Only a preview has these.
    pub afterwards: Vec<Change>,
    pub priority: Option<PriorityChange>,
    pub on_resources: Vec<ResourceChanges>,
    /// What those later passes want of the resources as they are now.
    pub(super) afterwards_on_resources: Vec<ResourceChanges>,
    /// `on_resources` must wait until the plan's state is stored.
    pub(crate) resources_await_the_record: bool,
}

impl Changes {
    /// All but those of later passes.
    pub fn all(&self) -> impl Iterator<Item = Change> {
        let on_asg = self.on_asg.iter().cloned();
        let priority = self.priority.iter().map(PriorityChange::as_change);
        let on_resources = self.on_resources.iter().flat_map(ResourceChanges::each);
        on_asg.chain(priority).chain(on_resources)
    }
}

#[derive(Clone, Debug)]
pub struct AsgPlan {
    /// This must be stored before any change is written.
    pub state: StateSpec,
    pub changes: Changes,
    pub report: Report,
    audited: Vec<Change>,
}

impl AsgPlan {
    /// What the policies in Audit would change. Only a preview has these.
    pub fn audited(&self) -> impl Iterator<Item = Change> {
        self.audited.iter().cloned()
    }

    /// Whether the key is that of a label which a pod has asked for.
    pub fn is_requested(&self, key: &str) -> bool {
        let mut names = self.state.requested_labels.iter();
        names.any(|name| TemplateTagKind::of(key) == Some((TemplateTagKind::Label, name)))
    }

    /// An ASG has a state while a policy selects it, or there is something to remember.
    pub fn needs_state(&self) -> bool {
        !self.state.ledger.is_empty()
            || !self.state.history.is_empty()
            || self.state.priority_owner.is_some()
            || self.state.learned.is_some()
            || self.report.parts.values().any(|part| part.matched)
    }
}

/// What a plan is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlanUse {
    /// The controller carries it out.
    Writing,
    /// A command shows it, along with what would follow from it and what Audit holds back.
    Preview,
}

pub(super) struct AsgPlanner<'a> {
    pub facts: GroupFacts<'a>,
    pub selection: &'a Selection<'a>,
    pub node: &'a NodeModel<'a>,
    pub recent: &'a RecentWrites<'a>,
    pub plan_use: PlanUse,
}

impl AsgPlanner<'_> {
    pub fn plan(&self) -> AsgPlan {
        let mut plan = self.plan_with(Enforcing::AsInTheCluster);
        self.add_audit(&mut plan);
        let roles = Roles::new(self.selection, Enforcing::AsInTheCluster);
        hidden::report(&roles, self.facts, &mut plan.report);
        self.mark_selecting_policies(&mut plan.report);
        plan
    }

    /// A policy that may not write gets its report from a second plan, in which it may.
    fn add_audit(&self, plan: &mut AsgPlan) {
        let auditing = self.selection.not_yet_writing(self.facts.state);
        if auditing.is_empty() {
            return;
        }
        let mut if_enforced = self.plan_with(Enforcing::EveryValidPolicy);
        for &policy in &auditing {
            match if_enforced.report.parts.remove(policy) {
                Some(part) => plan.report.parts.insert(policy.to_owned(), part),
                None => plan.report.parts.remove(policy),
            };
        }
        if self.plan_use == PlanUse::Preview {
            let changes = &if_enforced.changes;
            plan.audited = changes
                .all()
                .chain(changes.afterwards.iter().cloned())
                .filter(|change| auditing.contains(&change.policy.as_str()))
                .collect();
        }
    }

    pub fn plan_with(&self, enforcing: Enforcing) -> AsgPlan {
        let mut plan = self.plan_one_pass(enforcing);
        if self.plan_use == PlanUse::Preview {
            self.add_changes_of_later_passes(&mut plan, enforcing);
        }
        plan
    }

    /// Plans again as if `first` had been carried out, so that users see both halves of a rename.
    fn add_changes_of_later_passes(&self, first: &mut AsgPlan, enforcing: Enforcing) {
        let has_an_alias = self
            .selection
            .requirements()
            .any(|(_, it)| !it.aliases.is_empty());
        let had_one = self
            .facts
            .state
            .ledger
            .values()
            .any(|it| !it.succeeded_by.is_empty());
        if !has_an_alias && !had_one {
            return;
        }
        let mut tags = self.facts.tags.clone();
        let mut state = first.state.clone();
        let mut last_changes = first.changes.on_asg.clone();
        // A pass that changes only the state can still lead to a write in the next one.
        let mut state_has_changed = first.state != *self.facts.state;
        for _ in 0..MOST_LATER_PASSES {
            if last_changes.is_empty() && !state_has_changed {
                break;
            }
            for change in &last_changes {
                tags.apply(change);
            }
            ledger::take_in_live_tags(&mut state.ledger, &tags, &BTreeMap::new(), self.facts.group);
            let facts = GroupFacts {
                tags: &tags,
                foreign_tags: &ledger::tags_without_ours(&state.ledger, &tags),
                state: &state,
                ..self.facts
            };
            let planner = AsgPlanner {
                facts,
                node: &NodeModel::new(facts, self.selection.with_node_template()),
                ..*self
            };
            let next = planner.plan_one_pass(enforcing);
            state_has_changed = next.state != state;
            state = next.state;
            last_changes = next.changes.on_asg;
            let changes = &mut first.changes;
            changes.afterwards.extend(last_changes.iter().cloned());
            changes
                .afterwards_on_resources
                .extend(next.changes.on_resources);
        }
    }

    fn plan_one_pass(&self, enforcing: Enforcing) -> AsgPlan {
        let Self { node, recent, .. } = *self;
        let roles = Roles::new(self.selection, enforcing);
        let mut stored = Cow::Borrowed(self.facts.state);
        ledger::take_in_roles(&mut stored, &roles);
        history::remember_required_values(&mut stored, self.facts, &roles);
        let facts = GroupFacts {
            state: &stored,
            ..self.facts
        };

        let mut report = Report::new(&facts.group.name);
        report.asg = Some(facts.asg.name.clone());
        report.tags_used = facts.tags.slots_used();
        report.node_seen = facts.state.learned.is_some();

        let winners = precedence::winners(&roles, facts, node, &mut report);
        let mut keys = ledger::plan_keys(facts, &winners, &roles, &mut report);
        let safeguards = renames::hold_back_early_writes(&mut keys, facts, &roles, &winners);
        self.report_held_back(safeguards.held_back, enforcing, &mut report);
        let mut undeletable = recent.undeletable.clone();
        undeletable.extend(recent.contested.waiting_deletions(&keys));
        undeletable.extend(safeguards.keep_their_slots);
        slots::fit(&mut keys, facts, &undeletable, &mut report);

        let mut history = history::after_planning(facts, &roles, &winners, &keys);
        let barred = also_tag::barred_keys(facts, &roles, &winners, &keys);
        for (key, policy) in safeguards.protected.into_iter().chain(barred) {
            if roles.may_write(policy) {
                history::note_protector(key, policy, &mut history);
            }
        }
        let on_resources = also_tag::changes(
            facts,
            recent,
            &roles,
            &winners,
            &keys,
            &history,
            &mut report,
        );
        for key in &mut keys {
            recent.contested.slow_down(key, &mut report);
        }
        let on_asg = changes_in_order(&keys);
        for change in &on_asg {
            report.add_drift(change);
        }
        let resources_await_the_record = also_tag::awaits_a_record(&on_resources, &keys);

        let config_map = match recent.priority_in_doubt {
            Some(problem) => Err(problem),
            None => facts.snapshot.priorities.as_ref(),
        };
        let priority = priority::plan(facts, config_map, &roles, &mut report);

        let unowned = unowned_template_tags(facts.tags, &keys);
        node.advise(&roles.competing, &winners.claims, &unowned, &mut report);
        let search = ValueSearch {
            facts,
            policies: &roles.competing,
        };
        let resources = recent.resources.unwrap_or(&facts.asg.resources);
        for policy in &roles.competing {
            tags::report_compliance(policy, search, &winners.claims, resources, &mut report);
        }

        let state = StateSpec {
            ledger: ledger_to_store(keys),
            history,
            priority_owner: priority.owner,
            ..without_ledger(facts.state)
        };
        retained::report(self.selection.policies, &state, &mut report);
        report.wanted = wanted_tags(winners);
        AsgPlan {
            state,
            changes: Changes {
                on_asg,
                afterwards: Vec::new(),
                priority: priority.change,
                on_resources,
                afterwards_on_resources: Vec::new(),
                resources_await_the_record,
            },
            report,
            audited: Vec::new(),
        }
    }

    fn report_held_back(&self, all: Vec<HeldBack>, enforcing: Enforcing, report: &mut Report) {
        for held_back in all {
            report.add_drift(&held_back.change);
            // A preview shows the change itself instead, and a policy in Audit waits for nothing.
            let is_shown = self.plan_use == PlanUse::Preview && held_back.follows_this_plan;
            if enforcing == Enforcing::AsInTheCluster && !is_shown {
                report.add_finding(&held_back.change.policy, held_back.why);
            }
        }
    }

    fn mark_selecting_policies(&self, report: &mut Report) {
        if let Some(problem) = self.facts.group.launch_template_problem() {
            for policy in self.selection.uncertain() {
                report.add_finding(&policy.name, problem.clone());
            }
        }
        for policy in self.selection.in_any_mode() {
            report.part(&policy.name).matched = true;
        }
        for (name, part) in &mut report.parts {
            let stored = self.selection.policies.0.get(name);
            part.enforced = stored.is_some_and(StoredPolicy::enforces);
        }
    }
}

/// Deletions go first, because they make room for the rest.
fn changes_in_order(keys: &[KeyPlan]) -> Vec<Change> {
    let mut changes: Vec<_> = keys.iter().filter_map(KeyPlan::change).collect();
    changes.sort_by_key(|change| change.want.is_some());
    changes
}

/// The node-template tags that the ASG will have, and that no policy will keep true.
fn unowned_template_tags(live: &Tags, keys: &[KeyPlan]) -> Tags {
    let mut unowned = live.clone();
    unowned.retain(|key| TemplateTagKind::of(key).is_some());
    for key in keys {
        if key.entry.owner.dormant || TemplateTagKind::of(key.key).is_none() {
            continue;
        }
        if key.is_let_go() {
            unowned.set(key.key, key.target().cloned());
        } else {
            unowned.remove(key.key);
        }
    }
    unowned
}

fn ledger_to_store(keys: Vec<KeyPlan>) -> ledger::Ledger {
    keys.into_iter()
        .filter_map(|plan| Some((plan.key.to_owned(), plan.into_entry()?)))
        .collect()
}

fn wanted_tags(winners: Winners) -> BTreeMap<String, Wanted> {
    let mut wanted = BTreeMap::new();
    for (key, claim) in winners.claims {
        if let Want::Tag(tag) = claim.want {
            let tag = Wanted {
                tag,
                policy: claim.policy.name.clone(),
                source: claim.source,
            };
            wanted.insert(key, tag);
        }
    }
    wanted
}
