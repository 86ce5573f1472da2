//! An ASG's line in the priority expander's ConfigMap. A policy owns the line as it owns a tag, but
//! there is no previous value to put back.

use std::cmp::Reverse;

use super::{
    precedence,
    roles::{Ownership, Roles},
};
use crate::{
    api::{Owner, Source, Tag},
    inventory::{GroupFacts, MANAGED_ANNOTATION, PRIORITY_CONFIG_MAP, PRIORITY_KEY, Priorities},
    policy::Policy,
    report::{Change, Problem, Purpose, Reason, Report, ShellCommand},
};

/// A change to one line. `None` is no line.
#[derive(Clone, Debug)]
pub struct PriorityChange {
    pub policy: String,
    pub found: Option<i32>,
    pub want: Option<i32>,
}

impl PriorityChange {
    /// Users see it in the same form as the change of a tag.
    pub fn as_change(&self) -> Change {
        let as_tag = |priority: i32| Tag {
            value: priority.to_string(),
            propagate: false,
        };
        Change {
            resource: Some(PRIORITY_CONFIG_MAP.to_owned()),
            key: PRIORITY_KEY.to_owned(),
            policy: self.policy.clone(),
            source: Source::Declared,
            found: self.found.map(as_tag),
            want: self.want.map(as_tag),
            purpose: match self.want {
                Some(_) => Purpose::Apply,
                None => Purpose::Release,
            },
        }
    }
}

/// A line that is for no ASG of the cluster, and the change that removes it.
#[derive(Clone, Debug)]
pub struct StrayLine {
    pub pattern: String,
    /// The names of the node group and the ASG that it was for, if a state still tells.
    pub was_for: Option<(String, String)>,
    pub change: Change,
}

pub(super) struct PriorityPlan {
    /// The owner to store in the ASG's state.
    pub owner: Option<Owner>,
    /// The change to make once that owner is stored.
    pub change: Option<PriorityChange>,
}

impl PriorityPlan {
    fn no_change(owner: Option<Owner>) -> Self {
        Self {
            owner,
            change: None,
        }
    }
}

pub(super) fn plan(
    facts: GroupFacts,
    config_map: Result<&Priorities, &Problem>,
    roles: &Roles,
    report: &mut Report,
) -> PriorityPlan {
    let winner = winner(roles, report);
    let mut owner = facts.state.priority_owner.clone();
    if winner.is_none() && owner.is_none() {
        return PriorityPlan::no_change(None);
    }
    let acting = winner.filter(|policy| roles.may_write(&policy.name));
    let found = config_map.ok().and_then(|it| it.lines.of(&facts.asg.name));

    if let Some(current) = &mut owner {
        let ownership = roles.ownership(current);
        current.dormant = ownership == Ownership::Retained;
        if let Ownership::Frozen(why) = ownership {
            if let Some(policy) = acting
                && policy.expander_priority() != found
            {
                report.add_finding(&policy.name, why.finding("the priority", &current.policy));
            }
            return PriorityPlan::no_change(owner);
        }
    }

    let (policy, want) = match (acting, &owner) {
        (Some(policy), _) => (policy.name.clone(), policy.expander_priority()),
        (None, Some(owner)) if !owner.dormant && winner.is_none() => (owner.policy.clone(), None),
        (None, _) => return PriorityPlan::no_change(owner),
    };
    let mut change = None;
    if found != want {
        let needed = change.insert(PriorityChange {
            policy: policy.clone(),
            found,
            want,
        });
        report.add_drift(&needed.as_change());
    }

    let config_map = match config_map {
        Ok(config_map) => config_map,
        Err(problem) => {
            report.add_finding(&policy, problem.clone());
            return PriorityPlan::no_change(owner);
        }
    };
    if let Some(namespace) = &config_map.foreign_in {
        if want.is_some() {
            report.add_finding(&policy, foreign_config_map(namespace));
        }
        return PriorityPlan::no_change(None);
    }
    if want.is_none() && found.is_none() {
        return PriorityPlan::no_change(None);
    }
    let owner = Owner {
        policy,
        dormant: false,
    };
    PriorityPlan {
        owner: Some(owner),
        change,
    }
}

/// The policy whose `expanderPriority` counts. Those that wanted another are told so.
fn winner<'a>(roles: &Roles<'a>, report: &mut Report) -> Option<&'a Policy> {
    let mut ranking = roles.competing.clone();
    ranking.retain(|policy| policy.expander_priority().is_some());
    let winner = *ranking
        .iter()
        .min_by_key(|policy| Reverse(policy.spec.precedence))?;
    for policy in ranking {
        if policy.expander_priority() != winner.expander_priority() {
            let finding = precedence::lost_to("expanderPriority", policy, winner);
            report.add_finding(&policy.name, finding);
        }
    }
    Some(winner)
}

fn foreign_config_map(namespace: &str) -> Problem {
    let message = format!(
        "the priority is not written: the ConfigMap {namespace}/{PRIORITY_CONFIG_MAP} was made \
         by someone else. To let the controller replace all that is under its key \
         {PRIORITY_KEY:?}, run"
    );
    let command = ShellCommand::new([
        "kubectl",
        "-n",
        namespace,
        "annotate",
        "--overwrite",
        "configmap",
        PRIORITY_CONFIG_MAP,
        &format!("{MANAGED_ANNOTATION}=true"),
    ]);
    Problem::new(Reason::ForeignConfigMap, message).with_command(command)
}
