//! Remedies that change a group's tags, so that the autoscaler assumes the right node.

use serde_json::{Value, json};

use super::{group::GroupModel, policy_remedies::Declaration, remedy::Remedy};
use crate::{
    autoscaler::{FactSource, Known, Origin, commands, is_tagged_by_default},
    inventory::{TemplateTagKind, keys},
    policy::{Policy, is_excluded_for, is_explicit},
    report::ShellCommand,
};

const TO_HAVE_IT_WRITTEN: &str = "To have the tag written";

/// What the autoscaler has wrong about one label, taint or resource.
#[derive(Clone, Copy)]
pub(super) struct Mistake<'a> {
    pub tag_kind: TemplateTagKind,
    pub name: &'a str,
    /// Where the autoscaler has its value from.
    pub origin: Origin,
    /// The value that a true tag would have. It is `None` if there should be no tag.
    pub true_value: Option<&'a str>,
}

impl GroupModel<'_> {
    pub(super) fn correction(&self, mistake: Mistake) -> Remedy {
        let key = mistake.tag_kind.key(mistake.name);
        if mistake.origin == Origin::NodeGroupTag {
            let cluster = &self.facts.snapshot.cluster;
            let command = commands::delete_group_tag(cluster, self.facts.group, &key);
            return Remedy::new("To remove that tag, run:").with_command(&command);
        }
        if let Some(remedy) = self.planned_change(&key) {
            return remedy;
        }

        let specific = if mistake.origin == Origin::AsgTag && self.facts.tags.contains_key(&key) {
            self.correct_asg_tag(mistake, &key)
        } else {
            self.have_tag_written(mistake)
        };
        if let Some(remedy) = specific {
            return remedy;
        }
        match mistake.true_value {
            Some(value) if mistake.tag_kind != TemplateTagKind::Taint => {
                let declaration = Declaration {
                    tag_kind: mistake.tag_kind,
                    name: mistake.name,
                    value,
                };
                self.declaration_remedy("To set the right value", declaration)
            }
            _ => Remedy::new(format!("See why no policy corrects the tag {key}:"))
                .with_command(&ShellCommand::new(["kubectl", "describe", "ngtp"])),
        }
    }

    /// Returns `None` if the tag only needs another value.
    fn correct_asg_tag(&self, mistake: Mistake, key: &str) -> Option<Remedy> {
        let entry = self.entry_of(key);
        if let Some(entry) = entry
            && !entry.owner.dormant
            && is_explicit(entry.source)
        {
            return Some(self.correct_declaration(&entry.owner.policy));
        }

        let delete = commands::delete_asg_tag(&self.facts.snapshot.cluster, self.facts.asg, key);
        let evidence = self.evidence_against_tag(mistake.tag_kind, mistake.name);
        if entry.is_none() && evidence.is_some() {
            let prune =
                self.own_evidence_remedy("To remove wrong tags", self.prune_members(mistake));
            return Some(prune.followed_by(Remedy::new("Or run:").with_command(&delete)));
        }
        if mistake.true_value.is_none() {
            return Some(Remedy::new("To remove the tag, run:").with_command(&delete));
        }
        None
    }

    /// Removing a wrong tag is not enough if the right one is written only for a listed label.
    fn prune_members(&self, mistake: Mistake) -> Value {
        if mistake.tag_kind == TemplateTagKind::Label
            && let Known::Present(label) = self.real.label(mistake.name)
            && label.source == FactSource::Learned
        {
            return json!({"prune": true, "learn": {"labels": [mistake.name]}});
        }
        json!({"prune": true})
    }

    fn correct_declaration(&self, name: &str) -> Remedy {
        if self
            .policy_named(name)
            .is_some_and(|it| self.is_selected_alone_by(it))
        {
            return Remedy::new(format!(
                "The policy {name:?} sets that tag. Correct it there."
            ));
        }
        Remedy::new(format!(
            "The policy {name:?} sets that tag on other groups too. Move the setting into a \
             policy that selects only the groups whose nodes really have it."
        ))
    }

    /// Returns `None` unless the controller knows the value, and would write it if a policy
    /// asked for it.
    fn have_tag_written(&self, mistake: Mistake) -> Option<Remedy> {
        let name = mistake.name;
        if mistake.true_value.is_some() {
            if let Some(remedy) = self.end_exclusion(name) {
                return Some(remedy);
            }
            if self.pending_requests().slots_for_new_labels(&self.real) == 0 {
                return Some(Remedy::new(
                    "The ASG has no room for the tag. Remove another tag from it.",
                ));
            }
        }
        let needs_only_a_policy = match mistake.tag_kind {
            TemplateTagKind::Label => match self.real.label(name) {
                Known::Present(label) if is_tagged_by_default(&self.real, &label) => true,
                Known::Present(label) if label.source == FactSource::Learned => {
                    return Some(self.have_learned_label_written(mistake));
                }
                _ => false,
            },
            TemplateTagKind::Taint => match self.real.taint(name) {
                Some(taint) if taint.source == FactSource::Learned => {
                    let members = json!({"learn": {"taints": [name]}});
                    return Some(self.own_evidence_remedy(TO_HAVE_IT_WRITTEN, members));
                }
                taint => taint.is_some(),
            },
            TemplateTagKind::Resource => matches!(self.real.amount(name), Known::Present(_)),
        };
        let lacks_policy = self.enforcing_template_policy.is_none();
        (needs_only_a_policy && lacks_policy)
            .then(|| self.own_evidence_remedy(TO_HAVE_IT_WRITTEN, json!({})))
    }

    fn have_learned_label_written(&self, mistake: Mistake) -> Remedy {
        let members = json!({"learn": {"labels": [mistake.name]}});
        let listing = self.own_evidence_remedy(TO_HAVE_IT_WRITTEN, members);
        if self.takes_label_requests {
            return listing;
        }
        listing.followed_by(Remedy::new(
            "You need not list the label if the policy enforces and the controller watches pods \
             (watchPods). The tag is then written once a pod that fits the group is pending.",
        ))
    }

    /// The remedy if the tag is missing because every policy that would write it excludes it.
    fn end_exclusion(&self, name: &str) -> Option<Remedy> {
        let policies = &self.template_policies;
        if !policies
            .iter()
            .all(|it| is_excluded_for(it, name, policies))
        {
            return None;
        }
        let policy = policies
            .iter()
            .find(|it| is_excluded_for(it, name, &[it]))?;
        Some(Remedy::new(format!(
            "The policy {:?} excludes {name:?}. {TO_HAVE_IT_WRITTEN}, take it out of \
             autoscaler.nodeTemplate.exclude there.",
            policy.name
        )))
    }

    /// The remedy if a policy already wants to change the tag, and it is safe to let it.
    pub(super) fn planned_change(&self, key: &str) -> Option<Remedy> {
        let change = self.planned_changes.get(key)?;
        let name = change.policy.as_str();
        if !change.is_audited {
            let advice =
                format!("The policy {name:?} is about to fix the tag. If it does not, see why:");
            let command = ShellCommand::new(["kubectl", "describe", "ngtp", name]);
            return Some(Remedy::new(advice).with_command(&command));
        }
        let policy = self.policy_named(name)?;
        if declares_for_autoscaler(policy) && !self.is_selected_alone_by(policy) {
            return None;
        }
        let advice = format!(
            "The policy {name:?} would fix the tag, but is in Audit. Its status shows all that it \
             would change. To enforce it, run:"
        );
        let patch = r#"{"spec": {"mode": "Enforce"}}"#;
        let words = [
            "kubectl", "patch", "ngtp", name, "--type", "merge", "-p", patch,
        ];
        Some(Remedy::new(advice).with_command(&ShellCommand::new(words)))
    }

    pub(super) fn policy_named(&self, name: &str) -> Option<&Policy> {
        self.policies.0.get(name)?.active()
    }
}

/// Whether the policy tells the autoscaler anything that is not drawn from each group's evidence.
fn declares_for_autoscaler(policy: &Policy) -> bool {
    let spec = &policy.spec;
    let set_keys = spec.tags.keys().chain(spec.group_only_tags.keys());
    if set_keys
        .chain(&spec.remove_tags)
        .any(|key| keys::is_for_autoscaler(key))
    {
        return true;
    }
    let Some(autoscaler) = &spec.autoscaler else {
        return false;
    };
    let declares_a_node = autoscaler.node_template.as_ref().is_some_and(|template| {
        !template.labels.is_empty() || !template.taints.is_empty() || !template.resources.is_empty()
    });
    declares_a_node || autoscaler.discovery.is_some()
}
