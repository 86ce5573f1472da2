//! Causes that lie in a node's resources.

use super::{
    cause::{AtFault, Cause, CauseReason},
    corrections::Mistake,
    daemon_sets::Residents,
    fleet_wide::FleetWide,
    group::GroupModel,
    group_causes::type_is_not_known,
    policy_remedies::Declaration,
    remedy::Remedy,
    verdict::Misfit,
};
use crate::{
    autoscaler::{AutoscalerSettings, Origin, amount_for_tag, is_of_the_size},
    inventory::{Amount, Node, TemplateTagKind, pod::requests::is_extended},
    report::plain_or_quoted,
};

const ASK_FOR_LESS: &str = "Ask for less, or use a node group that has more.";

const CHECK_THE_PLUGIN: &str =
    "Check that the device plugin runs on that node, and tolerates its taints.";

/// One resource that a pod asks for.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub name: &'a str,
    pub amount: Amount,
    /// The pods that are on the template node, and those that would be on the real node.
    pub on_template: &'a Residents<'a>,
    pub on_real: &'a Residents<'a>,
}

impl Request<'_> {
    fn describe(self) -> String {
        format!(
            "{}: {}",
            plain_or_quoted(self.name),
            self.amount.show(self.name)
        )
    }

    fn fits_real_node(self, allocatable: Amount) -> bool {
        self.amount <= allocatable.minus(self.on_real.take_of(self.name))
    }
}

impl GroupModel<'_> {
    /// Why the template node has no room for the request, if it has none.
    pub(super) fn resource_cause(&self, request: Request, fleet: &FleetWide) -> Option<Cause> {
        let name = request.name;
        if let Some(why) = self.template.problem_with_amount(name) {
            return Some(type_is_not_known(why));
        }
        let assumed = self.template.amount(name);
        let room = assumed.minus(request.on_template.take_of(name));
        if request.amount <= room {
            return None;
        }
        let cause = Cause {
            room,
            ..self.diagnose_resource(request)
        };
        let is_hopeless = matches!(cause.at_fault, AtFault::Pod | AtFault::NotKnown);
        if is_hopeless
            && assumed.is_zero()
            && let Some(for_all) = fleet.missing_resource(name, request.amount)
        {
            return Some(Cause {
                at_fault: cause.at_fault,
                distance: cause.distance,
                ..for_all
            });
        }
        Some(cause)
    }

    /// Says who is wrong, given that the template node has no room.
    fn diagnose_resource(&self, request: Request) -> Cause {
        let name = request.name;
        let origin = self.template.amount_origin(name);
        let start = |at_fault| self.lack_of_room(request, at_fault);
        let with_origin = |at_fault| {
            start(at_fault).saying_if_any(self.origin_sentence(
                TemplateTagKind::Resource,
                name,
                origin,
            ))
        };
        if origin == Origin::RunningNode {
            // The autoscaler is not wrong about a copy of a real node.
            return match self.node_without_its_device(name) {
                Some(node) if self.template.amount(name).is_zero() => start(AtFault::NodeGroup)
                    .saying(describe_late_device(node, name))
                    .advising(CHECK_THE_PLUGIN),
                _ => with_origin(AtFault::Pod).advising(ASK_FOR_LESS),
            };
        }

        let is_from_tag = matches!(origin, Origin::AsgTag | Origin::NodeGroupTag);
        match self.real_amount(name) {
            Some(real) if request.fits_real_node(real.amount) => start(AtFault::Autoscaler)
                .saying(self.blame_tag(TemplateTagKind::Resource, name, origin, &real.evidence))
                .with_remedy(self.resource_correction(name, Some(real.amount))),
            Some(real) if real.is_limit => with_origin(AtFault::Pod)
                .saying(format!(
                    "The pod would not fit a real node either: {}.",
                    real.evidence
                ))
                .advising(ASK_FOR_LESS),
            Some(real) if origin != Origin::NodeGroupTag => with_origin(AtFault::NotKnown)
                .saying(format!(
                    "The pod asks for too many devices: {}. It fits only if the device plugin \
                     shares devices, as with GPU time-slicing.",
                    real.evidence
                ))
                .advising(ASK_FOR_LESS)
                .advising("If the plugin does share them, run one node of the group, so that the amount is learned."),
            // Without a tag, the autoscaler already assumes more than a node has.
            None if !is_from_tag && is_of_the_size(name) => {
                start(AtFault::Pod).advising(ASK_FOR_LESS)
            }
            _ => self.amount_is_not_known(request, with_origin(AtFault::NotKnown)),
        }
    }

    fn lack_of_room(&self, request: Request, at_fault: AtFault) -> Cause {
        let name = request.name;
        let assumed = self.template.amount(name);
        let taken = request.on_template.take_of(name);
        let mut sentence = format!(
            "The pod needs {}, and the autoscaler assumes {}",
            request.describe(),
            assumed.show(name)
        );
        if !taken.is_zero() && !assumed.is_zero() {
            sentence += &format!(
                ", of which kube-proxy and DaemonSets take {}",
                taken.show(name)
            );
        }
        Cause::new(CauseReason::Resource, name, at_fault).saying(sentence + ".")
    }

    fn amount_is_not_known(&self, request: Request, cause: Cause) -> Cause {
        let name = request.name;
        let mut cause = cause
            .saying("Whether the group's nodes have that much is not known until one has run.");
        if is_extended(name) && !self.has_some_of(name) {
            // A group that is known to have the device is closer, even with a taint.
            cause = cause.at_distance(4);
        }
        // A declaration cannot override a tag on the node group itself.
        if self.template.amount_origin(name) == Origin::NodeGroupTag {
            return cause.with_remedy(self.resource_correction(name, None));
        }
        if let Some(remedy) = self.planned_change(&TemplateTagKind::Resource.key(name)) {
            return cause.with_remedy(remedy).at_distance(1);
        }
        let needed = request.amount.plus(request.on_template.take_of(name));
        let declaration = Declaration {
            tag_kind: TemplateTagKind::Resource,
            name,
            value: &needed.show(name),
        };
        let advice = "If you know that a group's nodes have enough, put the group's name and the \
                      amount per node in this policy and apply it:";
        cause
            .with_remedy(declaration.for_a_group_to_be_named(advice, &[self]))
            .advising("Otherwise ask for less, or use a node group that has more.")
    }

    /// The misfit if a real node is sure to have no room for the request.
    pub(super) fn resource_misfit(&self, request: Request) -> Option<Misfit> {
        let name = request.name;
        let real = self.real_amount(name)?;
        if !real.is_limit || request.fits_real_node(real.amount) {
            return None;
        }

        let mut shortage = real.evidence;
        let taken = request.on_real.take_of(name);
        if !taken.is_zero() {
            shortage += &format!(", of which DaemonSets take {}", taken.show(name));
        }
        let cause = Cause::new(CauseReason::Resource, name, AtFault::Pod)
            .saying(format!(
                "The pod needs {}, but {shortage}.",
                request.describe()
            ))
            .advising(ASK_FOR_LESS);

        // No tag helps if the tag is right, and the autoscaler only overlooks a DaemonSet's limits.
        let tagged = amount_for_tag(name, real.amount);
        let a_tag_would_help = request.amount > tagged.minus(request.on_template.take_of(name));
        let true_amount = (!real.amount.is_zero()).then_some(real.amount);
        let correction = a_tag_would_help.then(|| self.resource_correction(name, true_amount));
        Some(Misfit { cause, correction })
    }

    /// The cause if the autoscaler counts on a device that a Ready node does not show.
    pub(super) fn late_device_cause(
        &self,
        resource: &str,
        settings: &AutoscalerSettings,
    ) -> Option<Cause> {
        let node = self.node_without_its_device(resource)?;
        let is_overdue = node.has_been_ready(settings.provision_time, self.facts.snapshot.now);
        if !is_overdue {
            let cause = self
                .cause_in_group(CauseReason::NodeRequested)
                .saying(describe_late_device(node, resource))
                .advising("Wait for the device plugin to start on that node.");
            return Some(cause);
        }
        if self.facts.nodes?.iter().any(|other| shows(other, resource)) {
            return None;
        }
        let cause = Cause::new(CauseReason::InVain, resource, AtFault::NodeGroup)
            .saying(describe_late_device(node, resource))
            .saying("A new node would probably not show it either.")
            .advising(CHECK_THE_PLUGIN);
        Some(cause)
    }

    /// The newest Ready node that does not show a device which its instance type has.
    fn node_without_its_device(&self, resource: &str) -> Option<&Node> {
        self.real
            .accelerator_count(resource)
            .filter(|count| *count > 0)?;
        let nodes = self.facts.nodes?.iter().copied();
        let lacking = nodes.filter(|node| node.ready_since.is_some() && !shows(node, resource));
        lacking.max_by_key(|node| node.ready_since)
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
}

fn shows(node: &Node, resource: &str) -> bool {
    node.allocatable
        .get(resource)
        .is_some_and(|amount| amount != "0")
}

fn describe_late_device(node: &Node, resource: &str) -> String {
    format!(
        "The node {} is Ready, but does not show its {resource} yet.",
        node.name
    )
}
