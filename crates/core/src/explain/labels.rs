//! Causes that lie in a node's labels, its zone among them.

use jiff::SignedDuration;

use super::{
    cause::{AtFault, Cause},
    corrections::Mistake,
    fleet_wide::{FleetWide, is_zone_label, label_reason},
    group::GroupModel,
    group_causes::type_is_not_known,
    remedy::Remedy,
    verdict::Misfit,
};
use crate::{
    autoscaler::{FactSource, Known, Origin, ZONE_ID, ZONE_LABELS},
    inventory::{
        INSTANCE_TYPE_LABELS, TemplateTagKind,
        pod::selection::{Constraint, Requirement},
    },
    report::plain_or_quoted,
};

/// Why the template node does not meet a requirement.
enum Diagnosis<'a> {
    /// The group has several zones or types, and the one that the autoscaler assumes is not it.
    AssumesAnother {
        noun: &'static str,
    },
    /// The real node meets the requirement, with this value.
    WrongTag {
        true_value: Option<&'a str>,
    },
    DoesNotFit,
    NotKnown,
}

impl GroupModel<'_> {
    /// Why the template node does not meet the requirement, if it does not. `claim` is the volume
    /// claim that the requirement comes from, if it is not the pod's own.
    pub(super) fn label_cause(
        &self,
        wanted: &Requirement,
        claim: Option<&str>,
        fleet: &FleetWide,
    ) -> Option<Cause> {
        if let Some(why) = self.template.problem_with_label(&wanted.name) {
            return Some(type_is_not_known(why));
        }
        if wanted.holds(self.template.label(&wanted.name)) {
            return None;
        }

        // An older name of a label follows the current one, so that one's tag is to be corrected.
        let deciding = wanted.renamed(self.template.deciding_label(&wanted.name));
        let name = deciding.name.as_str();
        let origin = self.template.label_origin(name);
        let origin_sentence = || self.origin_sentence(TemplateTagKind::Label, name, origin);
        let start = |at_fault| {
            let subject = match claim {
                Some(claim) => format!("The volume of the claim {claim:?}"),
                None => "The pod".to_owned(),
            };
            Cause::new(label_reason(name, claim), &wanted.name, at_fault).saying(format!(
                "{subject} needs {wanted}, and the autoscaler assumes {}.",
                describe_label(&wanted.name, self.template.label(name))
            ))
        };

        let at_fault = match self.diagnose_label(&deciding) {
            Diagnosis::AssumesAnother { noun } => {
                let cause = start(AtFault::Autoscaler)
                    .saying(format!(
                        "The group has that {noun} too, but the autoscaler considers only the \
                         group's first {noun}."
                    ))
                    .advising(format!("Use a node group for each {noun}."));
                return Some(cause);
            }
            Diagnosis::WrongTag { true_value } => {
                let evidence = self.label_evidence(name);
                let cause = start(AtFault::Autoscaler)
                    .saying(self.blame_tag(TemplateTagKind::Label, name, origin, &evidence))
                    .with_remedy(self.label_correction(name, true_value));
                return Some(cause);
            }
            Diagnosis::DoesNotFit => AtFault::Pod,
            Diagnosis::NotKnown => AtFault::NotKnown,
        };

        if let Some(node) = self.new_node_that_lacks_tagged_label(wanted) {
            let cause = start(AtFault::NodeGroup)
                .saying(format!(
                    "The ASG has a tag for that label, but the autoscaler copies the new node \
                     {node}, which does not have the label yet."
                ))
                .advising("Wait for whatever adds the label to that node.");
            return Some(cause);
        }
        let cause = start(at_fault);
        if let Some(remedy) = self.planned_fix(&deciding) {
            return Some(cause.with_remedy(remedy).at_distance(1));
        }
        if let Some(for_all) = fleet.missing_label(wanted, claim) {
            return Some(Cause {
                at_fault,
                distance: cause.distance,
                ..for_all
            });
        }
        let doubt = (at_fault == AtFault::NotKnown).then(|| {
            "What the group's nodes really have is not known until one has run.".to_owned()
        });
        let advice = if is_zone_label(name) {
            "Use a node group in that zone."
        } else {
            "Change the pod's selector, or use a node group that meets it."
        };
        Some(
            cause
                .saying_if_any(origin_sentence())
                .saying_if_any(doubt)
                .advising(advice),
        )
    }

    /// The node that the autoscaler has copied, if it is so new that an operator may yet add a label
    /// which the ASG's tag promises.
    fn new_node_that_lacks_tagged_label(&self, wanted: &Requirement) -> Option<&str> {
        const LABELLED_WITHIN: SignedDuration = SignedDuration::from_mins(15);
        let name = self.template.copy_of.as_deref()?;
        let tag = self
            .facts
            .tags
            .get(&TemplateTagKind::Label.key(&wanted.name))?;
        let node = self.facts.nodes?.iter().find(|node| *node.name == *name)?;
        let is_awaited = node.labels.get(&wanted.name).is_none() && wanted.holds(Some(&tag.value));
        (is_awaited && !node.has_been_ready(LABELLED_WITHIN, self.facts.snapshot.now))
            .then_some(name)
    }

    /// The remedy if a policy wants to give the label a value that meets the requirement.
    fn planned_fix(&self, wanted: &Requirement) -> Option<Remedy> {
        if self.template.copy_of.is_some() || !wanted.holds(self.planned_label(&wanted.name)) {
            return None;
        }
        self.planned_change(&TemplateTagKind::Label.key(&wanted.name))
    }

    fn diagnose_label(&self, wanted: &Requirement) -> Diagnosis<'_> {
        let name = wanted.name.as_str();
        let is_copy = self.template.copy_of.is_some();
        // Without a tag the autoscaler assumes no zone id at all, so that is a matter of tags.
        let is_assumed = self.template.label(name).is_some();
        if let Some(noun) = self.variety_that_meets(wanted)
            && (is_assumed || self.real.label(name) == Known::Unknown)
            && !self.is_from_false_tag(name)
        {
            return Diagnosis::AssumesAnother { noun };
        }
        // The autoscaler is not wrong about a copy of a real node, nor about what EKS has told it.
        if is_copy || self.template.label_origin(name) == Origin::Eks {
            return Diagnosis::DoesNotFit;
        }
        match self.real.label(name) {
            Known::Present(label) if wanted.holds(Some(label.value)) => Diagnosis::WrongTag {
                true_value: Some(label.value),
            },
            Known::Absent if wanted.holds(None) => Diagnosis::WrongTag { true_value: None },
            Known::Present(_) | Known::Absent => Diagnosis::DoesNotFit,
            Known::Unknown => Diagnosis::NotKnown,
        }
    }

    fn is_from_false_tag(&self, label: &str) -> bool {
        self.template.label_origin(label) == Origin::AsgTag
            && self
                .evidence_against_tag(TemplateTagKind::Label, label)
                .is_some()
    }

    /// "zone" or "type", if the requirement is about one and any of the group's meets it.
    fn variety_that_meets(&self, wanted: &Requirement) -> Option<&'static str> {
        let name = wanted.name.as_str();
        let (noun, values) = if ZONE_LABELS.contains(&name) {
            ("zone", &self.facts.asg.zones)
        } else if name == ZONE_ID {
            ("zone", &self.facts.asg.zone_ids)
        } else if INSTANCE_TYPE_LABELS.contains(&name) {
            ("type", &self.facts.group.instance_types)
        } else {
            return None;
        };
        values
            .iter()
            .any(|value| wanted.holds(Some(value)))
            .then_some(noun)
    }

    /// A clause that says what is known of the real node's label, and how.
    fn label_evidence(&self, name: &str) -> String {
        let Known::Present(fact) = self.real.label(name) else {
            return "the group's last node had no such label".to_owned();
        };
        let witness = match fact.source {
            FactSource::Learned => "the group's last node had",
            FactSource::Shared => "a node of a similar group had",
            FactSource::Eks | FactSource::AddedByEks => "EKS gives a new node",
            FactSource::UserData | FactSource::Script => "the group's user data sets",
            FactSource::Derived | FactSource::Image | FactSource::Platform => {
                "a new node would get"
            }
        };
        format!("{witness} {}", describe_label(name, Some(fact.value)))
    }

    fn label_correction(&self, name: &str, real: Option<&str>) -> Remedy {
        self.correction(Mistake {
            tag_kind: TemplateTagKind::Label,
            name,
            origin: self.template.label_origin(name),
            true_value: real,
        })
    }

    /// The real node's value for a label, if that label is one of `names`.
    pub(super) fn value_if_among(&self, names: &[String], label: &str) -> Option<&str> {
        let is_among = names.iter().any(|name| name == label);
        is_among.then(|| self.real.label_value(label))?
    }

    /// The misfit if a real node is sure to fail each of the constraint's terms.
    pub(super) fn label_misfit(&self, constraint: &Constraint) -> Option<Misfit> {
        let mut failures = Vec::new();
        for term in &constraint.terms {
            failures.push(term.iter().find(|it| self.real_node_surely_fails(it))?);
        }
        let wanted = failures.first()?;
        let name = wanted.name.as_str();
        let reason = label_reason(name, constraint.claim.as_deref());
        let cause = Cause::new(reason, name, AtFault::Pod)
            .saying(format!(
                "The pod needs {wanted}, but {}.",
                self.label_evidence(name)
            ))
            .advising("Change the pod's selector, or use a node group that meets it.");
        let deciding = self.template.deciding_label(name);
        let correction = self.label_correction(deciding, self.real.label_value(deciding));
        Some(Misfit {
            cause,
            correction: Some(correction),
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

fn describe_label(name: &str, value: Option<&str>) -> String {
    match value {
        Some(value) => format!("{}={}", plain_or_quoted(name), plain_or_quoted(value)),
        None => "no such label".to_owned(),
    }
}
