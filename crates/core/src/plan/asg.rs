//! The plan for one ASG. Enforce, Audit and every command come through here.

use std::collections::BTreeMap;

use super::{
    also_tag::{self, ResourceChanges},
    key_plan::{Goal, KeyPlan},
    ledger, precedence,
    priority::{self, PriorityChange},
    recent_writes::RecentWrites,
    removals, retained,
    roles::{Enforcing, Roles, Selection},
    slots,
    winners::Winners,
};
use crate::{
    api::{Source, StateSpec, Wanted, limits},
    autoscaler::NodeModel,
    inventory::{GroupFacts, Tags, keys::TemplateTagKind, without_ledger},
    policy::{StoredPolicy, Want},
    report::{Change, Report},
    tags,
};

#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// In the order in which they are to be made.
    pub on_asg: Vec<Change>,
    /// The removals that a later pass makes, once it has read the result of `on_asg`. Only a
    /// preview has these.
    pub afterwards: Vec<Change>,
    pub priority: Option<PriorityChange>,
    pub on_resources: Vec<ResourceChanges>,
}

impl Changes {
    /// All but `afterwards`.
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

    /// An ASG has a state while a policy selects it, or there is something to remember.
    pub fn needs_state(&self) -> bool {
        !self.state.ledger.is_empty()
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
            if let Some(part) = if_enforced.report.parts.remove(policy) {
                plan.report.parts.insert(policy.to_owned(), part);
            }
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

    fn plan_with(&self, enforcing: Enforcing) -> AsgPlan {
        let Self {
            facts,
            node,
            recent,
            ..
        } = *self;
        let roles = Roles::new(self.selection, enforcing);
        let mut report = Report::new(&facts.group.name);
        report.asg = Some(facts.asg.name.clone());
        report.tags_used = facts.tags.slots_used();
        report.node_seen = facts.state.learned.is_some();

        let winners = precedence::winners(&roles, facts, node, &mut report);
        let mut keys = ledger::plan_keys(facts, &winners, &roles, &mut report);
        let mut undeletable = recent.undeletable.clone();
        undeletable.extend(recent.contested.waiting_deletions(&keys));
        slots::fit(&mut keys, facts, &undeletable, &mut report);
        let on_resources = also_tag::changes(facts, recent, &roles, &winners, &keys, &mut report);
        for key in &mut keys {
            recent.contested.slow_down(key, &mut report);
        }

        let on_asg = changes_in_order(&keys, report.tags_used);
        for change in &on_asg {
            report.add_drift(change);
        }
        let afterwards = match self.plan_use {
            PlanUse::Preview => removals::after(&on_asg, &winners, &roles, facts),
            PlanUse::Writing => Vec::new(),
        };

        let config_map = match recent.priority_in_doubt {
            Some(problem) => Err(problem),
            None => facts.snapshot.priorities.as_ref(),
        };
        let priority = priority::plan(facts, config_map, &roles, &mut report);

        let unowned = unowned_template_tags(facts.tags, &keys);
        node.advise(&roles.competing, &winners.claims, &unowned, &mut report);
        for policy in &roles.competing {
            tags::report_compliance(policy, facts, &winners.claims, &mut report);
        }

        let state = StateSpec {
            ledger: ledger_to_store(keys),
            priority_owner: priority.owner,
            ..without_ledger(facts.state)
        };
        retained::report(self.selection.policies, &state, &mut report);
        report.wanted = wanted_tags(winners);
        AsgPlan {
            state,
            changes: Changes {
                on_asg,
                afterwards,
                priority: priority.change,
                on_resources,
            },
            report,
            audited: Vec::new(),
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

/// Deletions go first, because they make room for the rest. The exception is the undoing of a
/// rename: if there is room, the old key comes back before its successor is deleted.
fn changes_in_order(keys: &[KeyPlan], slots_used: usize) -> Vec<Change> {
    let mut changes: Vec<_> = keys.iter().filter_map(KeyPlan::change).collect();
    let comes_back = |change: &Change| change.source == Source::Removed && change.want.is_some();
    let coming_back = changes.iter().filter(|change| comes_back(change)).count();
    let has_room = slots_used + coming_back <= limits::TAGS;
    changes.sort_by_key(|change| match change.want {
        Some(_) if has_room && comes_back(change) => 0,
        None => 1,
        Some(_) => 2,
    });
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
        match &key.goal {
            Goal::Release(put_back) => unowned.set(key.key, put_back.clone()),
            Goal::Own(_) | Goal::Leave => unowned.remove(key.key),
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
