//! Causes that lie in a node's resources.

use super::{
    cause::{AtFault, Cause, CauseReason, Diagnosis},
    corrections::Mistake,
    group::GroupModel,
    needs::Needs,
    remedy::Remedy,
};
use crate::{
    autoscaler::{FactSource, Known, Origin, amount_for_tag, is_of_the_size},
    inventory::pod::requests::{self, Amounts},
    inventory::{Amount, TemplateTagKind},
    report::plain_or_quoted,
};

const ASK_FOR_LESS: &str = "Ask for less, or use a node group that has more.";

/// What the pods that run on every node take of one group's node.
pub(super) struct Overhead {
    on_template: Amounts,
    on_real: Amounts,
}

impl Overhead {
    pub fn new(group: &GroupModel, daemon_sets: &[Needs]) -> Self {
        let mut on_template = group.template.extra_pod_requests();
        let mut on_real = Amounts::new();
        for daemon_set in daemon_sets {
            if daemon_set.selects_template_node(&group.template) {
                requests::add(&mut on_template, &daemon_set.requests);
            }
            if daemon_set.selects_real_node(&group.real) {
                requests::add(&mut on_real, &daemon_set.requests);
            }
        }
        Self {
            on_template,
            on_real,
        }
    }

    fn on_template(&self, resource: &str) -> Amount {
        self.on_template.get(resource).copied().unwrap_or_default()
    }

    fn on_real(&self, resource: &str) -> Amount {
        self.on_real.get(resource).copied().unwrap_or_default()
    }
}

/// How much of a resource the real node has.
struct RealAmount {
    amount: Amount,
    /// A clause that says how the amount is known.
    evidence: String,
    /// Whether a node is sure to have no more than this.
    is_limit: bool,
}

impl GroupModel<'_> {
    /// Why the template node has no room for `wanted` of this resource, if it has none.
    pub(super) fn resource_cause(
        &self,
        name: &str,
        wanted: Amount,
        overhead: &Overhead,
    ) -> Option<Cause> {
        if let Some(problem) = self.template.problem_with_amount(name) {
            return Some(Cause::unreadable("the instance type", problem));
        }
        let assumed = self.template.amount(name);
        let taken = overhead.on_template(name);
        if wanted <= assumed.minus(taken) {
            return None;
        }

        let request = describe_request(name, wanted);
        let mut message = format!(
            "The pod needs {request}. The autoscaler assumes {}{}.",
            assumed.show(name),
            self.describe_origin(
                TemplateTagKind::Resource,
                name,
                self.template.amount_origin(name)
            )
        );
        if !taken.is_zero() && !assumed.is_zero() {
            message += &format!(" Pods that run on every node take {}.", taken.show(name));
        }
        let diagnosis = self.diagnose_resource(name, wanted, overhead);
        Some(Cause {
            reason: CauseReason::Resource,
            name: name.to_owned(),
            at_fault: diagnosis.at_fault,
            message: format!("{message} {}", diagnosis.conclusion),
            remedy: diagnosis.remedy,
            summary: format!("there is no room for {request}"),
        })
    }

    /// Says who is wrong, given that the template node has no room.
    fn diagnose_resource(&self, name: &str, wanted: Amount, overhead: &Overhead) -> Diagnosis {
        // The template node is a copy of a real node, so the autoscaler is not wrong.
        if self.template.copy_of.is_some() {
            return does_not_fit(None);
        }
        let origin = self.template.amount_origin(name);
        let is_from_tag = matches!(origin, Origin::AsgTag | Origin::NodeGroupTag);
        match self.real_amount(name) {
            Some(real) if wanted <= real.amount.minus(overhead.on_real(name)) => {
                let what_is_wrong = if is_from_tag {
                    "That tag is false"
                } else {
                    "A tag is missing"
                };
                Diagnosis {
                    at_fault: AtFault::Autoscaler,
                    conclusion: format!("{what_is_wrong}: {}.", real.evidence),
                    remedy: self.resource_correction(name, Some(real.amount)),
                }
            }
            Some(real) if real.is_limit => does_not_fit(Some(&real.evidence)),
            // Without a tag, the autoscaler already assumes more than a node has.
            None if !is_from_tag && is_of_the_size(name) => does_not_fit(None),
            _ => self.amount_is_not_known(name, wanted.plus(overhead.on_template(name))),
        }
    }

    /// `needed` is the amount at which the pod would fit on the template node.
    fn amount_is_not_known(&self, name: &str, needed: Amount) -> Diagnosis {
        // A declaration cannot override a tag on the node group itself.
        let remedy = if self.template.amount_origin(name) == Origin::NodeGroupTag {
            self.resource_correction(name, None)
        } else {
            self.declaration(
                "If they will",
                TemplateTagKind::Resource,
                name,
                &needed.show(name),
            )
        };
        Diagnosis {
            at_fault: AtFault::NotKnown,
            conclusion: "Whether the group's nodes have that much is not known until one has run."
                .to_owned(),
            remedy,
        }
    }

    /// The wasted scale-up, if the template node has room for `wanted` and a real node has not.
    pub(super) fn wasted_by_resource(
        &self,
        name: &str,
        wanted: Amount,
        overhead: &Overhead,
    ) -> Option<Cause> {
        let real = self.real_amount(name)?;
        let taken = overhead.on_real(name);
        if !real.is_limit || wanted <= real.amount.minus(taken) {
            return None;
        }

        let request = describe_request(name, wanted);
        let mut shortage = real.evidence;
        if !taken.is_zero() {
            shortage += &format!(", of which other pods take {}", taken.show(name));
        }
        let true_amount = (!real.amount.is_zero()).then_some(real.amount);
        let correction = self.resource_correction(name, true_amount);
        Some(Cause {
            reason: CauseReason::InVain,
            name: name.to_owned(),
            at_fault: AtFault::Autoscaler,
            message: format!(
                "The pod needs {request}, which the autoscaler assumes, but {shortage}."
            ),
            remedy: Remedy::new(ASK_FOR_LESS).followed_by(correction),
            summary: format!("real nodes have no room for {request}"),
        })
    }

    fn resource_correction(&self, name: &str, allocatable: Option<Amount>) -> Remedy {
        let true_value = allocatable.map(|amount| amount_for_tag(name, amount).show(name));
        self.correction(Mistake {
            tag_kind: TemplateTagKind::Resource,
            name,
            origin: self.template.amount_origin(name),
            true_value: true_value.as_deref(),
        })
    }

    /// Returns `None` if only a node could tell.
    fn real_amount(&self, name: &str) -> Option<RealAmount> {
        let devices = self.real.accelerator_count(name);
        let (amount, evidence) = match (self.real.amount(name), devices) {
            (Known::Present(fact), _) if fact.source == FactSource::Learned => {
                let shown = fact.value.show(name);
                (fact.value, format!("the group's last node had {shown}"))
            }
            (Known::Present(fact), _) if fact.source == FactSource::Shared => {
                let shown = fact.value.show(name);
                (fact.value, format!("a similar node had {shown}"))
            }
            (_, Some(count)) => {
                let instance_type = self.real.instance_type_name().unwrap_or_default();
                (
                    Amount::whole(count),
                    format!("a {instance_type} has {count}"),
                )
            }
            (Known::Present(fact), None) => {
                let shown = fact.value.show(name);
                (fact.value, format!("a node has at most {shown}"))
            }
            (Known::Absent, None) => {
                let evidence = "the group's last node had none".to_owned();
                (Amount::default(), evidence)
            }
            (Known::Unknown, None) => return None,
        };
        // A plugin may share one device among pods, and only a node can show whether it does.
        let has_devices = devices.is_some_and(|count| count > 0);
        Some(RealAmount {
            amount,
            evidence,
            is_limit: !has_devices || self.real.has_run_assumed_type(),
        })
    }
}

fn does_not_fit(evidence: Option<&str>) -> Diagnosis {
    let conclusion = match evidence {
        Some(evidence) => format!("The pod does not fit this group: {evidence}."),
        None => "The pod does not fit this group.".to_owned(),
    };
    Diagnosis {
        at_fault: AtFault::Pod,
        conclusion,
        remedy: Remedy::new(ASK_FOR_LESS),
    }
}

fn describe_request(name: &str, amount: Amount) -> String {
    format!("{}: {}", plain_or_quoted(name), amount.show(name))
}
