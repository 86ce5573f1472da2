//! Which groups the cluster has, and what EKS says of each.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use nodegroup_tagger_aws::{AsgDescription, Aws, GroupDescription};
use nodegroup_tagger_core::{
    api::GroupKind,
    inventory::{Group, Observed},
    policy::Need,
    report::{Problem, Read},
};

use super::{
    asgs::Asgs,
    in_flight::{Cached, InFlight},
};

pub struct Groups<'a> {
    aws: &'a Aws,
    cluster: &'a str,
    /// `None` is a listed group that is gone or going.
    managed: BTreeMap<String, Cached<Option<GroupDescription>>>,
    /// Their names, by the names of their ASGs.
    self_managed: Cached<BTreeMap<String, String>>,
}

impl<'a> Groups<'a> {
    pub fn new(aws: &'a Aws, cluster: &'a str) -> Self {
        Self {
            aws,
            cluster,
            managed: BTreeMap::new(),
            self_managed: Cached::default(),
        }
    }

    pub fn outdate(&self) {
        self.managed.values().for_each(Cached::outdate);
    }

    pub fn are_current(&self) -> bool {
        self.managed.values().all(Cached::is_current)
    }

    /// EKS has no batch describe, so a poll describes only what is new or unfinished.
    pub async fn poll(&mut self, reads: &mut InFlight<'a>) -> Read<()> {
        let listed = reads
            .alongside(self.aws.eks.list_node_groups(self.cluster))
            .await?;
        let mut known = std::mem::take(&mut self.managed);
        self.managed = listed
            .into_iter()
            .map(|name| (name.clone(), known.remove(&name).unwrap_or_default()))
            .collect();
        self.outdate_where(|_, description| description.is_none_or(|it| it.unfinished));
        if self.self_managed.is_current() {
            self.self_managed.outdate();
        }
        Ok(())
    }

    /// Of those that were described without a fault. `is_outdated` also gets when that was.
    pub fn outdate_where(
        &self,
        is_outdated: impl Fn(Option<Instant>, Option<&GroupDescription>) -> bool,
    ) {
        let described = self
            .managed
            .values()
            .filter(|cached| cached.is_current() && cached.problem().is_none());
        described
            .filter(|it| is_outdated(it.began(), it.last_known().flatten().as_ref()))
            .for_each(Cached::outdate);
    }

    pub fn start_reads(&mut self, with_self_managed: bool, reads: &mut InFlight<'a>) {
        let Self { aws, cluster, .. } = *self;
        for (name, cached) in &self.managed {
            reads.start_if_due(cached, Need::Required, || {
                let name = name.clone();
                async move { aws.eks.describe_node_group(cluster, &name).await }
            });
        }
        if with_self_managed {
            reads.start_if_due(&self.self_managed, Need::Required, || {
                aws.autoscaling.list_self_managed(cluster)
            });
        } else {
            self.self_managed = Cached::default()
        }
    }

    pub fn asg_names(&self) -> impl Iterator<Item = String> {
        let managed = self
            .managed
            .values()
            .filter_map(|it| it.last_known().flatten())
            .flat_map(|it| it.asg_names);
        managed.chain(
            self.self_managed
                .last_known()
                .unwrap_or_default()
                .into_keys(),
        )
    }

    pub fn self_managed_problem(&self) -> Option<Problem> {
        self.self_managed.get("The self-managed groups").err()
    }

    /// Each group with its ASG. A self-managed one that has a state is followed whether or not it was listed.
    pub fn pair_with(
        &self,
        mut asgs: Asgs,
    ) -> (Vec<(GroupDescription, AsgDescription)>, Vec<Observed>) {
        let (mut read, mut others) = (Vec::new(), Vec::new());
        for (name, cached) in &self.managed {
            let last_known = cached.last_known().flatten().map(|it| it.group);
            let unreadable = |problem| Observed::Unreadable {
                name: name.clone(),
                last_known: last_known.clone(),
                problem,
            };
            let description = match cached.get("The node group") {
                Ok(Some(description)) => description,
                Ok(None) => continue,
                Err(problem) => {
                    others.push(unreadable(problem));
                    continue;
                }
            };
            let before = read.len() + others.len();
            for name in &description.asg_names {
                match asgs
                    .remove(name)
                    .unwrap_or_else(|| Err(Problem::unread("The ASG")))
                {
                    Ok(asg) => read.extend(asg.map(|asg| (description.clone(), asg))),
                    Err(problem) => others.push(unreadable(problem)),
                }
            }
            if read.len() + others.len() == before {
                others.push(Observed::NoAsgYet(description.group));
            }
        }
        let listed = self.self_managed.last_known().unwrap_or_default();
        for (asg_name, asg) in asgs {
            match asg {
                Ok(asg) => {
                    read.extend(
                        asg.and_then(|asg| Some((asg.as_self_managed(self.cluster)?, asg))),
                    );
                }
                Err(problem) => others.extend(listed.get(&asg_name).cloned().map(|name| {
                    let group = Group {
                        name: name.clone(),
                        kind: GroupKind::SelfManaged,
                        ..Group::default()
                    };
                    Observed::Unreadable {
                        name,
                        last_known: Some(Arc::new(group)),
                        problem,
                    }
                })),
            }
        }
        (read, others)
    }
}
