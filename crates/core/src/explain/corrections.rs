//! Remedies that change a group's tags, so that the autoscaler finds the group and assumes the
//! right node.

use serde_json::json;

use super::{group::GroupModel, remedy::Remedy};
use crate::{
    autoscaler::{DiscoveryTag, FactSource, Known, Origin, commands, is_tagged_by_default},
    inventory::TemplateTagKind,
    policy::{is_excluded_for, is_explicit},
    report::{ShellCommand, printable_json},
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
            return Remedy::new("To remove that tag, run:").with_command(command);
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
            Some(value) if mistake.tag_kind != TemplateTagKind::Taint => self.declaration(
                "To correct the value",
                mistake.tag_kind,
                mistake.name,
                value,
            ),
            _ => Remedy::new(format!("See why no policy corrects the tag {key}:"))
                .with_command(ShellCommand::new(["kubectl", "describe", "ngtp"])),
        }
    }

    /// Returns `None` if the tag only needs another value.
    fn correct_asg_tag(&self, mistake: Mistake, key: &str) -> Option<Remedy> {
        let entry = self.entry_of(key);
        if let Some(entry) = entry
            && !entry.owner.dormant
            && is_explicit(entry.source)
        {
            let policy = &entry.owner.policy;
            let advice = format!("The policy {policy:?} sets that tag. Correct it there.");
            return Some(Remedy::new(advice));
        }

        let delete = commands::delete_asg_tag(&self.facts.snapshot.cluster, self.facts.asg, key);
        let evidence = self.evidence_against_tag(mistake.tag_kind, mistake.name);
        if entry.is_none() && evidence.is_some() {
            let prune = self.policy_snippet("No policy owns the tag. To remove it", "prune: true");
            return Some(prune.followed_by(Remedy::new("Or run:").with_command(delete)));
        }
        if mistake.true_value.is_none() {
            return Some(Remedy::new("To remove the tag, run:").with_command(delete));
        }
        None
    }

    /// Returns `None` unless the controller knows the value, and would write it if a policy
    /// asked for it.
    fn have_tag_written(&self, mistake: Mistake) -> Option<Remedy> {
        let name = mistake.name;
        if mistake.true_value.is_some()
            && let Some(remedy) = self.end_exclusion(name)
        {
            return Some(remedy);
        }
        let has_source = match mistake.tag_kind {
            TemplateTagKind::Label => match self.real.label(name) {
                Known::Present(label) if is_tagged_by_default(&self.real, &label) => true,
                Known::Present(label) if label.source == FactSource::Learned => {
                    return Some(self.have_learned_label_written(name));
                }
                _ => false,
            },
            TemplateTagKind::Taint => self.real.taint(name).is_some(),
            TemplateTagKind::Resource => matches!(self.real.amount(name), Known::Present(_)),
        };
        let lacks_policy = self.template_policy.is_none();
        (has_source && lacks_policy).then(|| self.policy_snippet(TO_HAVE_IT_WRITTEN, ""))
    }

    fn have_learned_label_written(&self, name: &str) -> Remedy {
        if self.pending_requests().slots_for_new_labels(&self.real) == 0 {
            return Remedy::new("The ASG has no room for the tag. Remove another tag from it.");
        }
        let listing = self.policy_snippet(TO_HAVE_IT_WRITTEN, &self.learn_list_with(name));
        if self.takes_label_requests {
            return listing;
        }
        listing.followed_by(Remedy::new(
            "No list is needed if the policy enforces and the controller watches pods (watchPods). \
             The tag is then written once a pod that fits the group is pending.",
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

    /// A list replaces the one in the policy, so it must keep the names that are there.
    fn learn_list_with(&self, label: &str) -> String {
        let template = self
            .template_policy
            .and_then(|it| it.node_template.as_ref());
        let mut labels = match template {
            Some(template) => template.spec.learn.labels.clone(),
            None => Vec::new(),
        };
        if !labels.iter().any(|listed| listed == label) {
            labels.push(label.to_owned());
        }
        format!("learn: {{labels: {}}}", json!(labels))
    }

    /// How to declare a label or resource in a policy. `purpose` starts the sentence.
    pub(super) fn declaration(
        &self,
        purpose: &str,
        tag_kind: TemplateTagKind,
        name: &str,
        value: &str,
    ) -> Remedy {
        if let Some(remedy) = self.planned_change(&tag_kind.key(name)) {
            return remedy;
        }
        let field = if tag_kind == TemplateTagKind::Label {
            "labels"
        } else {
            "resources"
        };
        let members = format!("{field}: {{{}: {}}}", json!(name), json!(value));
        self.policy_snippet(purpose, &members)
    }

    /// `purpose` starts the sentence, and `members` go into the policy's `nodeTemplate`.
    fn policy_snippet(&self, purpose: &str, members: &str) -> Remedy {
        let advice = match self.template_policy {
            Some(policy) => format!("{purpose}, add to the policy {:?}:", policy.name),
            None => format!("{purpose}, apply a policy that selects this group, with:"),
        };
        let members = printable_json(members);
        Remedy::new(advice).with_snippet(format!("autoscaler: {{nodeTemplate: {{{members}}}}}"))
    }

    /// The remedy if a policy already wants to change the tag.
    pub(super) fn planned_change(&self, key: &str) -> Option<Remedy> {
        let change = self.planned_changes.get(key)?;
        let policy = change.policy.as_str();
        if change.is_audited {
            let advice = format!(
                "The policy {policy:?} would fix the tag, but is in Audit. To enforce it, run:"
            );
            let patch = r#"{"spec": {"mode": "Enforce"}}"#;
            let words = [
                "kubectl", "patch", "ngtp", policy, "--type", "merge", "-p", patch,
            ];
            return Some(Remedy::new(advice).with_command(ShellCommand::new(words)));
        }
        let advice =
            format!("The policy {policy:?} is about to fix the tag. If it does not, see why:");
        let command = ShellCommand::new(["kubectl", "describe", "ngtp", policy]);
        Some(Remedy::new(advice).with_command(command))
    }

    /// `missing` are the tags that the autoscaler's flags ask for and the ASG lacks.
    pub(super) fn discovery_remedy(&self, missing: &[&DiscoveryTag]) -> Remedy {
        if let Some(policy) = self.hiding_policy() {
            let advice = format!(
                "The policy {policy:?} hides the group with discovery: Disabled. To undo that, run:"
            );
            let command = ShellCommand::new(["kubectl", "delete", "ngtp", policy]);
            return Remedy::new(advice).with_command(command);
        }
        if let Some(first) = missing.first() {
            if first.value.is_none()
                && let Some(remedy) = self.planned_change(&first.key)
            {
                return remedy;
            }
            let cluster = &self.facts.snapshot.cluster.name;
            let is_added = |it: &&DiscoveryTag| it.is_added_when_enabled(cluster, self.facts.tags);
            if missing.iter().all(is_added) {
                return Remedy::new("Add to a policy that selects this group:")
                    .with_snippet("autoscaler: {discovery: Enabled}".to_owned());
            }
        }
        Remedy::new("Make the ASG's tags and the autoscaler's --node-group-auto-discovery agree.")
    }
}
