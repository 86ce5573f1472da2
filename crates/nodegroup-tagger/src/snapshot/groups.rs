//! Which groups the cluster has, and what EKS says of each.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
    time::Instant,
};

use nodegroup_tagger_aws::{ASGS_PER_PAGE, AsgDescription, Aws, GroupDescription};
use nodegroup_tagger_core::{
    api::GroupKind,
    inventory::{Group, Observed},
    policy::Need,
    report::Problem,
};

use super::{
    asgs::{Asgs, AsgsByName},
    cached::{Cached, ReadId},
    in_flight::InFlight,
    scope::ReadScope,
};

/// `None` stands for a listed group that is gone or is being deleted.
type CachedGroup = Cached<Option<GroupDescription>>;

pub struct Groups<'a> {
    aws: &'a Aws,
    cluster: &'a str,
    scope: ReadScope,
    managed: BTreeMap<String, CachedGroup>,
    /// The managed groups that EKS lists and the scope does not include.
    left_out: Vec<String>,
    /// The name of each self-managed group, by the name of its ASG.
    self_managed: Cached<BTreeMap<String, String>>,
    /// The name of the group that each describe in flight is for.
    describing: BTreeMap<ReadId, String>,
    newly_described: BTreeSet<String>,
}

/// The cluster's groups, sorted by whether they have an ASG that was read.
#[derive(Default)]
pub struct PairedGroups {
    pub with_asg: Vec<(GroupDescription, AsgDescription)>,
    pub without_asg: Vec<Observed>,
}

impl<'a> Groups<'a> {
    pub fn new(aws: &'a Aws, cluster: &'a str, scope: ReadScope) -> Self {
        Self {
            aws,
            cluster,
            scope,
            managed: BTreeMap::new(),
            left_out: Vec::new(),
            self_managed: Cached::default(),
            describing: BTreeMap::new(),
            newly_described: BTreeSet::new(),
        }
    }

    pub fn outdate_all(&self) {
        for cached in self.managed.values() {
            cached.outdate();
        }
    }

    /// Takes in the names that EKS listed for a poll. EKS cannot describe groups in batches, so a
    /// poll describes only those that are new or unfinished.
    pub fn take_in_list(&mut self, names: Vec<String>) {
        let mut known = mem::take(&mut self.managed);
        self.left_out.clear();
        for name in names {
            if !self.scope.includes(&name) {
                self.left_out.push(name);
                continue;
            }
            let cached = known.remove(&name).unwrap_or_default();
            let is_finished = description(&cached).is_some_and(|it| !it.unfinished);
            if !is_finished && !cached.has_failed() {
                cached.outdate_if_idle();
            }
            self.managed.insert(name, cached);
        }
        self.self_managed.outdate_if_idle();
    }

    /// A group whose ASG is gone may have been made again under the same name, with a new ASG.
    pub fn outdate_those_that_lost_an_asg(&self, asgs: &Asgs, pass_began: Instant) {
        for cached in self.managed.values() {
            if cached.has_failed() || cached.began() >= Some(pass_began) {
                continue;
            }
            if let Some(description) = description(cached)
                && description.asg_names.iter().any(|name| asgs.is_gone(name))
            {
                cached.outdate_if_idle();
            }
        }
    }

    pub fn start_reads(&mut self, with_self_managed: bool, reads: &mut InFlight<'a>) {
        let Self { aws, cluster, .. } = *self;
        if with_self_managed {
            let list = || aws.autoscaling.list_self_managed(cluster);
            reads.start_if_due(&self.self_managed, Need::Required, list);
        } else {
            self.self_managed = Cached::default();
        }
        for (name, cached) in &self.managed {
            let describe = || {
                let name = name.clone();
                async move { aws.eks.describe_node_group(cluster, &name).await }
            };
            if let Some(id) = reads.start_if_due(cached, Need::Required, describe) {
                self.describing.insert(id, name.clone());
            }
        }
    }

    pub fn read_was_answered(&mut self, id: ReadId) {
        if let Some(name) = self.describing.remove(&id) {
            self.newly_described.insert(name);
        }
    }

    pub fn is_describing(&self) -> bool {
        !self.describing.is_empty()
    }

    /// The groups that have been described since the last call.
    pub fn take_newly_described(&mut self) -> Vec<GroupDescription> {
        let names = mem::take(&mut self.newly_described);
        names
            .iter()
            .filter_map(|name| self.managed.get(name)?.get("The node group").ok()?)
            .collect()
    }

    /// Whether earlier passes have found an ASG for each group that there is now.
    pub fn knows_every_asg_name(&self, with_self_managed: bool) -> bool {
        if with_self_managed && self.self_managed.last_known().is_none() {
            return false;
        }
        let mut descriptions = self.managed.values().map(description);
        descriptions.all(|it| it.is_some_and(|it| !it.asg_names.is_empty()))
    }

    /// Whether none of the cluster's managed groups has been described yet, and their ASGs fit in
    /// one reply.
    pub fn are_all_new_and_few(&self) -> bool {
        self.left_out.is_empty()
            && self.managed.len() <= ASGS_PER_PAGE
            && self.managed.values().all(|it| it.began().is_none())
    }

    pub fn asg_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for description in self.managed.values().filter_map(description) {
            names.extend(description.asg_names);
        }
        for (asg_name, name) in self.self_managed.last_known().unwrap_or_default() {
            if self.scope.includes(&name) {
                names.push(asg_name);
            }
        }
        names
    }

    /// The names of the groups that the scope does not include.
    pub fn left_out(&self) -> Vec<String> {
        let self_managed = self.self_managed.last_known().unwrap_or_default();
        let mut names = self.left_out.clone();
        names.extend(self_managed.into_values());
        names.retain(|name| !self.scope.includes(name));
        names
    }

    pub fn self_managed_problem(&self) -> Option<Problem> {
        self.self_managed.get("The self-managed groups").err()
    }

    pub fn pair_with(&self, mut asgs: AsgsByName) -> PairedGroups {
        let mut paired = PairedGroups::default();
        for (name, cached) in &self.managed {
            match cached.get("The node group") {
                Ok(Some(description)) => paired.add_managed(description, &mut asgs),
                Ok(None) => {}
                Err(problem) => {
                    let last_known = description(cached).map(|it| it.group);
                    paired.add_unreadable(name, last_known, problem);
                }
            }
        }
        self.add_self_managed(asgs, &mut paired);
        paired
    }

    /// `asgs` are those that no managed group names. Any of them can be a self-managed group, so a
    /// group that has a state is followed whether or not it was listed.
    fn add_self_managed(&self, asgs: AsgsByName, paired: &mut PairedGroups) {
        let listed = self.self_managed.last_known().unwrap_or_default();
        for (asg_name, read) in asgs {
            match read {
                Ok(Some(asg)) => {
                    if let Some(description) = asg.as_self_managed(self.cluster)
                        && self.scope.includes(&description.group.name)
                    {
                        paired.with_asg.push((description, asg));
                    }
                }
                Ok(None) => {}
                Err(problem) => {
                    let Some(name) = listed.get(&asg_name) else {
                        continue;
                    };
                    let group = Group {
                        name: name.clone(),
                        kind: GroupKind::SelfManaged,
                        ..Group::default()
                    };
                    paired.add_unreadable(name, Some(Arc::new(group)), problem);
                }
            }
        }
    }
}

fn description(cached: &CachedGroup) -> Option<GroupDescription> {
    cached.last_known().flatten()
}

impl PairedGroups {
    /// Adds the group once for each of its ASGs, and takes those out of `asgs`.
    fn add_managed(&mut self, description: GroupDescription, asgs: &mut AsgsByName) {
        let group = &description.group;
        let mut may_have_an_asg = false;
        for asg_name in &description.asg_names {
            let read = asgs.remove(asg_name);
            match read.unwrap_or_else(|| Err(Problem::unread("The ASG"))) {
                Ok(Some(asg)) => self.with_asg.push((description.clone(), asg)),
                Ok(None) => continue,
                Err(problem) => self.add_unreadable(&group.name, Some(group.clone()), problem),
            }
            may_have_an_asg = true;
        }
        if !may_have_an_asg {
            self.without_asg.push(Observed::NoAsgYet(description.group));
        }
    }

    fn add_unreadable(&mut self, name: &str, last_known: Option<Arc<Group>>, problem: Problem) {
        self.without_asg.push(Observed::Unreadable {
            name: name.to_owned(),
            last_known,
            problem,
        });
    }
}
