//! Remembers what was said about a group's nodes and turned out to be false.
//!
//! The node group, its user data and the ASG's node-template tags all make *statements* about the
//! nodes: "they have the label `rack=a`", "they have the taint `warming=true:NoSchedule`". While
//! nodes run, each statement is checked against those that have *settled*, which a node has once it
//! has been Ready for two minutes. One node can bear a statement out. If none does, and it is not
//! too early to tell, the group's state records a [`Contradiction`]. The record stays when the
//! group is back at zero, which is when Cluster Autoscaler relies on the tags.
//!
//! For example, a node group has the taint `warming=true:NoSchedule`, and an agent removes that
//! taint from each node once its caches are warm. A tag for the taint would make the autoscaler
//! think that no pod fits, and leave the group stuck at zero. The first settled node lacks the
//! taint, so the statement is contradicted, and from then on the taint gets no tag.
//!
//! The controller writes no tag for a contradicted statement. If someone else has written one, that
//! is reported, and `prune` removes it. A contradiction ends when a node bears the statement out
//! after all, or when nodes run and nothing makes the statement any longer.
//!
//! A taint that nodes remove at start-up is the exception, because each new node has it for a
//! while. Its record ends only when the configuration changes: when the taint is taken out of the
//! node group or its user data, or when a taint that was only seen on nodes is put in there.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::{derived_labels, names::is_per_node_label};
use crate::{
    api::{Contradiction, Source, Taint, limits},
    inventory::{GroupFacts, GroupStatus, Node, TemplateTagKind, format_taint},
    policy::NodeTemplate,
};

/// Once a node has been Ready for this long, operators and device plugins have had their time to
/// add labels and resources to it.
pub(super) const FULLY_STARTED_AFTER: SignedDuration = SignedDuration::from_mins(30);

/// This bounds the size of a state. Past it, further statements go on being believed.
const MOST_CONTRADICTIONS: usize = 2 * limits::LIST;

/// Whether nodes contradicted what a node-template tag with this name and value would say.
pub(super) fn is_contradicted(
    facts: GroupFacts,
    tag_kind: TemplateTagKind,
    name: &str,
    value: &str,
) -> bool {
    let value = recorded_value(facts, tag_kind, value);
    recorded(facts)
        .iter()
        .any(|it| it.value == value && TemplateTagKind::of(&it.key) == Some((tag_kind, name)))
}

pub(super) fn is_taint_contradicted(facts: GroupFacts, taint: &Taint) -> bool {
    is_contradicted(
        facts,
        TemplateTagKind::Taint,
        &taint.key,
        &format_taint(taint),
    )
}

fn recorded(facts: GroupFacts<'_>) -> &[Contradiction] {
    facts.learned().map_or(&[], |it| &it.contradicted)
}

/// A statement about a resource says only that nodes of one instance type have some of it. So its
/// record holds that type in place of the amount, or nothing if the group names no type.
fn recorded_value<'a>(facts: GroupFacts<'a>, tag_kind: TemplateTagKind, value: &'a str) -> &'a str {
    match tag_kind {
        TemplateTagKind::Label | TemplateTagKind::Taint => value,
        TemplateTagKind::Resource => facts.assumed_type_name().unwrap_or_default(),
    }
}

/// One thing that is said about the group's nodes, in the form in which a state records it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Statement {
    /// The key that a node-template tag for it has.
    key: String,
    /// A label's value, a taint's `value:Effect`, or the instance type that has a resource.
    value: String,
}

impl Statement {
    fn new(facts: GroupFacts, tag_kind: TemplateTagKind, name: &str, value: &str) -> Self {
        Self {
            key: tag_kind.key(name),
            value: recorded_value(facts, tag_kind, value).to_owned(),
        }
    }

    fn of_taint(facts: GroupFacts, taint: &Taint) -> Self {
        Self::new(
            facts,
            TemplateTagKind::Taint,
            &taint.key,
            &format_taint(taint),
        )
    }

    fn is_subject_of(&self, contradiction: &Contradiction) -> bool {
        self.key == contradiction.key && self.value == contradiction.value
    }
}

/// Brings the group's `contradictions` up to date. `nodes` are its settled nodes that were
/// launched with its current user data, and `templates` are those of its policies.
pub(super) fn update(
    contradictions: &mut Vec<Contradiction>,
    facts: GroupFacts,
    nodes: &[&Node],
    templates: &[&NodeTemplate],
) {
    // Without the user data, a statement that it makes would look withdrawn.
    if facts.own_user_data().is_err() {
        return;
    }
    let configured_taints: Vec<_> = facts
        .configured_taints()
        .into_iter()
        .map(|taint| Statement::of_taint(facts, taint))
        .collect();

    // A taint that was since added to the configuration, or removed from it, is judged afresh.
    // Labels and resources never count as configured, so their records all stay.
    contradictions.retain(|contradiction| {
        let is_configured = configured_taints
            .iter()
            .any(|it| it.is_subject_of(contradiction));
        let was_configured = contradiction.configured;
        is_configured == was_configured
    });
    if nodes.is_empty() {
        return;
    }

    let statements = all_statements(facts, templates);
    // A record ends with its statement, unless `shed` marks it as a taint removed at start-up.
    contradictions.retain(|contradiction| {
        contradiction.shed || statements.iter().any(|it| it.is_subject_of(contradiction))
    });

    for statement in statements {
        match check(&statement, facts, nodes) {
            Outcome::BorneOut => {
                contradictions.retain(|it| it.shed || !statement.is_subject_of(it));
            }
            Outcome::Contradicted => {
                let is_new = !contradictions.iter().any(|it| statement.is_subject_of(it));
                if is_new && contradictions.len() < MOST_CONTRADICTIONS {
                    let is_configured = configured_taints.contains(&statement);
                    contradictions.push(record(statement, is_configured, facts));
                }
            }
            Outcome::TooEarlyToTell => {}
        }
    }
    contradictions.sort();
}

/// Everything that the tags, the policies, the node group and its user data say about the nodes.
fn all_statements(facts: GroupFacts, templates: &[&NodeTemplate]) -> BTreeSet<Statement> {
    let mut statements = BTreeSet::new();
    let mut add = |tag_kind: TemplateTagKind, name: &str, value: &str| {
        // One node's zone or host name says nothing against another's.
        if tag_kind != TemplateTagKind::Label || !is_per_node_label(name) {
            statements.insert(Statement::new(facts, tag_kind, name, value));
        }
    };
    // The foreign tags include those that we replaced or removed, and may have to put back.
    for (key, tag) in facts.tags.iter().chain(facts.foreign_tags.iter()) {
        if let Some((tag_kind, name)) = TemplateTagKind::of(key) {
            add(tag_kind, name, &tag.value);
        }
    }
    // People sometimes put node-template tags on the node group instead of its ASG.
    for tag in facts.group.misplaced_tags() {
        add(tag.tag_kind, tag.name, tag.value);
    }
    for (name, value) in &facts.group.labels {
        add(TemplateTagKind::Label, name, value);
    }
    if let Ok(user_data) = facts.own_user_data() {
        for (name, value) in user_data.labels.iter().chain(&user_data.script_labels) {
            add(TemplateTagKind::Label, name, value);
        }
        for taint in &user_data.script_taints {
            add(TemplateTagKind::Taint, &taint.key, &format_taint(taint));
        }
    }
    for (name, value) in derived_labels::unknown_to_autoscaler(facts) {
        add(TemplateTagKind::Label, name, value);
    }
    for declared in templates.iter().map(|template| &template.spec) {
        for (name, value) in &declared.labels {
            add(TemplateTagKind::Label, name, value);
        }
        for name in declared.resources.keys() {
            add(TemplateTagKind::Resource, name, "");
        }
    }
    for taint in facts.configured_taints() {
        statements.insert(Statement::of_taint(facts, taint));
    }
    statements
}

/// What the nodes show about one statement.
enum Outcome {
    BorneOut,
    Contradicted,
    TooEarlyToTell,
}

fn check(statement: &Statement, facts: GroupFacts, nodes: &[&Node]) -> Outcome {
    match TemplateTagKind::of(&statement.key) {
        Some((TemplateTagKind::Label, name)) => check_label(name, &statement.value, facts, nodes),
        Some((TemplateTagKind::Taint, key)) => check_taint(key, &statement.value, facts, nodes),
        Some((TemplateTagKind::Resource, name)) => {
            check_resource(name, &statement.value, facts, nodes)
        }
        None => Outcome::TooEarlyToTell,
    }
}

pub(super) fn is_fully_started(node: &Node, facts: GroupFacts) -> bool {
    node.has_been_ready(FULLY_STARTED_AFTER, facts.snapshot.now)
}

fn check_label(name: &str, value: &str, facts: GroupFacts, nodes: &[&Node]) -> Outcome {
    let mut outcome = Outcome::TooEarlyToTell;
    for node in nodes {
        match node.labels.get(name) {
            Some(found) if found == value => return Outcome::BorneOut,
            Some(_) => outcome = Outcome::Contradicted,
            None if is_fully_started(node, facts) => outcome = Outcome::Contradicted,
            // An operator may have yet to add the label.
            None => {}
        }
    }
    outcome
}

fn check_taint(key: &str, value_and_effect: &str, facts: GroupFacts, nodes: &[&Node]) -> Outcome {
    let mut is_on_a_young_node = false;
    for node in nodes {
        if node
            .taint(key)
            .is_some_and(|it| format_taint(it) == value_and_effect)
        {
            if is_fully_started(node, facts) {
                return Outcome::BorneOut;
            }
            is_on_a_young_node = true;
        }
    }
    // A young node may have yet to remove the taint. And unless the group is active, EKS may have
    // yet to give a new taint to the nodes.
    if is_on_a_young_node || facts.group.status != GroupStatus::Active {
        Outcome::TooEarlyToTell
    } else {
        Outcome::Contradicted
    }
}

/// An empty `instance_type` stands for any type.
fn check_resource(name: &str, instance_type: &str, facts: GroupFacts, nodes: &[&Node]) -> Outcome {
    let mut outcome = Outcome::TooEarlyToTell;
    for node in nodes {
        if !instance_type.is_empty() && node.instance_type() != Some(instance_type) {
            continue;
        }
        if node.offers(name) {
            return Outcome::BorneOut;
        }
        if is_fully_started(node, facts) {
            outcome = Outcome::Contradicted;
        }
    }
    outcome
}

fn record(statement: Statement, is_configured_taint: bool, facts: GroupFacts) -> Contradiction {
    let is_taint = matches!(
        TemplateTagKind::of(&statement.key),
        Some((TemplateTagKind::Taint, _))
    );
    let entry = facts.state.ledger.get(&statement.key);
    let is_learned_taint =
        is_taint && entry.is_some_and(|it| matches!(it.source, Source::Learned | Source::Script));
    Contradiction {
        key: statement.key,
        value: statement.value,
        configured: is_configured_taint,
        // Nodes do start with a taint that is configured, or that we once saw on one. Since they
        // lack it now, they remove it at start-up.
        shed: is_configured_taint || is_learned_taint,
    }
}
