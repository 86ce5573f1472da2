//! What a read of the world gives.

use std::sync::Arc;

use nodegroup_tagger_core::{
    autoscaler::SimilarGroups,
    inventory::{
        Cluster, EntryPool, NamedAsg, Nodes, Priorities, Snapshot, States, StoredState, Tags,
        index_states, short_hash,
    },
    plan::FleetPlan,
    report::{OptionalRead, Read},
};

use super::{Ailment, Site, World, instance_types};

impl World {
    /// `first_tags` are what the read shows of the first site's ASG. They may be out of date.
    pub fn snapshot(&self, first_tags: &Tags) -> Snapshot {
        let now = self.instant();
        let mut groups = Vec::new();
        for (index, site) in self.sites.iter().enumerate() {
            let tags = if index == 0 {
                first_tags
            } else {
                &site.asg.tags
            };
            groups.extend(site.observe(tags, now));
        }
        Snapshot {
            cluster: Cluster {
                name: "prod".to_owned(),
                arn: "arn:aws:eks:eu-west-1:1:cluster/prod".to_owned(),
                issuer: None,
                minor: Some(self.minor),
            },
            groups,
            self_managed_problem: self.self_managed_problem.clone(),
            asgs_of_states: self.sites.iter().map(asg_by_name).collect(),
            asgs_read_began: now,
            instance_types: instance_types::catalogue(self.instance_types_problem.as_ref()),
            nodes: self.read_nodes(),
            pending_pods: match &self.pods_problem {
                Some(problem) => OptionalRead::Failed(problem.clone()),
                None => OptionalRead::Done(self.pods.clone()),
            },
            csi_drivers: self.csi_drivers.clone(),
            knows_states: true,
            priorities: self.read_priorities(),
            priorities_read_began: Some(now),
            now: self.now(),
        }
    }

    fn read_nodes(&self) -> OptionalRead<Nodes> {
        if let Some(problem) = &self.nodes_problem {
            return OptionalRead::Failed(problem.clone());
        }
        let nodes = self.sites.iter().flat_map(Site::registered_nodes);
        OptionalRead::Done(nodes.map(Arc::new).collect())
    }

    fn read_priorities(&self) -> Read<Priorities> {
        match (&self.config_map_problem, &self.config_map) {
            (Some(problem), _) => Err(problem.clone()),
            (None, Some(text)) => Ok(Priorities::ours(text.clone(), Some(short_hash(text)))),
            (None, None) => Ok(Priorities::default()),
        }
    }

    pub fn states(&self) -> States {
        let mut pool = EntryPool::default();
        let objects = self.sites.iter().filter_map(Site::object);
        index_states(objects.map(|object| Arc::new(StoredState::new(object, &mut pool))))
    }

    /// What a command would plan now.
    pub fn plan<T>(&self, look: impl FnOnce(FleetPlan) -> T) -> T {
        let states = self.sites.iter().filter_map(|site| site.state.as_ref());
        look(FleetPlan {
            policies: &self.policies,
            snapshot: &self.snapshot(&self.asg.tags),
            states: &self.states(),
            similar_groups: &SimilarGroups::new(states.filter_map(|it| it.learned.as_ref())),
        })
    }
}

fn asg_by_name(site: &Site) -> (String, Read<Option<NamedAsg>>) {
    let asg = (site.ailment != Ailment::Gone).then(|| NamedAsg {
        arn: site.asg.arn.clone(),
        is_in_cluster: true,
    });
    (site.asg.name.clone(), Ok(asg))
}
