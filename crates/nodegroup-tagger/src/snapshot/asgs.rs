//! The ASGs. Each pass reads them afresh and waits for them, so that no tag is written because of
//! an old read.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use futures::future::join_all;
use nodegroup_tagger_aws::{ASGS_PER_PAGE, AsgDescription, AutoScaling};
use nodegroup_tagger_core::{
    inventory::NamedAsg,
    report::{Problem, Read},
};

/// `Ok(None)` means that no ASG has the name.
pub type AsgsByName = BTreeMap<String, Read<Option<AsgDescription>>>;

/// The ASGs that one pass has read so far.
pub struct Asgs<'a> {
    autoscaling: &'a AutoScaling,
    with_instances: bool,
    read_began: Option<Instant>,
    /// Why [`Self::describe_managed`] failed. It stands for the ASGs that it would have found.
    problem: Option<Problem>,
    by_name: AsgsByName,
}

impl<'a> Asgs<'a> {
    pub fn new(autoscaling: &'a AutoScaling, with_instances: bool) -> Self {
        Self {
            autoscaling,
            with_instances,
            read_began: None,
            problem: None,
            by_name: AsgsByName::new(),
        }
    }

    /// Finds the ASGs of the managed groups by their tag, without knowing their names.
    pub async fn describe_managed(&mut self, cluster: &str) {
        self.read_began.get_or_insert_with(Instant::now);
        let autoscaling = self.autoscaling;
        match autoscaling
            .describe_managed(cluster, self.with_instances)
            .await
        {
            Ok(described) => self.add(described),
            Err(problem) => self.problem = Some(problem),
        }
    }

    /// Describes those of `names` that this pass has not asked for yet.
    pub async fn describe_missing(&mut self, names: Vec<String>) {
        self.read_began.get_or_insert_with(Instant::now);
        let mut missing: BTreeSet<_> = names.into_iter().collect();
        missing.retain(|name| !self.by_name.contains_key(name));
        let missing: Vec<_> = missing.into_iter().collect();
        if let Some(problem) = self.problem.clone() {
            self.set_all(&missing, Some(&problem));
            return;
        }

        let pages = missing.chunks(ASGS_PER_PAGE);
        let calls = pages
            .clone()
            .map(|page| self.autoscaling.describe(page, self.with_instances));
        let replies = join_all(calls).await;
        for (page, reply) in pages.zip(replies) {
            self.set_all(page, reply.as_ref().err());
            self.add(reply.unwrap_or_default());
        }
    }

    /// Records each name as unreadable if there is a problem, and otherwise as that of no ASG.
    fn set_all(&mut self, names: &[String], problem: Option<&Problem>) {
        for name in names {
            let read = match problem {
                Some(problem) => Err(problem.clone()),
                None => Ok(None),
            };
            self.by_name.insert(name.clone(), read);
        }
    }

    fn add(&mut self, described: Vec<AsgDescription>) {
        for description in described {
            let name = description.asg.name.clone();
            self.by_name.insert(name, Ok(Some(description)));
        }
    }

    pub fn get(&self, name: &str) -> Option<&AsgDescription> {
        self.by_name.get(name)?.as_ref().ok()?.as_ref()
    }

    pub fn is_gone(&self, name: &str) -> bool {
        matches!(self.by_name.get(name), Some(Ok(None)))
    }

    /// When the first of them was asked for.
    pub fn read_began(&self) -> Instant {
        self.read_began.unwrap_or_else(Instant::now)
    }

    /// Which ASG has each name now.
    pub fn identities(&self, cluster: &str) -> BTreeMap<String, Read<Option<NamedAsg>>> {
        let mut identities = BTreeMap::new();
        for (name, read) in &self.by_name {
            let identity = match read {
                Ok(Some(description)) => Ok(Some(NamedAsg {
                    arn: description.asg.arn.clone(),
                    is_in_cluster: description.asg.belongs_to(cluster),
                })),
                Ok(None) => Ok(None),
                Err(problem) => Err(problem.clone()),
            };
            identities.insert(name.clone(), identity);
        }
        identities
    }

    pub fn into_map(self) -> AsgsByName {
        self.by_name
    }
}
