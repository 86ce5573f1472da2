//! Remedies that add to a policy, or are one.
//!
//! A declaration is true of one group, and would give every other group that its policy selects a
//! false tag. So it goes only into a policy that selects that group by name, and no other.

use serde_json::{Value, json};

use super::{group::GroupModel, remedy::Remedy, setting::Setting};
use crate::{
    api::GroupKind,
    inventory::{Observed, TemplateTagKind, keys, short_hash},
    policy::{Globs, Policies, Policy},
};

/// Stands where the user must put a group's name. Left as it is, it selects no group.
const NAME_TO_FILL_IN: &str = "<node group>";

/// A label or a resource, with the value that a policy should declare for it.
#[derive(Clone, Copy)]
pub(super) struct Declaration<'a> {
    pub tag_kind: TemplateTagKind,
    pub name: &'a str,
    pub value: &'a str,
}

impl Declaration<'_> {
    fn as_setting(self) -> Setting {
        let field = if self.tag_kind == TemplateTagKind::Label {
            "labels"
        } else {
            "resources"
        };
        Setting::node_template(json!({field: {self.name: self.value}}))
    }

    /// A policy in which the user fills in the group. `groups` are those that it may be.
    pub fn for_a_group_to_be_named(self, advice: &str, groups: &[&GroupModel]) -> Remedy {
        let Some(first) = groups.first() else {
            return Remedy::default();
        };
        let precedences = groups.iter().map(|group| group.template_precedence());
        let new = NewPolicy {
            group: None,
            may_be_managed: groups
                .iter()
                .any(|it| it.facts.group.kind == GroupKind::Managed),
            may_be_self_managed: groups
                .iter()
                .any(|it| it.facts.group.kind == GroupKind::SelfManaged),
            precedence: precedences.min().unwrap_or_default(),
            topic: self.name,
            setting: self.as_setting(),
        };
        new.after(Remedy::new(advice), first.policies)
    }
}

/// A whole policy for one group.
struct NewPolicy<'a> {
    /// `None` leaves the name to the user.
    group: Option<&'a str>,
    may_be_managed: bool,
    may_be_self_managed: bool,
    precedence: i32,
    /// What the policy is about, for its name.
    topic: &'a str,
    setting: Setting,
}

impl NewPolicy<'_> {
    fn after(self, advice: Remedy, existing: &Policies) -> Remedy {
        let kinds = match (self.may_be_managed, self.may_be_self_managed) {
            (_, false) => "",
            (false, true) => "kinds: [SelfManaged], ",
            (true, true) => "kinds: [Managed, SelfManaged], ",
        };
        let names = json!([self.group.unwrap_or(NAME_TO_FILL_IN)]);
        let mut members = vec![format!("selector: {{{kinds}names: {names}}}")];
        if self.precedence != 0 {
            members.push(format!("precedence: {}", self.precedence));
        }
        let name = self.unused_name(existing);
        if self.group.is_none() {
            // The user may have guessed wrong, and deleting the policy must then take the tag away.
            members.push("deletionPolicy: Delete".to_owned());
        }
        members.push(self.setting.to_string());
        advice.with_policy(name, &members)
    }

    /// Applying a policy replaces any other of its name. The hash keeps the policies of two
    /// remedies apart.
    fn unused_name(&self, existing: &Policies) -> String {
        let group = self.group.unwrap_or("declare");
        let topic = self.topic.rsplit('/').next().unwrap_or_default();
        let mut hash = short_hash(format!("{group} {}", self.setting));
        loop {
            let name = format!("{}-{}-{}", as_name(group), as_name(topic), &hash[..4]);
            if !existing.0.contains_key(&name) {
                return name;
            }
            hash = short_hash(hash);
        }
    }
}

/// The text as a part of an object's name.
fn as_name(text: &str) -> String {
    const LONGEST: usize = 28;
    let convert = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    let name: String = text.chars().take(LONGEST).map(convert).collect();
    match name.trim_matches('-') {
        "" => "group".to_owned(),
        name => name.to_owned(),
    }
}

impl GroupModel<'_> {
    /// How to declare something that is known to be true of this group. `purpose` starts the
    /// sentence.
    pub(super) fn declaration_remedy(&self, purpose: &str, declaration: Declaration) -> Remedy {
        let precedence = self.template_precedence();
        self.setting_for_this_group(
            purpose,
            declaration.name,
            declaration.as_setting(),
            precedence,
        )
    }

    /// Puts `setting` into the group's own policy, or else into a new one of this precedence.
    pub(super) fn setting_for_this_group(
        &self,
        purpose: &str,
        topic: &str,
        setting: Setting,
        precedence: i32,
    ) -> Remedy {
        let is_own = |policy: &&Policy| {
            policy.enforces()
                && policy.spec.precedence >= precedence
                && self.is_named_alone_by(policy)
        };
        let has_template = |policy: &&Policy| policy.node_template.is_some();
        let own = self.policies.active().filter(is_own);
        match own.max_by_key(has_template) {
            Some(policy) => add_to_policy(purpose, policy, &setting),
            None => self.new_policy(purpose, topic, setting, precedence),
        }
    }

    /// `members` go into a `nodeTemplate`. They must act on each group's own evidence, as `prune`
    /// and `learn` do, because the policy may select other groups too.
    pub(super) fn own_evidence_remedy(&self, purpose: &str, members: Value) -> Remedy {
        let setting = Setting::node_template(members);
        match self.enforcing_template_policy {
            Some(policy) => add_to_policy(purpose, policy, &setting),
            None => self.setting_for_this_group(
                purpose,
                "template",
                setting,
                self.template_precedence(),
            ),
        }
    }

    fn new_policy(&self, purpose: &str, topic: &str, setting: Setting, precedence: i32) -> Remedy {
        let kind = self.facts.group.kind;
        let is_name_unique = self.is_name_unique();
        let new = NewPolicy {
            group: is_name_unique.then(|| self.name()),
            may_be_managed: kind == GroupKind::Managed,
            may_be_self_managed: kind == GroupKind::SelfManaged,
            precedence,
            topic,
            setting,
        };
        let advice = if is_name_unique {
            format!("{purpose}, apply this policy:")
        } else {
            format!(
                "{purpose}, apply this policy with a selector for this group alone. The group's \
                 name would select another group too:"
            )
        };
        new.after(Remedy::new(advice), self.policies)
    }

    /// A lower precedence could lose to a policy that is there, and a higher one would escape that
    /// policy's `exclude` list.
    fn template_precedence(&self) -> i32 {
        let precedences = self.template_policies.iter().map(|it| it.spec.precedence);
        precedences.max().unwrap_or_default()
    }

    /// An ASG's name may hold the wildcards of a glob, and two ASGs may have one name from eksctl.
    fn is_name_unique(&self) -> bool {
        if self.facts.group.kind == GroupKind::Managed {
            return true;
        }
        let as_glob = Globs::new(&[self.name()]);
        !self
            .other_groups()
            .any(|other| as_glob.matches(other.name()))
    }

    fn other_groups(&self) -> impl Iterator<Item = &Observed> {
        let is_this = |other: &&Observed| match other {
            // All the ASGs of a managed group count as that group.
            Observed::Read { group, .. } if group.kind == GroupKind::Managed => {
                group.arn == self.facts.group.arn && group.name == self.name()
            }
            Observed::Read { asg, .. } => asg.name == self.facts.asg.name,
            Observed::NoAsgYet(_) | Observed::Unreadable { .. } => false,
        };
        self.facts
            .snapshot
            .groups
            .iter()
            .filter(move |it| !is_this(it))
    }

    /// Whether the policy selects this group and no other that there is today.
    pub(super) fn is_selected_alone_by(&self, policy: &Policy) -> bool {
        let selector = &policy.selector;
        let may_select = |other: &Observed| match other {
            Observed::Read { group, .. } | Observed::NoAsgYet(group) => {
                selector.matches(group) != Some(false)
            }
            Observed::Unreadable { name, .. } => {
                selector.may_match(GroupKind::Managed, name)
                    || selector.may_match(GroupKind::SelfManaged, name)
            }
        };
        selector.matches(self.facts.group) == Some(true) && !self.other_groups().any(may_select)
    }

    /// Whether the policy selects this group by its name, so that it selects no later group either.
    pub(super) fn is_named_alone_by(&self, policy: &Policy) -> bool {
        let selector = &policy.spec.selector;
        let by_names = matches!(selector.names.as_deref(), Some([name]) if name == self.name());
        let by_label = selector.match_labels.contains_key(keys::NODE_GROUP_LABEL);
        (by_names || by_label) && self.is_selected_alone_by(policy)
    }
}

fn add_to_policy(purpose: &str, policy: &Policy, setting: &Setting) -> Remedy {
    let name = &policy.name;
    let whole = setting.added_to(policy);
    let advice = if whole == *setting {
        format!("{purpose}, add this to the policy {name:?}:")
    } else {
        format!("{purpose}, put this in place of autoscaler in the policy {name:?}:")
    };
    Remedy::new(advice).with_snippet(&whole.to_string())
}
