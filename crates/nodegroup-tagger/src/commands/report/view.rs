//! A whole report: the rows of every cluster, and what they add up to.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use nodegroup_tagger_core::report::{Compliance, counted};
use serde::Serialize;

use super::{
    cluster::ClusterReport,
    row::{Kind, Row},
};

/// Serialized, this is `-o json`, whose fields keep their names and meaning.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct View {
    format_version: u32,
    /// It is `None` in a report on several contexts.
    pub cluster: Option<String>,
    /// The ARN of each cluster that was read.
    clusters: Vec<String>,
    /// It is false if a cluster, a group, a policy or some resources could not be judged.
    pub complete: bool,
    pub resources_checked: bool,
    /// Sentences that say what was checked, and what came of it.
    pub summary: String,
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
}

impl View {
    pub fn of_several_clusters(resources_checked: bool) -> Self {
        Self {
            format_version: 1,
            cluster: None,
            clusters: Vec::new(),
            complete: true,
            resources_checked,
            summary: String::new(),
            rows: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn of_one_cluster(report: ClusterReport, resources_checked: bool) -> Self {
        let mut view = Self {
            cluster: Some(report.cluster.name.clone()),
            ..Self::of_several_clusters(resources_checked)
        };
        view.add_cluster(report);
        view
    }

    pub fn add_cluster(&mut self, mut report: ClusterReport) {
        let cluster = &report.cluster;
        // Two contexts can lead to one cluster by different addresses.
        if self.clusters.contains(&cluster.arn) {
            self.notes.push(format!(
                "Contexts for different API servers lead to {}, which is reported once. \
                 If they are different clusters, give each context its own AWS profile.",
                cluster.arn
            ));
            return;
        }
        self.clusters.push(cluster.arn.clone());
        let prefix = match self.cluster {
            Some(_) => String::new(),
            None => format!("Cluster {} in {}: ", cluster.name, cluster.region()),
        };
        for gap in report.gaps {
            self.add_gap(format!("{prefix}{gap}"));
        }
        self.notes
            .extend(report.notes.iter().map(|note| format!("{prefix}{note}")));
        self.rows.append(&mut report.rows);
    }

    /// `note` says what is missing from the report, and why.
    pub fn add_gap(&mut self, note: String) {
        self.complete = false;
        self.notes.push(note);
    }

    /// Sorts the rows, and sums them up.
    pub fn finish(&mut self) {
        // The worst verdicts come first, and among those the groups that cost the most.
        self.rows.sort_by(|a, b| order_of(a).cmp(&order_of(b)));
        self.summary = if self.rows.is_empty() && self.complete {
            "Nothing was checked, because no policy with requiredTags selects a node group that has an ASG.".to_owned()
        } else {
            format!(
                "{} {} {}",
                self.outcome(),
                self.verdict_counts(),
                self.coverage()
            )
        };

        let failing = self.rows.iter().filter(|row| !row.verdict.is_met());
        let failing_kinds: BTreeSet<_> = failing.map(|row| row.kind).collect();
        if failing_kinds.contains(&Kind::Instance) || failing_kinds.contains(&Kind::Volume) {
            let note = "An ASG's tags reach only the instances that it launches later, and no \
                        volume. To tag the others, add alsoTag: [Instances, Volumes] to the \
                        policy, and give the controller's IAM role the permissions from \
                        `nodegroup-tagger iam-policy --also-tag`.";
            self.notes.push(note.to_owned());
        }
        if failing_kinds.contains(&Kind::PersistentVolume) {
            let note = "The controller never tags a persistent volume. The EBS CSI driver tags those: \
                        see its --extra-tags flag, and tagSpecification in the StorageClass.";
            self.notes.push(note.to_owned());
        }
    }

    fn outcome(&self) -> String {
        let mut complies_by_group = BTreeMap::new();
        for Row {
            requirement,
            verdict,
            ..
        } in &self.rows
        {
            let group = (&requirement.cluster.arn, &requirement.node_group);
            *complies_by_group.entry(group).or_insert(true) &= verdict.is_met();
        }
        let complying = complies_by_group.values().filter(|it| **it).count();
        let groups = counted(complies_by_group.len(), "node group");
        let place = match &self.cluster {
            Some(name) => name.clone(),
            None => counted(self.clusters.len(), "cluster"),
        };
        if self.complete {
            return format!("Compliant: {complying} of {groups} in {place}.");
        }
        let failing = complies_by_group.len() - complying;
        format!(
            "Incomplete: the notes say what is missing. Of the {groups} read in {place}, \
             {failing} failed the check."
        )
    }

    fn verdict_counts(&self) -> String {
        let mut counts = Vec::new();
        for verdict in [
            Compliance::NotAllowed,
            Compliance::Missing,
            Compliance::Defaulted,
            Compliance::Ok,
        ] {
            let count = self
                .rows
                .iter()
                .filter(|row| row.verdict == verdict)
                .count();
            counts.push(format!("{count} {verdict}"));
        }
        format!("Tags: {}.", counts.join(", "))
    }

    fn coverage(&self) -> String {
        let mut instances_by_asg = BTreeMap::new();
        let mut resources = BTreeSet::new();
        for Row {
            requirement,
            kind,
            resource,
            ..
        } in &self.rows
        {
            instances_by_asg.insert(
                (&requirement.cluster.arn, &requirement.asg),
                requirement.instances,
            );
            resources.extend(
                resource
                    .as_ref()
                    .map(|id| (*kind, &requirement.cluster.arn, id)),
            );
        }
        if !self.resources_checked {
            let instances = instances_by_asg.values().sum();
            if instances == 0 {
                return "Only the ASGs were checked, and they have no instances.".to_owned();
            }
            let verb = if instances == 1 { "was" } else { "were" };
            return format!(
                "Only the ASGs were checked: {} {verb} not checked, nor any volume. To check those, \
                 add --resources.",
                counted(instances, "instance")
            );
        }
        let count = |kind| resources.iter().filter(|(it, ..)| *it == kind).count();
        format!(
            "Checked: {}, {}, {} and {}.",
            counted(instances_by_asg.len(), "ASG"),
            counted(count(Kind::Instance), "instance"),
            counted(count(Kind::Volume), "volume"),
            counted(count(Kind::PersistentVolume), "persistent volume")
        )
    }
}

fn order_of(row: &Row) -> impl Ord {
    let requirement = &row.requirement;
    let group = (&requirement.node_group, &requirement.cluster.arn);
    (row.verdict, Reverse(requirement.instances), group)
}
