//! An ASG's line in the priority expander's ConfigMap. It is owned as a tag is, but has no previous value.

use std::cmp::Reverse;

use super::{
    ledger, precedence,
    stance::{Stances, Tenure},
};
use crate::{
    api::{Owner, Source, Tag},
    inventory::{GroupFacts, MANAGED_ANNOTATION, PRIORITY_CONFIG_MAP, PRIORITY_KEY, Priorities},
    report::{Change, Problem, Purpose, Reason, Report},
};

/// A line of no ASG that the cluster has, and the change that removes it.
#[derive(Clone, Debug)]
pub struct StrayLine {
    pub pattern: String,
    /// The node group and the ASG that it was for, if a state still tells.
    pub was_for: Option<(String, String)>,
    pub change: Change,
}

pub(super) fn change(policy: &str, found: Option<i32>, want: Option<i32>) -> Change {
    let tag = |priority: Option<i32>| {
        priority.map(|it| Tag {
            value: it.to_string(),
            propagate: false,
        })
    };
    Change {
        resource: Some(PRIORITY_CONFIG_MAP.to_owned()),
        key: PRIORITY_KEY.to_owned(),
        policy: policy.to_owned(),
        source: Source::Declared,
        found: tag(found),
        want: tag(want),
        purpose: if want.is_some() {
            Purpose::Apply
        } else {
            Purpose::Release
        },
    }
}

/// The owner to store, and the change to make once it is stored.
pub(super) fn plan(
    facts: GroupFacts,
    priorities: Result<&Priorities, &Problem>,
    stances: &Stances,
    report: &mut Report,
) -> (Option<Owner>, Option<Change>) {
    let (owner, winner) = (facts.state.priority_owner.clone(), winner(stances, report));
    let acting = winner.filter(|(policy, _)| stances.may_write(policy));
    let found = priorities.ok().and_then(|it| it.lines.of(&facts.asg.name));
    let tenure = owner.as_ref().map(|owner| stances.tenure(owner));
    let owner = owner.map(|owner| Owner {
        dormant: tenure == Some(Tenure::Dormant),
        ..owner
    });

    let (policy, want) = match (&owner, tenure, acting) {
        (Some(owner), Some(Tenure::Frozen(why)), _) => {
            if let Some((policy, _)) = acting.filter(|(_, level)| found != Some(*level)) {
                report.add_finding(policy, ledger::frozen("the priority", owner, why));
            }
            return (Some(owner.clone()), None);
        }
        (_, _, Some((policy, level))) => (policy.to_owned(), Some(level)),
        (Some(owner), Some(Tenure::Open), None) if winner.is_none() => (owner.policy.clone(), None),
        _ => return (owner, None),
    };
    let change = (found != want).then(|| change(&policy, found, want));
    for change in &change {
        report.add_drift(change);
    }
    match priorities.map(|it| &it.foreign_in) {
        Ok(None) => (
            want.or(found).map(|_| Owner {
                policy,
                dormant: false,
            }),
            change,
        ),
        Ok(Some(namespace)) => {
            want.inspect(|_| report.add_finding(&policy, foreign(namespace)));
            (None, None)
        }
        Err(problem) => {
            report.add_finding(&policy, problem.clone());
            (owner, None)
        }
    }
}

fn winner<'a>(stances: &Stances<'a>, report: &mut Report) -> Option<(&'a str, i32)> {
    let wishes = || {
        stances
            .competing()
            .filter_map(|policy| Some((policy, policy.expander_priority()?)))
    };
    let (winner, level) = wishes().min_by_key(|(policy, _)| Reverse(policy.spec.precedence))?;
    for (loser, _) in wishes().filter(|(_, wish)| *wish != level) {
        report.add_finding(
            &loser.name,
            precedence::lost("expanderPriority", loser, winner),
        );
    }
    Some((&winner.name, level))
}

fn foreign(namespace: &str) -> Problem {
    let (name, key, annotation) = (PRIORITY_CONFIG_MAP, PRIORITY_KEY, MANAGED_ANNOTATION);
    let message = format!(
        "the priority is not written: someone else's ConfigMap {namespace}/{name} is there. To have its key \
         {key:?} replaced whole, run: kubectl -n {namespace} annotate --overwrite configmap {name} {annotation}=true"
    );
    Problem::new(Reason::ForeignConfigMap, message)
}
