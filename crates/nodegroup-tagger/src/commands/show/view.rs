//! The fleet as users see it. Serialized, this is `-o json`, whose fields keep their names and
//! meaning.

use std::collections::BTreeMap;

use nodegroup_tagger_core::{
    api::{Entry, GroupKind, Owner, Source, Tag, Taint},
    autoscaler::{AutoscalerSettings, History, RealNode, TemplateNode},
    explain::GroupModel,
    inventory::{Amount, Observed, taint_values},
    plan::FleetPlan,
    policy::Policies,
    report::{Problem, Reason},
};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub format_version: u32,
    pub cluster: String,
    pub node_groups: Vec<GroupView>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupView {
    pub name: String,
    pub asg: Option<String>,
    pub problems: Vec<ProblemView>,
    #[serde(flatten)]
    pub details: Option<AsgView>,
    #[serde(skip)]
    pub is_unreadable: bool,
}

#[derive(Serialize)]
pub struct ProblemView {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AsgView {
    pub kind: GroupKind,
    pub instance_types: Vec<String>,
    pub min_size: u32,
    pub desired_size: u32,
    pub max_size: u32,
    pub tags_used: usize,
    pub discovered: bool,
    pub tags: Vec<TagView>,
    #[serde(rename = "imaginedNode")]
    pub template_node: NodeView,
    pub real_node: NodeView,
    pub node_seen: bool,
    #[serde(skip)]
    pub history: History,
}

#[derive(Serialize)]
pub struct TagView {
    pub key: String,
    #[serde(flatten)]
    pub tag: Tag,
    pub policy: Option<String>,
    pub source: Option<Source>,
    /// The tag's policy is gone or no longer wants it, and left it in place.
    pub retained: bool,
}

#[derive(Serialize)]
pub struct NodeView {
    pub labels: BTreeMap<String, String>,
    /// Each taint's key, with `value:Effect`.
    pub taints: BTreeMap<String, String>,
    pub resources: BTreeMap<String, String>,
}

impl GroupView {
    /// `knows_policies` is false if Kubernetes was not read.
    pub fn new(
        plan: FleetPlan,
        observed: &Observed,
        settings: &AutoscalerSettings,
        knows_policies: bool,
    ) -> Self {
        let gathered = match observed {
            Observed::Read { group, asg } => plan.survey(group, asg),
            Observed::NoAsgYet(group) => {
                let problem = Problem::new(Reason::Pending, "EKS has not made the ASG yet.");
                return Self::without_asg(&group.name, &problem);
            }
            Observed::Unreadable { name, problem, .. } => return Self::without_asg(name, problem),
        };
        let model = GroupModel::new(plan, &gathered, settings);
        let policies = knows_policies.then_some(plan.policies);
        Self {
            name: model.facts.group.name.clone(),
            asg: Some(model.facts.asg.name.clone()),
            problems: model.problems().iter().map(ProblemView::new).collect(),
            details: Some(AsgView::new(&model, settings, policies)),
            is_unreadable: false,
        }
    }

    fn without_asg(name: &str, problem: &Problem) -> Self {
        Self {
            name: name.to_owned(),
            asg: None,
            problems: vec![ProblemView::new(problem)],
            details: None,
            is_unreadable: problem.reason.is_error(),
        }
    }
}

impl ProblemView {
    fn new(problem: &Problem) -> Self {
        Self {
            reason: problem.reason.into(),
            message: problem.message(),
        }
    }
}

impl AsgView {
    /// `policies` is `None` if they were not read.
    fn new(model: &GroupModel, settings: &AutoscalerSettings, policies: Option<&Policies>) -> Self {
        let group = model.facts.group;
        let asg = model.facts.asg;
        let mut tags = Vec::new();
        for (key, tag) in asg.tags.iter() {
            tags.push(TagView::new(key, tag, model.entry_of(key), policies));
        }
        let history = model.real.history();
        Self {
            kind: group.kind,
            instance_types: group.known_instance_types().unwrap_or_default().to_vec(),
            min_size: asg.min_size,
            desired_size: asg.desired_size,
            max_size: asg.max_size,
            tags_used: asg.tags.slots_used(),
            discovered: settings.finds(asg),
            tags,
            template_node: NodeView::of_template(&model.template),
            real_node: NodeView::of_real(&model.real),
            node_seen: history == History::Seen,
            history,
        }
    }
}

impl TagView {
    /// `entry` is the tag's entry in the ledger, if the controller wrote the tag.
    fn new(key: &str, tag: &Tag, entry: Option<&Entry>, policies: Option<&Policies>) -> Self {
        let mut view = Self {
            key: key.to_owned(),
            tag: tag.clone(),
            policy: entry.map(|entry| entry.owner.policy.clone()),
            source: entry.map(|entry| entry.source),
            retained: entry.is_some_and(|entry| has_left(&entry.owner, policies)),
        };
        // A policy that requires the key keeps the value up, but another policy left it there.
        if let Some(retained) = entry.and_then(Entry::retained_value_kept_up) {
            view.policy = Some(retained.policy.clone());
            view.source = Some(retained.source);
            view.retained = true;
        }
        view
    }
}

fn has_left(owner: &Owner, policies: Option<&Policies>) -> bool {
    owner.dormant || policies.is_some_and(|all| !all.0.contains_key(&owner.policy))
}

impl NodeView {
    fn of_template(node: &TemplateNode) -> Self {
        let taints = node.taints.iter().map(|taint| &taint.value);
        Self::new(node.labels(), taints, node.amounts())
    }

    fn of_real(node: &RealNode) -> Self {
        Self::new(node.labels(), node.taints(), node.amounts())
    }

    fn new<'a>(
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
        taints: impl IntoIterator<Item = &'a Taint>,
        amounts: impl IntoIterator<Item = (&'a str, Amount)>,
    ) -> Self {
        let taints: Vec<_> = taints.into_iter().cloned().collect();
        let mut view = Self {
            labels: BTreeMap::new(),
            taints: taint_values(&taints),
            resources: BTreeMap::new(),
        };
        for (name, value) in labels {
            view.labels.insert(name.to_owned(), value.to_owned());
        }
        for (name, amount) in amounts {
            if !amount.is_zero() {
                view.resources.insert(name.to_owned(), amount.format(name));
            }
        }
        view
    }
}
