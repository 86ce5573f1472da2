//! What to paste so that the autoscaler imagines a label, taint or resource rightly.

use serde_json::json;

use super::{
    group::{GroupModel, TagInfo},
    imagined::Origin,
};
use crate::{
    api::{Owner, Source},
    autoscaler::{commands, is_windows_label},
    inventory::keys::{self, Facet},
    policy::is_explicit,
    report::printable_json,
};

impl GroupModel<'_> {
    /// `members` are those of `nodeTemplate`.
    fn policy_lines(&self, purpose: &str, members: &str) -> String {
        let place = match &self.policy {
            Some((name, _)) => format!("add to the policy {name:?}"),
            None => "apply a policy that selects this group, with".to_owned(),
        };
        format!("{purpose}, {place}:\n    autoscaler: {{nodeTemplate: {{{members}}}}}")
    }

    /// If a policy is already set to change this tag.
    pub(super) fn unmade_change(&self, key: &str) -> Option<String> {
        let (policy, is_audited) = self.unmade_changes.get(key)?;
        Some(match is_audited {
            true => format!(
                "The policy {policy:?} would mend it, but is in Audit. To enforce it, run:\n    \
                 kubectl patch ngtp {policy} --type merge -p '{{\"spec\": {{\"mode\": \"Enforce\"}}}}'"
            ),
            false => format!(
                "The policy {policy:?} is set to mend it. If that does not happen, see why:\n    kubectl describe ngtp {policy}"
            ),
        })
    }

    /// `lacking` are the tags that the autoscaler's flags ask for.
    pub(super) fn discovery_remedy(&self, lacking: &[String]) -> String {
        let usual = keys::discovery(&self.cluster.name);
        let is_usual = |tag: &String| {
            usual.iter().any(|(key, value)| {
                *tag == *key || (*tag == format!("{key}={value}") && !self.tags.contains_key(key))
            })
        };
        let remedy = match (
            &self.hidden_by,
            lacking.first().and_then(|key| self.unmade_change(key)),
        ) {
            (Some(policy), _) => Some(format!(
                "The policy {policy:?} hides it with discovery: Disabled. To undo that, run:\n    kubectl delete ngtp {policy}"
            )),
            (None, None) if !lacking.is_empty() && lacking.iter().all(is_usual) => Some(
                "Add to a policy that selects this group:\n    autoscaler: {discovery: Enabled}"
                    .to_owned(),
            ),
            (None, unmade) => unmade,
        };
        remedy.unwrap_or_else(|| {
            "Make the ASG's tags and the autoscaler's --node-group-auto-discovery agree.".to_owned()
        })
    }

    /// To say in a policy that nodes have it.
    pub(super) fn declaration(
        &self,
        purpose: &str,
        facet: Facet,
        name: &str,
        value: &str,
    ) -> String {
        let field = if facet == Facet::Label {
            "labels"
        } else {
            "resources"
        };
        let declared = || {
            self.policy_lines(
                purpose,
                &printable_json(&format!("{field}: {{{}: {}}}", json!(name), json!(value))),
            )
        };
        self.unmade_change(&facet.key(name))
            .unwrap_or_else(declared)
    }

    /// For a fact that the autoscaler has wrong. `truth` is the value that a tag should have, if any.
    pub(super) fn correction(
        &self,
        facet: Facet,
        name: &str,
        origin: Origin,
        truth: Option<&str>,
    ) -> String {
        let key = facet.key(name);
        let (tag, source) = (
            self.tags.get(&key).filter(|_| origin == Origin::AsgTag),
            self.real.sources.get(&key),
        );
        if origin == Origin::NodeGroupTag {
            return format!(
                "To remove that tag, run:\n    {}",
                commands::delete_group_tag(self.cluster, &self.group, &key)
            );
        }
        if let Some(remedy) = self.unmade_change(&key) {
            return remedy;
        }
        let delete = || commands::delete_asg_tag(self.cluster, self.asg, &key);
        match (tag, truth) {
            (
                Some(TagInfo {
                    owner:
                        Some((
                            Owner {
                                policy,
                                dormant: false,
                            },
                            source,
                        )),
                    ..
                }),
                _,
            ) if is_explicit(*source) => {
                format!("The policy {policy:?} spells that tag out. Correct it there.")
            }
            (
                Some(TagInfo {
                    owner: None,
                    false_since: Some(_),
                    ..
                }),
                _,
            ) => {
                format!(
                    "{}\nOr run:\n    {}",
                    self.policy_lines("No policy owns it. To remove it", "prune: true"),
                    delete()
                )
            }
            (Some(_), None) => format!("To remove it, run:\n    {}", delete()),
            (None, _)
                if source == Some(&Source::Learned)
                    && facet == Facet::Label
                    && !(is_windows_label(name) && truth == Some("windows")) =>
            {
                let listed = self
                    .policy
                    .iter()
                    .flat_map(|(_, listed)| listed)
                    .map(String::as_str)
                    .chain([name]);
                self.policy_lines(
                    "To have it written",
                    &printable_json(&format!(
                        "learn: {{labels: {}}}",
                        json!(listed.collect::<Vec<_>>())
                    )),
                )
            }
            (None, _) if source.is_some() && self.policy.is_none() => {
                self.policy_lines("To have it written", "")
            }
            (_, Some(truth)) if facet != Facet::Taint => {
                self.declaration("To correct it", facet, name, truth)
            }
            (_, Some(_)) | (None, None) => {
                format!("See why no policy corrects the tag {key}:\n    kubectl describe ngtp")
            }
        }
    }
}
