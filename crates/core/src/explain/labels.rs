//! Causes that lie in a node's labels, its zone among them.

use super::{
    cause::{AtFault, Cause, CauseReason, Diagnosis, Verdict},
    corrections::Mistake,
    group::GroupModel,
    label_hints::LabelHints,
    remedy::Remedy,
};
use crate::{
    autoscaler::{FactSource, Known, Origin, ZONE_ID, ZONE_LABELS},
    inventory::pod::selection::{Constraint, Requirement},
    inventory::{INSTANCE_TYPE_LABELS, TemplateTagKind},
    report::{plain_or_quoted, some_of},
};

/// A label that differs among a group's nodes, while the autoscaler assumes one value for all.
struct Variety<'a> {
    /// What the label names, for a message.
    noun: &'static str,
    values: &'a [String],
}

impl GroupModel<'_> {
    /// Why the template node does not meet the constraint. A node needs to meet only one term, so
    /// these are the causes of the term that comes nearest. The labels in `written` count as
    /// tagged.
    pub(super) fn label_causes(
        &self,
        constraint: &Constraint,
        written: &[String],
        hints: &LabelHints,
    ) -> Vec<Cause> {
        let mut causes_by_term = Vec::new();
        for term in &constraint.terms {
            let mut causes = Vec::new();
            for wanted in term {
                let value = self.value_if_among(written, &wanted.name);
                if value.is_none() || !wanted.holds(value) {
                    causes.extend(self.label_cause(wanted, constraint.claim.as_deref(), hints));
                }
            }
            causes_by_term.push(causes);
        }
        let nearest = causes_by_term.into_iter().min_by_key(|it| rank(it));
        nearest.unwrap_or_default()
    }

    /// The real node's value for a label, if that label is one of `names`.
    pub(super) fn value_if_among(&self, names: &[String], label: &str) -> Option<&str> {
        let is_among = names.iter().any(|name| name == label);
        self.real.label_value(label).filter(|_| is_among)
    }

    /// `claim` is the volume claim that the requirement comes from, if it is not the pod's own.
    fn label_cause(
        &self,
        wanted: &Requirement,
        claim: Option<&str>,
        hints: &LabelHints,
    ) -> Option<Cause> {
        let name = wanted.name.as_str();
        if let Some(problem) = self.template.problem_with_label(name) {
            return Some(Cause::unreadable("the instance type", problem));
        }
        let assumed = self.template.label(name);
        if wanted.holds(assumed) {
            return None;
        }

        let (reason, summary) = reason_and_summary(wanted, claim);
        let diagnosis = self.diagnose_label(wanted, hints);
        let subject = match claim {
            Some(claim) => format!("The pod's claim {claim:?}"),
            None => "The pod".to_owned(),
        };
        let message = format!(
            "{subject} needs {wanted}. The autoscaler assumes {}{}. {}",
            describe_label(name, assumed),
            self.describe_origin(
                TemplateTagKind::Label,
                name,
                self.template.label_origin(name)
            ),
            diagnosis.conclusion
        );
        Some(Cause {
            reason,
            name: name.to_owned(),
            at_fault: diagnosis.at_fault,
            message,
            remedy: diagnosis.remedy,
            summary,
        })
    }

    /// Says who is wrong, given that the template node does not meet the requirement.
    fn diagnose_label(&self, wanted: &Requirement, hints: &LabelHints) -> Diagnosis {
        let name = wanted.name.as_str();
        if let Some(Variety { noun, .. }) = self.variety_that_meets(wanted)
            && !self.is_from_false_tag(name)
        {
            return Diagnosis {
                at_fault: AtFault::Autoscaler,
                conclusion: format!(
                    "The group has that {noun} too, but the autoscaler assumes only its first."
                ),
                remedy: Remedy::new(format!("Use a node group for each {noun}.")),
            };
        }
        // The template node is a copy of a real node, so the autoscaler is not wrong.
        if self.template.copy_of.is_some() {
            return self.label_does_not_fit(wanted, hints);
        }
        match self.real.label(name) {
            Known::Present(label) if wanted.holds(Some(label.value)) => {
                let is_learned = label.source == FactSource::Learned;
                self.label_tag_is_wrong(name, Some(label.value), is_learned)
            }
            Known::Absent if wanted.holds(None) => self.label_tag_is_wrong(name, None, false),
            Known::Present(_) | Known::Absent => self.label_does_not_fit(wanted, hints),
            Known::Unknown => self.label_is_not_known(wanted, hints),
        }
    }

    fn is_from_false_tag(&self, label: &str) -> bool {
        self.template.label_origin(label) == Origin::AsgTag
            && self
                .evidence_against_tag(TemplateTagKind::Label, label)
                .is_some()
    }

    /// The group's zones or instance types, if the requirement is about those and one meets it.
    fn variety_that_meets(&self, wanted: &Requirement) -> Option<Variety<'_>> {
        let name = wanted.name.as_str();
        let variety = if ZONE_LABELS.contains(&name) {
            Variety {
                noun: "zone",
                values: &self.facts.asg.zones,
            }
        } else if INSTANCE_TYPE_LABELS.contains(&name) {
            Variety {
                noun: "type",
                values: &self.facts.group.instance_types,
            }
        } else {
            return None;
        };
        let is_met = variety.values.iter().any(|value| wanted.holds(Some(value)));
        is_met.then_some(variety)
    }

    fn label_tag_is_wrong(&self, name: &str, real: Option<&str>, is_learned: bool) -> Diagnosis {
        let what_is_wrong = if self.template.label_origin(name) == Origin::AsgTag {
            "That tag is false"
        } else {
            "A tag is missing"
        };
        let witness = if is_learned {
            "the group's last node had"
        } else {
            "the group's nodes have"
        };
        Diagnosis {
            at_fault: AtFault::Autoscaler,
            conclusion: format!("{what_is_wrong}: {witness} {}.", describe_label(name, real)),
            remedy: self.label_correction(name, real),
        }
    }

    fn label_does_not_fit(&self, wanted: &Requirement, hints: &LabelHints) -> Diagnosis {
        let advice = if is_zone_label(&wanted.name) {
            "Use a node group in that zone."
        } else {
            "Change the pod, or use a node group that has the label."
        };
        let planned = self.planned_change(&TemplateTagKind::Label.key(&wanted.name));
        Diagnosis {
            at_fault: AtFault::Pod,
            conclusion: format!("The pod does not fit this group.{}", hints.hint(wanted)),
            remedy: planned.unwrap_or_else(|| Remedy::new(advice)),
        }
    }

    fn label_is_not_known(&self, wanted: &Requirement, hints: &LabelHints) -> Diagnosis {
        let value = match wanted.values.first() {
            Some(value) if wanted.holds(Some(value)) => value.as_str(),
            _ => "VALUE",
        };
        Diagnosis {
            at_fault: AtFault::NotKnown,
            conclusion: format!(
                "Whether the group's nodes have the label is not known until one has run.{}",
                hints.hint(wanted)
            ),
            remedy: self.declaration("If they will", TemplateTagKind::Label, &wanted.name, value),
        }
    }

    fn label_correction(&self, name: &str, real: Option<&str>) -> Remedy {
        self.correction(Mistake {
            tag_kind: TemplateTagKind::Label,
            name,
            origin: self.template.label_origin(name),
            true_value: real,
        })
    }

    /// The wasted scale-up, if the template node meets the constraint and a real node is sure to
    /// fail each of its terms.
    pub(super) fn wasted_by_label(&self, constraint: &Constraint) -> Option<Cause> {
        let mut failures = Vec::new();
        for term in &constraint.terms {
            failures.push(term.iter().find(|it| self.real_node_surely_fails(it))?);
        }
        let wanted = failures.first()?;
        let name = wanted.name.as_str();
        let real = self.real.label_value(name);
        Some(Cause {
            reason: CauseReason::InVain,
            name: name.to_owned(),
            at_fault: AtFault::Autoscaler,
            message: format!(
                "The pod needs {wanted}, which the autoscaler assumes, but a real node has {}.",
                describe_label(name, real)
            ),
            remedy: self.label_correction(name, real),
            summary: format!("real nodes lack the label {wanted}"),
        })
    }

    fn real_node_surely_fails(&self, wanted: &Requirement) -> bool {
        if self.variety_that_meets(wanted).is_some() {
            return false;
        }
        match self.real.label(&wanted.name) {
            Known::Present(label) => !wanted.holds(Some(label.value)),
            Known::Absent => !wanted.holds(None),
            Known::Unknown => false,
        }
    }
}

/// Orders the terms of a constraint, the one that comes nearest to being met first.
fn rank(causes: &[Cause]) -> (Option<Verdict>, usize) {
    let verdict = causes.iter().map(Cause::verdict).max();
    let distance = causes.iter().map(Cause::distance).sum();
    (verdict, distance)
}

fn reason_and_summary(wanted: &Requirement, claim: Option<&str>) -> (CauseReason, String) {
    if is_zone_label(&wanted.name) {
        let summary = format!("the zone is not {}", some_of(&wanted.values));
        return (CauseReason::Zone, summary);
    }
    if let Some(claim) = claim {
        let summary = format!("the claim {claim:?} is tied to other nodes");
        return (CauseReason::Volume, summary);
    }
    (CauseReason::Label, format!("the label {wanted} is missing"))
}

fn is_zone_label(name: &str) -> bool {
    ZONE_LABELS.contains(&name) || name == ZONE_ID
}

fn describe_label(name: &str, value: Option<&str>) -> String {
    match value {
        Some(value) => format!("{}={}", plain_or_quoted(name), plain_or_quoted(value)),
        None => "no such label".to_owned(),
    }
}
