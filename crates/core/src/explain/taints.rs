//! Causes that lie in a node's taints.

use serde_json::json;

use super::{
    cause::{AtFault, Cause, CauseReason, Diagnosis},
    corrections::Mistake,
    group::GroupModel,
    remedy::Remedy,
};
use crate::{
    api::Taint,
    autoscaler::{Assumed, AutoscalerSettings, Origin, is_startup_taint},
    inventory::pod::tolerations::Tolerations,
    inventory::{TemplateTagKind, effect_name, format_taint},
    report::{plain_or_quoted, printable_json},
};

impl GroupModel<'_> {
    /// A cause for each taint of the template node that keeps the pod off.
    pub(super) fn taint_causes(&self, tolerations: &Tolerations) -> Vec<Cause> {
        let mut causes = Vec::new();
        for assumed in &self.template.taints {
            if !tolerations.allow(&assumed.value) {
                causes.push(self.taint_cause(assumed));
            }
        }
        causes
    }

    fn taint_cause(&self, assumed: &Assumed<Taint>) -> Cause {
        let taint = &assumed.value;
        let described = describe_taint(taint);
        let diagnosis = self.diagnose_taint(taint, assumed.origin);
        Cause {
            reason: CauseReason::Taint,
            name: taint.key.clone(),
            at_fault: diagnosis.at_fault,
            message: format!(
                "The pod does not tolerate {described}, which the autoscaler assumes{}. {}",
                self.describe_origin(TemplateTagKind::Taint, &taint.key, assumed.origin),
                diagnosis.conclusion
            ),
            remedy: diagnosis.remedy,
            summary: format!("the taint {described} is not tolerated"),
        }
    }

    fn diagnose_taint(&self, taint: &Taint, origin: Origin) -> Diagnosis {
        let key = taint.key.as_str();
        let no_tag_wanted = Mistake {
            tag_kind: TemplateTagKind::Taint,
            name: key,
            origin,
            true_value: None,
        };
        if origin == Origin::AsgTag
            && let Some(evidence) = self.evidence_against_tag(TemplateTagKind::Taint, key)
        {
            return Diagnosis {
                at_fault: AtFault::Autoscaler,
                conclusion: format!("That tag is false: {evidence}."),
                remedy: self.correction(no_tag_wanted),
            };
        }

        // The real node has every taint from EKS, except those that nodes remove at start-up.
        let real = self.real.taint(key).map(|fact| &fact.value);
        if is_startup_taint(key) || (origin == Origin::Eks && real.is_none()) {
            return Diagnosis {
                at_fault: AtFault::Autoscaler,
                conclusion: "Nodes remove that taint at start-up.".to_owned(),
                remedy: Remedy::new("Give the autoscaler this flag:")
                    .with_snippet(format!("--startup-taint={}", plain_or_quoted(key))),
            };
        }
        if origin != Origin::AsgTag || real == Some(taint) {
            return Diagnosis {
                at_fault: AtFault::Pod,
                conclusion: "The group's nodes have that taint.".to_owned(),
                remedy: tolerate(taint),
            };
        }
        Diagnosis {
            at_fault: AtFault::NotKnown,
            conclusion: "Whether the group's nodes have that taint is not known until one has run."
                .to_owned(),
            remedy: tolerate(taint)
                .followed_by(Remedy::new("The rest applies only if the tag is wrong."))
                .followed_by(self.correction(no_tag_wanted)),
        }
    }

    /// A wasted scale-up for each taint of the real node that keeps the pod off.
    pub(super) fn wasted_by_taints(
        &self,
        tolerations: &Tolerations,
        settings: &AutoscalerSettings,
    ) -> Vec<Cause> {
        let mut causes = Vec::new();
        for taint in self.real.taints() {
            if !tolerations.allow(taint) && !settings.ignores_taint(&taint.key) {
                causes.push(self.wasted_by_taint(taint));
            }
        }
        causes
    }

    fn wasted_by_taint(&self, taint: &Taint) -> Cause {
        let described = describe_taint(taint);
        let correction = self.correction(Mistake {
            tag_kind: TemplateTagKind::Taint,
            name: &taint.key,
            origin: Origin::Default,
            true_value: Some(&format_taint(taint)),
        });
        Cause {
            reason: CauseReason::InVain,
            name: taint.key.clone(),
            at_fault: AtFault::Autoscaler,
            message: format!(
                "The pod does not tolerate {described}. A real node has that taint, and the \
                 autoscaler does not know it."
            ),
            remedy: tolerate(taint).followed_by(correction),
            summary: format!("real nodes have the taint {described}"),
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

fn tolerate(taint: &Taint) -> Remedy {
    let tolerations = json!([{
        "key": taint.key,
        "operator": "Equal",
        "value": taint.value,
        "effect": taint.effect,
    }]);
    let snippet = format!("tolerations: {}", printable_json(&tolerations.to_string()));
    Remedy::new("If the pod is meant to run there, add to it:").with_snippet(snippet)
}
