//! All that a plan is made from. The controller and the `plan` command both plan through here.

use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use nodegroup_tagger_core::{
    api::GroupKind,
    inventory::{Asg, Fleet, Group, Node, Observed, Resources, Tags, state},
    plan::{Input, Plan, plan, priority::Line},
    policy::Policies,
    report::{Problem, Report},
    sync::Recent,
};

use crate::kubernetes::{
    priorities::Priorities,
    states::{Listed, Listing, ours},
};

pub struct Snapshot<'a> {
    pub policies: &'a Policies,
    pub fleet: Fleet,
    pub priorities: Priorities,
    nodes_by_group: HashMap<&'a str, Vec<&'a Node>>,
    nodes_by_instance: HashMap<&'a str, &'a Node>,
    now: Timestamp,
}

/// An ASG that was read, and whose state is usable or absent.
pub struct Subject<'a> {
    pub group: &'a Group,
    pub asg: &'a Asg,
    pub state_name: String,
    nodes: Vec<&'a Node>,
    /// These two follow the writes of a pass.
    pub line: Line,
    pub resources: Cow<'a, Resources>,
}

pub fn asgs_with_state(states: &Listing) -> Vec<String> {
    ours(states).map(|(_, state)| state.asg_name.clone()).collect()
}

impl<'a> Snapshot<'a> {
    pub fn new(policies: &'a Policies, fleet: Fleet, nodes: &'a [Arc<Node>], priorities: Priorities) -> Self {
        let (mut nodes_by_group, mut nodes_by_instance) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for node in nodes.iter().map(Arc::as_ref) {
            node.node_group().inspect(|group| nodes_by_group.entry(*group).or_default().push(node));
            nodes_by_instance.extend(node.instance_id.as_deref().map(|id| (id, node)));
        }
        Self { policies, fleet, priorities, nodes_by_group, nodes_by_instance, now: Timestamp::now() }
    }

    fn subject<'s>(&'s self, group: &'s Group, asg: &'s Asg, state_name: String) -> Subject<'s> {
        let nodes = match group.kind {
            GroupKind::Managed => self.nodes_by_group.get(group.name.as_str()).cloned().unwrap_or_default(),
            GroupKind::SelfManaged => {
                asg.instance_ids.iter().filter_map(|id| self.nodes_by_instance.get(id.as_str()).copied()).collect()
            }
        };
        Subject {
            group,
            asg,
            state_name,
            nodes,
            line: self.priorities.line(&asg.name),
            resources: Cow::Borrowed(&asg.resources),
        }
    }

    /// The ASGs that can be planned, and a report on each group that cannot.
    pub fn sort(&self, states: &Listing) -> (Vec<Subject<'_>>, Vec<Report>) {
        let (mut subjects, mut reports) = (Vec::new(), Vec::new());
        for observed in &self.fleet.groups {
            match observed {
                Observed::NoAsgYet(group) => reports.push(Report::pending(self.policies, group)),
                Observed::Unreadable { name, last_known, problem } => {
                    let of_group = |listed: &&Listed| matches!(listed, Listed::Ours(o) if o.spec.node_group == *name);
                    let owners = states.values().filter(of_group).flat_map(Listed::owners).collect();
                    reports.push(self.unplanned(name, last_known.as_deref(), owners, problem));
                }
                Observed::Read { group, asg } => {
                    let state_name = state::name(&group.name, &asg.arn);
                    match states.get(&state_name) {
                        Some(listed @ Listed::Unusable { problem, .. }) => {
                            reports.push(self.unplanned(&group.name, Some(group), listed.owners(), problem));
                        }
                        _ => subjects.push(self.subject(group, asg, state_name)),
                    }
                }
            }
        }
        (subjects, reports)
    }

    /// A policy that is releasing its tags matches nothing, and still needs to hear what holds it up.
    fn unplanned(&self, name: &str, group: Option<&Group>, owners: BTreeSet<&str>, problem: &Problem) -> Report {
        let mut report = Report::unplanned(self.policies, name, group, problem);
        let releasing = |owner: &&str| self.policies.0.get(*owner).is_some_and(|stored| stored.is_releasing());
        owners.into_iter().filter(releasing).for_each(|owner| report.find(owner, problem.clone()));
        report
    }

    pub fn plan(&self, subject: &Subject, tags: &Tags, states: &Listing, recent: &Recent) -> Plan {
        let Subject { group, asg, state_name, nodes, line, resources } = subject;
        let (cluster, stored) = (&self.fleet.cluster, states.get(state_name).and_then(Listed::spec));
        let Self { policies, now, .. } = *self;
        plan(Input { cluster, policies, group, asg, tags, resources, line, nodes, now, stored, recent })
    }

    /// The policies with something left to release on an ASG that the controller may write to.
    pub fn owners(&self, states: &Listing) -> BTreeSet<String> {
        let in_use = |name: &String| {
            let uses = |o: &Observed| matches!(o, Observed::Read { group, asg } if state::name(&group.name, &asg.arn) == *name);
            self.fleet.groups.iter().any(|observed| uses(observed) || matches!(observed, Observed::Unreadable { .. }))
        };
        let within_reach = state::within_reach(&self.fleet);
        let reachable = states.iter().filter(|(name, listed)| match listed {
            Listed::Ours(object) => within_reach(&object.spec),
            Listed::Unusable { owners, .. } => !owners.is_empty() && in_use(name),
        });
        reachable.flat_map(|(_, listed)| listed.owners()).map(str::to_owned).collect()
    }
}
