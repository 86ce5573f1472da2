//! The rows of one cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use anyhow::{Result, ensure};
use nodegroup_tagger_aws::AsgResources;
use nodegroup_tagger_core::{
    api::GroupState,
    inventory::Cluster,
    policy::Policy,
    report::{Problem, Report, named},
    tags::judge_resource,
};

use super::row::{Kind, Requirement, Row};
use crate::commands::{
    fleet::{Fleet, Scope},
    policy_files::PolicyFiles,
};

/// What the user has asked to have reported.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub files: &'a PolicyFiles,
    pub with_resources: bool,
}

pub struct ClusterReport {
    pub cluster: Rc<Cluster>,
    pub rows: Vec<Row>,
    /// One note for each thing that could not be judged.
    pub gaps: BTreeSet<String>,
    pub notes: Vec<String>,
}

impl Request<'_> {
    pub fn scope(self) -> Scope {
        Scope::PoliciesAndInstances(self.files.policies.clone())
    }

    /// Without files, the report is on all of the cluster's policies.
    fn covers(self, policy: &str) -> bool {
        self.files.names.is_empty() || self.files.names.contains(policy)
    }

    pub async fn report_on(self, fleet: &Fleet) -> Result<ClusterReport> {
        let mut builder = Builder::new(fleet, self)?;
        let plan = fleet.plan();
        for (_, group, asg) in plan.asgs() {
            let instances = asg.instance_ids.value().map_or(0, Vec::len);
            builder.add_group(&plan.for_asg(group, asg).report, instances);
        }
        for unplanned in plan.unplanned() {
            builder.add_group(&unplanned.report, 0);
        }
        builder.note_what_has_no_row();
        if self.with_resources {
            let rows = builder.report.rows.iter();
            let asgs: BTreeSet<_> = rows.map(|row| row.requirement.asg.as_str()).collect();
            let resources = fleet
                .aws
                .ec2
                .describe_instances_and_volumes(&Vec::from_iter(asgs))
                .await;
            builder.add_resources(&resources);
        }
        Ok(builder.report)
    }
}

/// Collects a report, one group at a time.
struct Builder<'a> {
    /// The reported policies that are valid and require a tag, by name.
    policies: BTreeMap<&'a str, &'a Policy>,
    report: ClusterReport,
    /// The policies that select some group.
    matching: BTreeSet<&'a str>,
    /// The selected groups that have no ASG to check.
    without_asg: BTreeSet<String>,
}

impl<'a> Builder<'a> {
    fn new(fleet: &'a Fleet, request: Request) -> Result<Self> {
        let mut policies = BTreeMap::new();
        for policy in fleet.policies.active() {
            if request.covers(&policy.name) && !policy.spec.required_tags.is_empty() {
                policies.insert(policy.name.as_str(), policy);
            }
        }

        let mut gaps = BTreeSet::new();
        for (name, stored) in &fleet.policies.0 {
            if let Err(error) = &stored.policy
                && request.covers(name)
            {
                gaps.insert(format!("Policy {name} is invalid: {error}"));
            }
        }
        ensure!(
            !policies.is_empty() || !gaps.is_empty(),
            "no policy has requiredTags, so there is nothing to report. Add requiredTags to a \
             policy, or name a policy file with -f"
        );

        if let Some(problem) = &fleet.snapshot.self_managed_problem
            && policies.values().any(|it| it.selects_self_managed())
        {
            gaps.insert(format!("Self-managed groups are left out: {problem}"));
        }
        let report = ClusterReport {
            cluster: Rc::new(fleet.snapshot.cluster.clone()),
            rows: Vec::new(),
            gaps,
            notes: fleet.notes.clone(),
        };
        Ok(Self {
            policies,
            report,
            matching: BTreeSet::new(),
            without_asg: BTreeSet::new(),
        })
    }

    fn add_group(&mut self, planned: &Report, instances: usize) {
        let node_group = &planned.node_group;
        for &policy in self.policies.keys() {
            let Some(part) = planned.parts.get(policy) else {
                continue;
            };
            if part.matched {
                self.matching.insert(policy);
            }
            let was_judged = !part.required.is_empty();
            if part.matched && !was_judged && part.state() == GroupState::Pending {
                self.without_asg.insert(node_group.clone());
            }
            for problem in &part.problems {
                if !was_judged && problem.reason.is_error() {
                    let note = format!("Node group {node_group} is left out: {problem}");
                    self.report.gaps.insert(note);
                }
            }
            for judgement in &part.required {
                let requirement = Requirement {
                    cluster: self.report.cluster.clone(),
                    node_group: node_group.clone(),
                    asg: planned.asg.clone().unwrap_or_default(),
                    instances,
                    policy: policy.to_owned(),
                    on_asg: judgement.clone(),
                };
                self.report.rows.push(Row {
                    requirement: Rc::new(requirement),
                    kind: Kind::Asg,
                    resource: None,
                    verdict: judgement.verdict,
                    value: judgement.value.clone(),
                });
            }
        }
    }

    fn note_what_has_no_row(&mut self) {
        let notes = &mut self.report.notes;
        for policy in self.policies.keys() {
            if !self.matching.contains(policy) {
                notes.push(format!(
                    "Policy {policy} matches no node group, so it has no row."
                ));
            }
        }
        if !self.without_asg.is_empty() {
            let groups = Vec::from_iter(&self.without_asg);
            notes.push(format!(
                "There is no ASG to check for the {}.",
                named("node group", &groups)
            ));
        }
    }

    /// Judges each resource on the keys that are required of its ASG.
    fn add_resources(&mut self, by_asg: &BTreeMap<String, AsgResources>) {
        let mut requirements: BTreeMap<String, Vec<Rc<Requirement>>> = BTreeMap::new();
        for Row { requirement, .. } in &self.report.rows {
            requirements
                .entry(requirement.asg.clone())
                .or_default()
                .push(requirement.clone());
        }
        let mut groups_by_gap: BTreeMap<(&str, &Problem), Vec<&str>> = BTreeMap::new();
        for (asg, requirements) in &requirements {
            let resources = &by_asg[asg];
            self.add_resources_of_asg(resources, requirements);
            for (what, problem) in [
                ("instances and volumes", &resources.instances_problem),
                ("volumes", &resources.volumes_problem),
            ] {
                if let Some(problem) = problem {
                    groups_by_gap
                        .entry((what, problem))
                        .or_default()
                        .push(&requirements[0].node_group);
                }
            }
        }
        for ((what, problem), groups) in groups_by_gap {
            let groups = named("node group", &groups);
            self.report.gaps.insert(format!(
                "The {what} of the {groups} are left out: {problem}"
            ));
        }
    }

    fn add_resources_of_asg(&mut self, resources: &AsgResources, requirements: &[Rc<Requirement>]) {
        for (kind, resources) in [
            (Kind::Instance, &resources.instances),
            (Kind::Volume, &resources.volumes),
            (Kind::PersistentVolume, &resources.persistent_volumes),
        ] {
            for resource in resources {
                let id = Rc::<str>::from(resource.id.as_str());
                for requirement in requirements {
                    let policy = self.policies[requirement.policy.as_str()];
                    let on_asg = &requirement.on_asg;
                    self.report.rows.push(Row {
                        requirement: requirement.clone(),
                        kind,
                        resource: Some(id.clone()),
                        verdict: judge_resource(policy, on_asg, &resource.tags),
                        value: resource.tags.get(&on_asg.key).map(str::to_owned),
                    });
                }
            }
        }
    }
}
