//! Causes that lie in a node's labels and its zone.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
};

use super::{
    cause::{AtFault, Cause, CauseReason},
    group::GroupModel,
    imagined::{Origin, TYPE_LABELS},
    selection::{Constraint, Requirement},
};
use crate::{
    api::Source,
    autoscaler::ZONE_LABELS,
    inventory::keys::Facet,
    report::{near, plain_or_quoted, some_of},
};

/// Each label that any group has, with its values.
pub(super) struct FleetLabels<'a> {
    values: BTreeMap<&'a str, BTreeSet<&'a str>>,
    hints: RefCell<HashMap<String, String>>,
}

impl<'a> FleetLabels<'a> {
    pub fn new(groups: impl Iterator<Item = &'a GroupModel<'a>>) -> Self {
        let mut values = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, value) in groups.flat_map(|it| it.imagined.labels.iter().chain(&it.real.labels))
        {
            values
                .entry(name.as_str())
                .or_default()
                .insert(value.as_str());
        }
        Self {
            values,
            hints: RefCell::default(),
        }
    }

    /// For a requirement that no group meets.
    fn hint(&self, wanted: &Requirement) -> String {
        let work_out = || {
            let near = match self.values.get(wanted.name.as_str()) {
                Some(values) if values.iter().any(|value| wanted.holds(Some(value))) => {
                    return String::new();
                }
                Some(values) => wanted
                    .values
                    .iter()
                    .flat_map(|value| near(value, values.iter().copied()))
                    .collect(),
                None => near(&wanted.name, self.values.keys().copied()),
            };
            if near.is_empty() {
                " No group has it.".to_owned()
            } else {
                format!(" No group has it; {} is near.", some_of(near))
            }
        };
        self.hints
            .borrow_mut()
            .entry(wanted.to_string())
            .or_insert_with(work_out)
            .clone()
    }
}

fn shown(name: &str, value: Option<&str>) -> String {
    value.map_or("no such label".to_owned(), |value| {
        format!("{}={}", plain_or_quoted(name), plain_or_quoted(value))
    })
}

impl GroupModel<'_> {
    /// Of the term that comes nearest.
    pub(super) fn label_causes(&self, constraint: &Constraint, fleet: &FleetLabels) -> Vec<Cause> {
        let of_term = |term: &Vec<Requirement>| {
            term.iter()
                .filter_map(|it| self.label_cause(it, constraint.claim.as_deref(), fleet))
                .collect::<Vec<_>>()
        };
        let rank = |causes: &Vec<Cause>| {
            (
                causes.iter().map(Cause::verdict).max(),
                causes.iter().map(Cause::distance).sum::<usize>(),
            )
        };
        constraint
            .terms
            .iter()
            .map(of_term)
            .min_by_key(rank)
            .unwrap_or_default()
    }

    fn label_cause(
        &self,
        wanted: &Requirement,
        claim: Option<&str>,
        fleet: &FleetLabels,
    ) -> Option<Cause> {
        let (name, node) = (wanted.name.as_str(), &self.imagined);
        if let Some(problem) = node.problem_with(Facet::Label, name) {
            return Some(Cause::unreadable("the instance type", problem));
        }
        let imagined = node.labels.get(name).map(String::as_str);
        if wanted.holds(imagined) {
            return None;
        }
        let origin = node.origin(Facet::Label, name);
        let subject = claim.map_or("It".to_owned(), |claim| format!("Its claim {claim:?}"));
        let stated = format!(
            "{subject} needs {wanted}. The autoscaler imagines {}{}.",
            shown(name, imagined),
            node.whence(Facet::Label, name, origin)
        );
        let is_zone = ZONE_LABELS.contains(&name) || name == "topology.k8s.aws/zone-id";
        let (reason, brief) = match (is_zone, claim) {
            (true, _) => (
                CauseReason::Zone,
                format!("the zone is not {}", some_of(&wanted.values)),
            ),
            (false, Some(claim)) => (
                CauseReason::Volume,
                format!("the claim {claim:?} is tied to other nodes"),
            ),
            (false, None) => (CauseReason::Label, format!("the label {wanted} is lacking")),
        };
        let cause = |at_fault, more: &str, remedy: &str| {
            Some(Cause::new(
                reason,
                name,
                at_fault,
                &brief,
                &format!("{stated} {more}"),
                remedy,
            ))
        };

        let could_be = |all: &[String]| all.iter().any(|value| wanted.holds(Some(value)));
        let is_false_tag = origin == Origin::AsgTag
            && self
                .tags
                .get(&Facet::Label.key(name))
                .is_some_and(|it| it.false_since.is_some());
        if ZONE_LABELS.contains(&name) && could_be(&self.asg.zones) && !is_false_tag {
            return cause(
                AtFault::Autoscaler,
                "The group has that zone too, but the autoscaler imagines only one, its first.",
                "Use a node group for each zone.",
            );
        }
        if TYPE_LABELS.contains(&name) && could_be(&self.group.instance_types) && !is_false_tag {
            return cause(
                AtFault::Autoscaler,
                "The group has that type too, but the autoscaler imagines only its first.",
                "Use a node group for each type.",
            );
        }
        let real = if node.copy_of.is_some() {
            Some(imagined)
        } else {
            self.real.label(name)
        };
        match real {
            Some(real) if wanted.holds(real) => {
                let is = if origin == Origin::AsgTag {
                    "That tag is false"
                } else {
                    "A tag is missing"
                };
                let known =
                    if self.real.sources.get(&Facet::Label.key(name)) == Some(&Source::Learned) {
                        "its last node had"
                    } else {
                        "its nodes have"
                    };
                cause(
                    AtFault::Autoscaler,
                    &format!("{is}: {known} {}.", shown(name, real)),
                    &self.correction(Facet::Label, name, origin, real),
                )
            }
            Some(_) => {
                let remedy = self.unmade_change(&Facet::Label.key(name));
                let remedy = remedy.as_deref().unwrap_or(if is_zone {
                    "Use a node group in that zone."
                } else {
                    "Change the pod, or use a node group that has the label."
                });
                cause(
                    AtFault::Pod,
                    &format!("It does not fit this group.{}", fleet.hint(wanted)),
                    remedy,
                )
            }
            None => {
                let value = wanted
                    .values
                    .first()
                    .filter(|value| wanted.holds(Some(value)))
                    .map_or("VALUE", String::as_str);
                let more = format!(
                    "Whether its nodes have it is not known until one has run.{}",
                    fleet.hint(wanted)
                );
                cause(
                    AtFault::NotKnown,
                    &more,
                    &self.declaration("If they will", Facet::Label, name, value),
                )
            }
        }
    }

    /// What the imagined node meets and a real one surely would not.
    pub(super) fn labels_in_vain(&self, constraint: &Constraint) -> Option<Cause> {
        let fails = |wanted: &&Requirement| {
            let others = if ZONE_LABELS.contains(&wanted.name.as_str()) {
                &self.asg.zones
            } else {
                &self.group.instance_types
            };
            let may_vary = ZONE_LABELS
                .iter()
                .chain(&TYPE_LABELS)
                .any(|it| *it == wanted.name)
                && others.iter().any(|it| wanted.holds(Some(it)));
            !may_vary
                && self
                    .real
                    .label(&wanted.name)
                    .is_some_and(|real| !wanted.holds(real))
        };
        let failing = constraint
            .terms
            .iter()
            .map(|term| term.iter().find(fails))
            .collect::<Option<Vec<_>>>()?;
        let (wanted, name) = failing.first().map(|it| (it, it.name.as_str()))?;
        let real = self.real.label(name)?;
        let message = format!(
            "It needs {wanted}, which the autoscaler imagines, but a real node has {}.",
            shown(name, real)
        );
        let remedy = self.correction(
            Facet::Label,
            name,
            self.imagined.origin(Facet::Label, name),
            real,
        );
        Some(Cause::new(
            CauseReason::InVain,
            name,
            AtFault::Autoscaler,
            &format!("real nodes lack the label {wanted}"),
            &message,
            &remedy,
        ))
    }
}
