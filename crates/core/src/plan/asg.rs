//! The plan for one ASG. Enforce, Audit and every command come through here.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    also_tag::{self, ResourceChanges},
    foreign,
    ledger::{self, Goal, Step},
    precedence, priority, retained, slots,
    stance::{Run, Stances},
};
use crate::{
    api::{GroupKind, Source, StateSpec, Wanted, Written, limits},
    autoscaler,
    inventory::{
        Asg, Group, GroupFacts, Resources, Snapshot, States, Tags,
        keys::{self, Facet},
    },
    policy::{Claim, Policies, StoredPolicy, Want},
    report::{Change, Problem, Purpose, Reason, Report},
};

/// This many repairs of one key within an hour mean that another tool is fighting over it.
pub const CONTESTED_AFTER: usize = 5;

/// What the controller did lately, which a snapshot cannot show. A command has none of it.
#[derive(Clone, Debug, Default)]
pub struct RecentWrites<'a> {
    /// Writes that AWS acknowledged since the ledger was last stored.
    pub arrived: Cow<'a, BTreeMap<String, Written>>,
    /// The snapshot may predate them.
    pub unsettled: bool,
    /// Keys that another tool fights over, each with whether its next repair is due.
    pub contested: BTreeMap<String, bool>,
    /// Keys that AWS refuses to delete.
    pub undeletable: BTreeSet<&'a str>,
    /// In place of the snapshot's, while that may predate a write to them.
    pub resources: Option<&'a Resources>,
    /// Why the ASG's line in the priority ConfigMap may not be as the snapshot has it.
    pub priority_in_doubt: Option<&'a Problem>,
}

#[derive(Clone, Debug, Default)]
pub struct Changes {
    /// Deletions first: they make room for the rest.
    pub on_asg: Vec<Change>,
    /// Removals that a later pass makes, once it has read the result of `on_asg`.
    pub afterwards: Vec<Change>,
    /// To the ASG's line in the priority ConfigMap.
    pub priority: Option<Change>,
    pub on_resources: Vec<ResourceChanges>,
}

impl Changes {
    pub fn all(&self) -> impl Iterator<Item = Change> {
        let own = self.on_asg.iter().chain(&self.priority).cloned();
        own.chain(self.on_resources.iter().flat_map(ResourceChanges::each))
    }
}

#[derive(Clone, Debug)]
pub struct AsgPlan {
    /// To be stored before any change is written.
    pub state: StateSpec,
    pub changes: Changes,
    pub report: Report,
    /// The policies that may not write yet, and what would change if all could.
    rehearsal: (BTreeSet<String>, Changes),
}

impl AsgPlan {
    /// What the policies in Audit would change.
    pub fn audited(&self) -> impl Iterator<Item = Change> {
        let (held_back, changes) = &self.rehearsal;
        changes
            .all()
            .chain(changes.afterwards.clone())
            .filter(|change| held_back.contains(&change.policy))
    }

    pub fn needs_state(&self) -> bool {
        let StateSpec {
            ledger,
            priority_owner,
            learned,
            ..
        } = &self.state;
        let holds_something = !ledger.is_empty() || priority_owner.is_some() || learned.is_some();
        holds_something || self.report.parts.values().any(|part| part.matched)
    }
}

/// Takes what was read into the ASG's state, and hands over all that is then known of its group.
pub(super) fn with_facts<T>(
    (policies, snapshot, states): (&Policies, &Snapshot, &States),
    similar_groups: &autoscaler::SimilarGroups,
    group: &Group,
    asg: &Asg,
    recent: &RecentWrites,
    then: impl FnOnce(GroupFacts) -> T,
) -> T {
    let mut tags = Cow::Borrowed(&asg.tags);
    if recent.unsettled {
        for (key, written) in recent.arrived.iter() {
            tags.to_mut().set(key, written.tag.clone());
        }
    }
    let mut state = states
        .get(&asg.id())
        .and_then(|it| it.usable())
        .cloned()
        .unwrap_or_else(|| StateSpec {
            cluster_arn: snapshot.cluster.arn.clone(),
            asg_name: asg.name.clone(),
            asg_arn: asg.arn.clone(),
            ..StateSpec::default()
        });
    ledger::observe(&mut state.ledger, &tags, &recent.arrived, group);

    let (mut group, foreign_tags) = (
        Cow::Borrowed(group),
        ledger::without_ours(&state.ledger, &tags),
    );
    if group.kind == GroupKind::SelfManaged {
        group.to_mut().take_from_asg(&asg.name, &foreign_tags);
    }
    state.node_group.clone_from(&group.name);
    let nodes = match (snapshot.nodes.value(), asg.instance_ids.value()) {
        (Some(nodes), Some(ids)) => Some(nodes.on(ids)),
        _ => None,
    };
    let facts = GroupFacts {
        snapshot,
        group: &group,
        asg,
        tags: &tags,
        foreign_tags: &foreign_tags,
        nodes: nodes.as_deref(),
        state: &state,
    };
    let templates = policies
        .with_node_template_for(&group)
        .map(|(_, template)| template)
        .collect::<Vec<_>>();
    let remembered =
        (!templates.is_empty()).then(|| autoscaler::remember(&templates, similar_groups, facts));
    then(GroupFacts {
        state: remembered.as_ref().unwrap_or(&state),
        ..facts
    })
}

pub(super) fn plan_asg(policies: &Policies, facts: GroupFacts, recent: &RecentWrites) -> AsgPlan {
    let mut plan = run(policies, facts, recent, Run::Real);
    let is_held_back = |it: &StoredPolicy| {
        it.awaits_finalizer() || it.active().is_some_and(|policy| !policy.enforces())
    };
    let held_back = policies
        .0
        .iter()
        .filter(|(_, it)| is_held_back(it))
        .map(|(name, _)| name.clone())
        .collect::<BTreeSet<_>>();
    if !held_back.is_empty() {
        let mut rehearsal = run(policies, facts, recent, Run::Rehearsal);
        plan.report.parts.extend(
            held_back
                .iter()
                .filter_map(|name| rehearsal.report.parts.remove_entry(name)),
        );
        plan.rehearsal = (held_back, rehearsal.changes);
    }
    plan.report.asg = Some(facts.asg.name.clone());
    mark_matches(&mut plan.report, policies, facts.group);
    plan
}

fn run(policies: &Policies, facts: GroupFacts, recent: &RecentWrites, run: Run) -> AsgPlan {
    let GroupFacts {
        snapshot,
        group,
        asg,
        tags,
        state,
        ..
    } = facts;
    let mut report = Report::new(&group.name);
    let stances = Stances::new(policies, group, run);

    let winners = precedence::winners(&stances, facts, &mut report);
    let mut steps = ledger::steps(&state.ledger, tags, &winners, &stances, group, &mut report);
    for step in &mut steps {
        step.is_stuck = recent.undeletable.contains(step.key.as_str());
    }
    slots::fit(&mut steps, tags, group, &mut report);
    let resources = recent.resources.unwrap_or(&asg.resources);
    let on_resources = also_tag::changes(facts, resources, &stances, &winners, &steps, &mut report);
    for step in &mut steps {
        slow_down_if_contested(step, recent, &mut report);
    }

    let mut on_asg: Vec<_> = steps.iter().filter_map(Step::change).collect();
    report.tags_used = tags.keys().filter(|key| keys::uses_a_slot(key)).count();
    // If there is room, a renamed key comes back before its successor goes.
    let comes_back = |change: &Change| change.source == Source::Removed && change.want.is_some();
    let has_room =
        report.tags_used + on_asg.iter().filter(|it| comes_back(it)).count() <= limits::TAGS;
    on_asg.sort_by_key(|change| (!(has_room && comes_back(change)), change.want.is_some()));
    let afterwards = foreign::later_removals(
        &on_asg,
        &winners.claims,
        winners.incomplete,
        &stances,
        facts,
    );
    for change in &on_asg {
        report.add_drift(change);
    }
    let priorities = recent
        .priority_in_doubt
        .map_or(snapshot.priorities.as_ref(), Err);
    let (priority_owner, priority) = priority::plan(facts, priorities, &stances, &mut report);
    autoscaler::NodeModel::new(facts).advise(
        &stances.competing().collect::<Vec<_>>(),
        &winners.claims,
        &unowned(tags, &steps),
        &mut report,
    );

    for policy in stances.competing() {
        crate::tags::report_compliance(policy, facts, &winners.claims, &mut report);
    }

    report.node_seen = state.learned.is_some();
    for (
        key,
        Claim {
            policy,
            source,
            want,
            ..
        },
    ) in winners.claims
    {
        if let Want::Tag(tag) = want {
            report.wanted.insert(
                key,
                Wanted {
                    tag,
                    policy: policy.name.clone(),
                    source,
                },
            );
        }
    }

    let state = StateSpec {
        ledger: steps.into_iter().filter_map(Step::record).collect(),
        priority_owner,
        ..state.clone()
    };
    retained::report(policies, &state, &mut report);
    AsgPlan {
        state,
        changes: Changes {
            on_asg,
            afterwards,
            priority,
            on_resources,
        },
        report,
        rehearsal: Default::default(),
    }
}

/// The node-template tags that will be there and that no policy will keep true.
fn unowned(tags: &Tags, steps: &[Step]) -> Tags {
    let mut unowned = tags
        .iter()
        .filter(|(key, _)| Facet::of(key).is_some())
        .map(|(key, tag)| (key.clone(), tag.clone()))
        .collect::<Tags>();
    for step in steps.iter().filter(|step| !step.entry.owner.dormant) {
        let put_back = if let Goal::Release(tag) = &step.goal {
            tag.clone()
        } else {
            None
        };
        unowned.set(&step.key, put_back);
    }
    unowned
}

fn mark_matches(report: &mut Report, policies: &Policies, group: &Group) {
    for policy in policies.active() {
        let matches = policy.selector.matches(group);
        if let (None, Some(problem)) = (matches, group.launch_template_problem()) {
            report.add_finding(&policy.name, problem.clone());
        }
        if matches != Some(false) {
            report.part(&policy.name).matched = true;
        }
    }
    for (name, part) in &mut report.parts {
        part.enforced = policies.0.get(name).is_some_and(StoredPolicy::enforces);
    }
}

/// `what` is repaired again and again. `calls` are those by which another tool could be changing it.
pub(crate) fn contested(what: &str, calls: &str) -> Problem {
    let message = format!(
        "{what} was repaired {CONTESTED_AFTER} times in an hour, so it is now repaired once per resync interval. \
         Find the other writer in CloudTrail ({calls}) and make it ignore the key."
    );
    Problem::new(Reason::Contested, message)
}

fn slow_down_if_contested(step: &mut Step, recent: &RecentWrites, report: &mut Report) {
    let (Some(due), Goal::Own(_)) = (recent.contested.get(&step.key), &step.goal) else {
        return;
    };
    let problem = contested(
        &format!("tag {:?}", step.key),
        "CreateOrUpdateTags, DeleteTags",
    );
    report.add_finding(&step.entry.owner.policy, problem);
    if let Some(repair) = step
        .change()
        .filter(|change| change.purpose == Purpose::Repair && !due)
    {
        report.add_drift(&repair);
        step.goal = Goal::Leave;
    }
}
