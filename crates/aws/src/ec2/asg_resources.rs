//! Reads all that AWS bills for under an ASG: its live instances, and every volume attached to one.

use std::{cell::RefCell, collections::BTreeMap};

use nodegroup_tagger_core::{
    api::ResourceKind,
    inventory::{Resource, Texts},
    report::Problem,
};

use super::{client::Ec2, instances::ASGS_PER_CALL};

/// Each list is sorted by id.
#[derive(Default)]
pub struct AsgResources {
    pub instances: Vec<Resource>,
    /// These are deleted with their instance.
    pub volumes: Vec<Resource>,
    pub persistent_volumes: Vec<Resource>,
    /// If the instances could not be read, every list is empty.
    pub instances_problem: Option<Problem>,
    /// If only the volumes' tags could not be read, the lists of volumes are empty.
    pub volumes_problem: Option<Problem>,
}

impl Ec2 {
    /// The result has an entry for each of `asgs`.
    pub async fn describe_instances_and_volumes(
        &self,
        asgs: &[&str],
    ) -> BTreeMap<String, AsgResources> {
        // Resources mostly have the same tags, so they share one copy of each text.
        let texts = RefCell::new(Texts::default());
        let mut by_asg = BTreeMap::new();
        for asgs in asgs.chunks(ASGS_PER_CALL) {
            let mut batch = self.list_resources(asgs, &texts).await;
            let mut volumes = Vec::new();
            for resources in batch.values_mut() {
                volumes.extend(&mut resources.volumes);
                volumes.extend(&mut resources.persistent_volumes);
            }
            if let Err(error) = self.fill_in_tags(volumes, &texts).await {
                let problem = Problem::from(error);
                for resources in batch.values_mut() {
                    resources.lose_volumes(&problem);
                }
            }
            by_asg.append(&mut batch);
        }
        by_asg
    }

    /// The volumes have no tags yet.
    async fn list_resources(
        &self,
        asgs: &[&str],
        texts: &RefCell<Texts>,
    ) -> BTreeMap<String, AsgResources> {
        let read = self
            .describe_instances(asgs, texts)
            .await
            .map_err(Problem::from);
        let mut by_asg = BTreeMap::new();
        for &asg in asgs {
            let instances_problem = read.as_ref().err().cloned();
            by_asg.insert(
                asg.to_owned(),
                AsgResources {
                    instances_problem,
                    ..AsgResources::default()
                },
            );
        }

        let mut all_found = read.unwrap_or_default();
        all_found.sort_by(|a, b| a.resource.id.cmp(&b.resource.id));
        // A volume can be attached to several instances, and is billed once.
        all_found.dedup_by(|a, b| a.resource.id == b.resource.id);
        for found in all_found {
            let Some(resources) = by_asg.get_mut(&found.asg) else {
                continue;
            };
            match found.kind {
                ResourceKind::Instances => resources.instances.push(found.resource),
                ResourceKind::Volumes if found.is_persistent => {
                    resources.persistent_volumes.push(found.resource);
                }
                ResourceKind::Volumes => resources.volumes.push(found.resource),
                ResourceKind::NetworkInterfaces => {}
            }
        }
        by_asg
    }
}

impl AsgResources {
    fn lose_volumes(&mut self, problem: &Problem) {
        if !self.volumes.is_empty() || !self.persistent_volumes.is_empty() {
            self.volumes.clear();
            self.persistent_volumes.clear();
            self.volumes_problem = Some(problem.clone());
        }
    }
}
