//! Causes that lie in a node's taints.

use serde_json::json;

use super::{
    cause::{AtFault, Cause, CauseReason},
    corrections::Mistake,
    group::GroupModel,
    remedy::Remedy,
    verdict::Misfit,
};
use crate::{
    api::Taint,
    autoscaler::{Assumed, FactSource, History, Origin, is_startup_taint},
    inventory::{TemplateTagKind, effect_name, format_taint},
    report::ShellCommand,
};

impl GroupModel<'_> {
    /// The cause for a pod that does not tolerate this taint of the template node.
    pub(super) fn taint_cause(&self, assumed: &Assumed<Taint>) -> Cause {
        let Assumed {
            value: taint,
            origin,
        } = assumed;
        let key = taint.key.as_str();
        let start = |at_fault| {
            Cause::new(CauseReason::Taint, key, at_fault).saying(format!(
                "The pod does not tolerate {}, and the autoscaler assumes that taint.",
                describe_taint(taint)
            ))
        };
        let remove_tag = || {
            self.correction(Mistake {
                tag_kind: TemplateTagKind::Taint,
                name: key,
                origin: *origin,
                true_value: None,
            })
        };
        if *origin == Origin::AsgTag
            && let Some(evidence) = self.evidence_against_tag(TemplateTagKind::Taint, key)
        {
            return start(AtFault::Autoscaler)
                .saying(self.blame_tag(TemplateTagKind::Taint, key, *origin, &evidence))
                .with_remedy(remove_tag());
        }

        let start = |at_fault| {
            start(at_fault).saying_if_any(self.origin_sentence(
                TemplateTagKind::Taint,
                key,
                *origin,
            ))
        };
        // The real node has every taint from EKS, except those that nodes remove at start-up.
        let real = self.real.taint(key).map(|fact| &fact.value);
        if is_startup_taint(key) || (*origin == Origin::Eks && real.is_none()) {
            return start(AtFault::Autoscaler)
                .saying("Nodes remove that taint at start-up.")
                .with_remedy(ignore_at_startup("Give the autoscaler this flag:", key));
        }
        let has_run = *origin == Origin::RunningNode || self.real.history() == History::Seen;
        if *origin != Origin::AsgTag || real == Some(taint) {
            let cause = start(AtFault::Pod).with_remedy(tolerate(taint));
            if has_run {
                return cause;
            }
            let other_way = ignore_at_startup(
                "Or, if nodes remove the taint at start-up, give the autoscaler this flag:",
                key,
            );
            return cause.with_remedy(other_way).advising(
                "In that case, also list the key under autoscaler.nodeTemplate.exclude, so that it \
                 gets no tag.",
            );
        }
        let doubt = if has_run {
            "No node of the group has shown yet whether that tag is right."
        } else {
            "Whether that tag is right is not known until a node of the group has run."
        };
        start(AtFault::NotKnown)
            .saying(doubt)
            .with_remedy(tolerate(taint))
            .advising("Take the next step only if you know that the tag is wrong.")
            .with_remedy(remove_tag())
    }

    /// The misfit of a pod that does not tolerate this taint of the real node.
    pub(super) fn taint_misfit(&self, taint: &Taint) -> Misfit {
        let witness = match self.real.taint(&taint.key).map(|fact| fact.source) {
            Some(FactSource::Eks) => "EKS gives a new node",
            _ => "the group's last node kept",
        };
        let cause = Cause::new(CauseReason::Taint, &taint.key, AtFault::Pod)
            .saying(format!(
                "The pod does not tolerate {}, and {witness} that taint.",
                describe_taint(taint)
            ))
            .with_remedy(tolerate(taint));
        let correction = self.correction(Mistake {
            tag_kind: TemplateTagKind::Taint,
            name: &taint.key,
            origin: Origin::Default,
            true_value: Some(&format_taint(taint)),
        });
        Misfit {
            cause,
            correction: Some(correction),
        }
    }
}

/// The taint as `kubectl taint` takes it.
fn describe_taint(taint: &Taint) -> String {
    let key = taint.key.escape_debug();
    let effect = effect_name(taint.effect);
    if taint.value.is_empty() {
        format!("{key}:{effect}")
    } else {
        format!("{key}={}:{effect}", taint.value.escape_debug())
    }
}

fn ignore_at_startup(advice: &str, key: &str) -> Remedy {
    let flag = format!("--startup-taint={key}");
    Remedy::new(advice).with_command(&ShellCommand::new([flag.as_str()]))
}

fn tolerate(taint: &Taint) -> Remedy {
    let toleration = format!(
        "tolerations: [{{key: {}, value: {}, effect: {}}}]",
        json!(taint.key),
        json!(taint.value),
        effect_name(taint.effect)
    );
    Remedy::new("If the pod is meant to run there, add this to its spec:").with_snippet(&toleration)
}
