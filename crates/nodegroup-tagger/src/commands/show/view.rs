//! The fleet as users see it. Serialized, this is `-o json`, whose fields keep their names and meaning.

use std::collections::BTreeMap;

use nodegroup_tagger_core::{
    api::{GroupKind, Owner, Source, Tag, Taint},
    explain::{AutoscalerSettings, GroupModel, TagInfo},
    inventory::{Amount, Observed, keys, taint_values},
    plan::FleetPlan,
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
    pub imagined_node: NodeView,
    pub real_node: NodeView,
    pub node_seen: bool,
}

#[derive(Serialize)]
pub struct TagView {
    pub key: String,
    #[serde(flatten)]
    pub tag: Tag,
    pub policy: Option<String>,
    pub source: Option<Source>,
    /// Its policy left it behind.
    pub retained: bool,
}

#[derive(Serialize)]
pub struct NodeView {
    pub labels: BTreeMap<String, String>,
    /// As `value:Effect`.
    pub taints: BTreeMap<String, String>,
    pub resources: BTreeMap<String, String>,
}

impl NodeView {
    fn new(
        labels: &BTreeMap<String, String>,
        taints: &[Taint],
        amounts: &BTreeMap<String, Amount>,
    ) -> Self {
        let resources = amounts
            .iter()
            .filter(|(_, it)| !it.is_zero())
            .map(|(name, it)| (name.clone(), it.format(name)))
            .collect();
        Self {
            labels: labels.clone(),
            taints: taint_values(taints),
            resources,
        }
    }
}

impl From<&Problem> for ProblemView {
    fn from(problem: &Problem) -> Self {
        Self {
            reason: problem.reason.into(),
            message: problem.message(),
        }
    }
}

impl GroupView {
    pub fn new(
        plan: FleetPlan,
        observed: &Observed,
        settings: &AutoscalerSettings,
        knows_policies: bool,
    ) -> Self {
        let unread = |name: &str, problem: &Problem| Self {
            name: name.to_owned(),
            asg: None,
            problems: vec![problem.into()],
            details: None,
            is_unreadable: problem.reason.is_error(),
        };
        let GroupModel {
            group,
            asg,
            imagined,
            real,
            tags,
            problems,
            ..
        } = match observed {
            Observed::Read { group, asg } => GroupModel::new(plan, group, asg, settings),
            Observed::NoAsgYet(group) => {
                return unread(
                    &group.name,
                    &Problem::new(Reason::Pending, "EKS has not made the ASG yet."),
                );
            }
            Observed::Unreadable { name, problem, .. } => return unread(name, problem),
        };
        let tag = |(key, TagInfo { tag, owner, .. })| {
            let (owner, source): (Option<Owner>, _) = owner.unzip();
            let retained = owner.as_ref().is_some_and(|it| {
                it.dormant || (knows_policies && !plan.policies.0.contains_key(&it.policy))
            });
            TagView {
                key,
                tag,
                policy: owner.map(|owner| owner.policy),
                source,
                retained,
            }
        };
        let details = AsgView {
            kind: group.kind,
            instance_types: group.known_instance_types().unwrap_or_default().to_vec(),
            min_size: asg.min_size,
            desired_size: asg.desired_size,
            max_size: asg.max_size,
            tags_used: asg.tags.keys().filter(|key| keys::uses_a_slot(key)).count(),
            discovered: settings.lacks_for_discovery(asg).is_none(),
            tags: tags.into_iter().map(tag).collect(),
            imagined_node: NodeView::new(
                &imagined.labels,
                &imagined
                    .taints
                    .into_iter()
                    .map(|(taint, _)| taint)
                    .collect::<Vec<_>>(),
                &imagined.amounts,
            ),
            real_node: NodeView::new(&real.labels, &real.taints, &real.amounts),
            node_seen: real.was_seen,
        };
        Self {
            name: group.name,
            asg: Some(asg.name.clone()),
            problems: problems.iter().map(Into::into).collect(),
            details: Some(details),
            is_unreadable: false,
        }
    }
}
