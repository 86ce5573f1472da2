//! Writes the priorities that a pass planned, all in one go.

use nodegroup_tagger_core::{
    inventory::{Observed, state},
    plan::priority::Line,
};

use super::turn::{Pass, Turn};
use crate::{
    commands::run::Process,
    kubernetes::{priorities::Priorities, states::ours},
};

pub async fn apply(process: &Process, pass: &Pass<'_>, turns: &mut [Turn<'_>]) {
    let Pass { snapshot, states, .. } = pass;
    let Priorities::Ours(content) = &snapshot.priorities else { return };
    let is_due = |turn: &&mut Turn| {
        turn.plan.rank.as_ref().is_some_and(|it| pass.still_stands(&it.policy)) && turn.rank_is_recorded()
    };
    let due: Vec<_> = turns.iter_mut().filter(is_due).collect();
    let mut ranking =
        snapshot.policies.active().filter(|policy| policy.enforces() && policy.expander_priority().is_some());
    let may_tidy = content.version.is_some() && ranking.any(|policy| pass.still_stands(&policy.name));
    if due.is_empty() && !may_tidy {
        return;
    }

    let mut ranks = content.ranks.clone();
    for turn in &due {
        let want = turn.plan.rank.as_ref().and_then(|change| change.want.as_ref()?.value.parse().ok());
        ranks.set(&turn.subject.asg.name, want);
    }
    // A line of no known ASG may be that of a group which could not be read.
    if !snapshot.fleet.groups.iter().any(|observed| matches!(observed, Observed::Unreadable { .. })) {
        states.with(|listing| {
            let with_state = ours(listing).filter(|(_, it)| !state::asg_is_gone(it, &snapshot.fleet));
            ranks.keep_only(with_state.map(|(_, it)| &*it.asg_name).chain(snapshot.fleet.asgs().map(|asg| &*asg.name)));
        });
    }
    if ranks.to_string() == content.text {
        return;
    }

    let result = content.replace(&process.client, &process.options.target.autoscaler_namespace, &ranks).await;
    match &result {
        Ok(()) if due.is_empty() => {
            tracing::info!("left only the lines of this cluster's ASGs in the priority ConfigMap")
        }
        Err(problem) if due.is_empty() => tracing::warn!(%problem, "lines of no ASG stay in the priority ConfigMap"),
        _ => {}
    }
    for turn in due {
        match &result {
            Ok(()) => {
                turn.subject.line = Line::Read(ranks.of(&turn.subject.asg.name));
                turn.made(Vec::from_iter(turn.plan.rank.clone()));
                turn.plan_again();
            }
            Err(problem) => turn.plan.report.held_up(&turn.plan.rank, problem),
        }
    }
}
