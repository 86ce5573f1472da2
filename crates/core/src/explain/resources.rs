//! Causes that lie in a node's size.

use super::{
    cause::{AtFault, Cause, CauseReason},
    group::GroupModel,
    imagined::Origin,
    needs::Needs,
    requests::{self, Amounts},
};
use crate::{
    autoscaler::{is_of_the_size, share_of_extra_pod},
    inventory::{Amount, keys::Facet},
    report::plain_or_quoted,
};

/// What other pods take of one group's node before any of the user's is put on it.
pub(super) struct Taken {
    imagined: Amounts,
    real: Amounts,
}

impl Taken {
    pub fn new(GroupModel { imagined, real, .. }: &GroupModel, daemon_sets: &[Needs]) -> Self {
        let mut taken = Self {
            imagined: Amounts::new(),
            real: Amounts::new(),
        };
        if imagined.copy_of.is_none() {
            taken
                .imagined
                .extend(["cpu", "pods"].map(|name| (name.to_owned(), share_of_extra_pod(name))));
        }
        for daemon_set in daemon_sets {
            if daemon_set.runs_on(
                &imagined.labels,
                imagined.taints.iter().map(|(taint, _)| taint),
            ) {
                requests::add(&mut taken.imagined, &daemon_set.requests);
            }
            if daemon_set.runs_on(&real.labels, real.taints.iter()) {
                requests::add(&mut taken.real, &daemon_set.requests);
            }
        }
        taken
    }
}

fn amount(amounts: &Amounts, name: &str) -> Amount {
    amounts.get(name).copied().unwrap_or_default()
}

impl GroupModel<'_> {
    pub(super) fn resource_cause(
        &self,
        name: &str,
        wanted: Amount,
        taken: &Taken,
    ) -> Option<Cause> {
        let node = &self.imagined;
        if let Some(problem) = node.problem_with(Facet::Resource, name) {
            return Some(Cause::unreadable("the instance type", problem));
        }
        let (imagined, by_others, origin) = (
            amount(&node.amounts, name),
            amount(&taken.imagined, name),
            node.origin(Facet::Resource, name),
        );
        if wanted <= imagined.minus(by_others) {
            return None;
        }
        let others = if by_others.is_zero() || imagined.is_zero() {
            String::new()
        } else {
            format!(" Other pods of every node take {}.", by_others.show(name))
        };
        let (needs, whence) = (
            format!("{}: {}", plain_or_quoted(name), wanted.show(name)),
            node.whence(Facet::Resource, name, origin),
        );
        let is_tag = matches!(origin, Origin::AsgTag | Origin::NodeGroupTag);
        let as_tag = |amount: Amount| amount.plus(share_of_extra_pod(name)).show(name);
        let too_small = |more: String| {
            (
                AtFault::Pod,
                more,
                "Ask for less, or use a node group that has more.".to_owned(),
            )
        };
        let (at_fault, more, remedy) = match self.real.amount(name) {
            _ if node.copy_of.is_some() => too_small("It does not fit this group.".to_owned()),
            Some((real, known)) if wanted <= real.minus(amount(&taken.real, name)) => {
                let is = if is_tag {
                    "That tag is false"
                } else {
                    "A tag is missing"
                };
                (
                    AtFault::Autoscaler,
                    format!("{is}: {known}."),
                    self.correction(Facet::Resource, name, origin, Some(&as_tag(real))),
                )
            }
            Some((_, known)) if !self.real.may_have_more(name) => {
                too_small(format!("It does not fit this group: {known}."))
            }
            None if !is_tag && is_of_the_size(name) => {
                too_small("It does not fit this group.".to_owned())
            }
            _ => {
                let remedy = match origin {
                    Origin::NodeGroupTag => self.correction(Facet::Resource, name, origin, None),
                    _ => self.declaration(
                        "If they will",
                        Facet::Resource,
                        name,
                        &wanted.plus(by_others).show(name),
                    ),
                };
                (
                    AtFault::NotKnown,
                    "Whether its nodes have that much is not known until one has run.".to_owned(),
                    remedy,
                )
            }
        };
        let message = format!(
            "It needs {needs}. The autoscaler imagines {}{whence}.{others} {more}",
            imagined.show(name)
        );
        Some(Cause::new(
            CauseReason::Resource,
            name,
            at_fault,
            &format!("there is no room for {needs}"),
            &message,
            &remedy,
        ))
    }

    pub(super) fn resource_in_vain(
        &self,
        name: &str,
        wanted: Amount,
        taken: &Taken,
    ) -> Option<Cause> {
        let (real, known) = self
            .real
            .amount(name)
            .filter(|_| !self.real.may_have_more(name))?;
        let by_others = amount(&taken.real, name);
        if wanted <= real.minus(by_others) {
            return None;
        }
        let needs = format!("{}: {}", plain_or_quoted(name), wanted.show(name));
        let others = if by_others.is_zero() {
            String::new()
        } else {
            format!(", of which other pods take {}", by_others.show(name))
        };
        let message =
            format!("It needs {needs}, which the autoscaler imagines, but {known}{others}.");
        let truth = (!real.is_zero()).then(|| real.plus(share_of_extra_pod(name)).show(name));
        let correction = self.correction(
            Facet::Resource,
            name,
            self.imagined.origin(Facet::Resource, name),
            truth.as_deref(),
        );
        let remedy = format!("Ask for less, or use a node group that has more. {correction}");
        Some(Cause::new(
            CauseReason::InVain,
            name,
            AtFault::Autoscaler,
            &format!("real nodes have no room for {needs}"),
            &message,
            &remedy,
        ))
    }
}
