//! An ASG's line in the priority expander's ConfigMap. It is owned as a tag is, but has no previous value.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use super::{
    ledger, precedence,
    stance::{Stances, Tenure},
};
use crate::{
    api::{Owner, Source, Tag},
    report::{Change, Problem, Purpose, Reason, Report},
};

pub const CONFIG_MAP: &str = "cluster-autoscaler-priority-expander";
pub const KEY: &str = "priorities";
/// An existing ConfigMap is touched only while this annotation is `"true"`.
pub const MANAGED: &str = "nodegroup-tagger.dev/managed";

/// Without it, the autoscaler would not use an unranked group while a ranked one could take the pod.
const EVERY_GROUP: &str = ".*";

/// Priorities by regular expression, without the one for every group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranks(BTreeMap<String, i32>);

/// Matches this name alone, in Go's syntax.
fn pattern(asg: &str) -> String {
    let escaped = asg.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]));
    format!("^{}$", String::from_iter(escaped))
}

impl Ranks {
    /// Text that the autoscaler could not read either ranks nothing.
    pub fn parse(text: &str) -> Self {
        let levels: BTreeMap<i32, Vec<String>> = serde_saphyr::from_str(text).unwrap_or_default();
        let lines = levels.into_iter().flat_map(|(rank, patterns)| patterns.into_iter().map(move |it| (it, rank)));
        Self(lines.filter(|(pattern, _)| pattern != EVERY_GROUP).collect())
    }

    pub fn of(&self, asg: &str) -> Option<i32> {
        self.0.get(&pattern(asg)).copied()
    }

    pub fn set(&mut self, asg: &str, rank: Option<i32>) {
        match rank {
            Some(rank) => self.0.insert(pattern(asg), rank),
            None => self.0.remove(&pattern(asg)),
        };
    }

    /// Drops every line but those of these ASGs.
    pub fn keep_only<'a>(&mut self, asgs: impl Iterator<Item = &'a str>) {
        self.0 = asgs.filter_map(|asg| Some((pattern(asg), self.of(asg)?))).collect();
    }
}

impl fmt::Display for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut levels = BTreeMap::from([(0, vec![EVERY_GROUP])]);
        self.0.iter().for_each(|(pattern, rank)| levels.entry(*rank).or_default().push(pattern));
        for (rank, patterns) in levels.iter().rev() {
            writeln!(f, "{rank}:")?;
            // A JSON string is a YAML string.
            patterns.iter().try_for_each(|pattern| writeln!(f, "  - {}", serde_json::Value::from(*pattern)))?;
        }
        Ok(())
    }
}

/// What a pass knows of one ASG's line.
#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Read(Option<i32>),
    /// The ConfigMap, in this namespace, is someone else's.
    Foreign(String),
    Unreadable(Problem),
}

/// The owner to store, and the change to make once it is stored.
pub(crate) fn plan(
    owner: Option<Owner>,
    line: &Line,
    stances: &Stances,
    report: &mut Report,
) -> (Option<Owner>, Option<Change>) {
    let winner = winner(stances, report);
    let acting = winner.filter(|(policy, _)| stances.may_write(policy));
    let found = if let Line::Read(found) = line { *found } else { None };
    let tenure = owner.as_ref().map(|owner| stances.tenure(owner));
    let owner = owner.map(|owner| Owner { dormant: tenure == Some(Tenure::Dormant), ..owner });

    let (policy, want) = match (&owner, tenure, acting) {
        (Some(owner), Some(Tenure::Frozen(why)), _) => {
            if let Some((policy, _)) = acting.filter(|(_, rank)| found != Some(*rank)) {
                report.find(policy, ledger::frozen("the priority", owner, why));
            }
            return (Some(owner.clone()), None);
        }
        (_, _, Some((policy, rank))) => (policy.to_owned(), Some(rank)),
        (Some(owner), Some(Tenure::Open), None) if winner.is_none() => (owner.policy.clone(), None),
        _ => return (owner, None),
    };
    let tag = |rank: Option<i32>| rank.map(|rank| Tag { value: rank.to_string(), propagate: false });
    let change = (found != want).then(|| Change {
        resource: Some(CONFIG_MAP.to_owned()),
        key: KEY.to_owned(),
        policy: policy.clone(),
        source: Source::Declared,
        found: tag(found),
        want: tag(want),
        purpose: if want.is_some() { Purpose::Apply } else { Purpose::Release },
    });
    change.iter().for_each(|change| report.drift(change));
    match line {
        Line::Read(_) => (want.or(found).map(|_| Owner { policy, dormant: false }), change),
        Line::Foreign(namespace) => {
            want.inspect(|_| report.find(&policy, foreign(namespace)));
            (None, None)
        }
        Line::Unreadable(problem) => {
            report.find(&policy, problem.clone());
            (owner, None)
        }
    }
}

fn winner<'a>(stances: &Stances<'a>, report: &mut Report) -> Option<(&'a str, i32)> {
    let wishes = || stances.competing().filter_map(|policy| Some((policy, policy.expander_priority()?)));
    let (winner, rank) = wishes().min_by_key(|(policy, _)| Reverse(policy.spec.precedence))?;
    for (loser, _) in wishes().filter(|(_, wish)| *wish != rank) {
        report.find(&loser.name, precedence::lost("expanderPriority", loser, winner));
    }
    Some((&winner.name, rank))
}

fn foreign(namespace: &str) -> Problem {
    let message = format!(
        "the priority is not written: someone else's ConfigMap {namespace}/{CONFIG_MAP} is there. To have its key \
         {KEY:?} replaced whole, run: kubectl -n {namespace} annotate --overwrite configmap {CONFIG_MAP} {MANAGED}=true"
    );
    Problem::new(Reason::ForeignConfigMap, message)
}
