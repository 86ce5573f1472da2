//! Takes a snapshot of the cluster's groups with as few calls as will do.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Instant,
};

use futures::future::{join, join_all};
use nodegroup_tagger_core::{
    api::ResourceKind::{Instances, NetworkInterfaces, Volumes},
    inventory::{Asg, Cluster, Fleet, Group, LaunchTemplate, Observed, Template},
    policy::Policies,
    report::Problem,
    sync::{Backoff, Timing},
};

use crate::{Aws, autoscaling::PAGE, ec2::TemplateVersion, eks::Description, self_managed::is_self_managed};

/// What a read needs to be told before it gets to the ASGs.
pub struct Needs {
    pub cluster: Cluster,
    /// These are described whether or not a node group still names them.
    pub asgs_with_state: Vec<String>,
}

/// Something read from AWS, and kept between passes.
struct Cached<T> {
    value: Option<T>,
    outdated: bool,
    failure: Option<Backoff>,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self { value: None, outdated: true, failure: None }
    }
}

impl<T> Cached<T> {
    fn is_due(&self, now: Instant) -> bool {
        self.outdated || self.failure.as_ref().is_some_and(|failure| failure.is_over(now))
    }

    fn store(&mut self, result: Result<Option<T>, Problem>, timing: Timing) {
        self.outdated = false;
        match result {
            Ok(value) => (self.value, self.failure) = (value, None),
            Err(problem) => self.failure = Some(Backoff::after(self.failure.as_ref(), problem, Instant::now(), timing)),
        }
    }
}

/// By name: the ASG, `None` if there is none, or why that is not known.
type Asgs = BTreeMap<String, Result<Option<Asg>, Problem>>;

pub struct Reader {
    cluster_name: String,
    timing: Timing,
    groups: BTreeMap<String, Cached<Description>>,
    templates: BTreeMap<TemplateVersion, Cached<Arc<LaunchTemplate>>>,
}

impl Reader {
    pub fn new(cluster_name: &str, timing: Timing) -> Self {
        let cluster_name = cluster_name.to_owned();
        Self { cluster_name, timing, groups: BTreeMap::new(), templates: BTreeMap::new() }
    }

    /// Makes the next read describe every node group afresh.
    pub fn outdate(&mut self) {
        self.groups.values_mut().for_each(|group| group.outdated = true);
        self.templates.retain(|version, cached| version.is_numbered() && cached.failure.is_none());
    }

    /// Fails only if `needs` does, or the groups cannot be listed. Any other failure marks just the groups that it
    /// concerns.
    pub async fn read(
        &mut self,
        aws: &Aws,
        policies: &Policies,
        needs: impl Future<Output = Result<Needs, Problem>>,
    ) -> Result<Fleet, Problem> {
        let (needs, fresh) = join(needs, self.list_and_describe(aws)).await;
        let (Needs { cluster, asgs_with_state }, fresh) = (needs?, fresh?);
        let mut asgs = Asgs::new();
        self.describe_asgs(aws, asgs_with_state, &mut asgs).await;

        // A group that lost its ASG may have been made again under its name.
        let is_gone = |name: &String| matches!(asgs.get(name), Some(Ok(None)));
        let lost_its_asg = |g: &Cached<Description>| g.value.iter().flat_map(|group| &group.asg_names).any(is_gone);
        self.describe(aws, |name, g| !fresh.contains(name) && g.failure.is_none() && lost_its_asg(g)).await;
        self.describe_asgs(aws, Vec::new(), &mut asgs).await;

        // One that has a state is followed until its tags are released, also when no policy asks for its kind.
        let has_state = asgs.values().flatten().flatten().any(|asg| is_self_managed(asg, &cluster.name));
        let self_managed = match has_state || policies.need_self_managed() {
            true => aws.describe_self_managed(&cluster.name).await?,
            false => Vec::new(),
        };
        let (self_managed, their_asgs): (Vec<_>, Vec<_>) = self_managed.into_iter().unzip();
        asgs.extend(their_asgs.into_iter().map(|asg| (asg.name.clone(), Ok(Some(asg)))));

        let descriptions = self.groups.values().filter_map(|cached| cached.value.as_ref()).chain(&self_managed);
        let templates = descriptions.filter_map(|d| Some((d.template.clone()?, policies.need_template(&d.group))));
        self.read_templates(aws, templates.collect()).await;

        let arn = |asg: &Option<Asg>| asg.as_ref().map(|asg| asg.arn.clone());
        let described = asgs.iter().filter_map(|(name, asg)| Some((name.clone(), arn(asg.as_ref().ok()?)))).collect();
        let mut groups: Vec<_> =
            self.groups.iter().flat_map(|(name, cached)| self.observed(name, cached, &mut asgs)).collect();
        groups.extend(self_managed.iter().filter_map(|description| {
            let asg = asgs.remove(description.asg_names.first()?)?.ok()??;
            Some(Observed::Read { group: self.with_template(description), asg })
        }));
        read_resources(aws, policies, &mut groups).await;
        Ok(Fleet { cluster, groups, described })
    }

    /// Returns the names of the groups that were described.
    async fn list_and_describe(&mut self, aws: &Aws) -> Result<BTreeSet<String>, Problem> {
        let listed = aws.list_node_groups(&self.cluster_name).await?;
        let mut known = std::mem::take(&mut self.groups);
        self.groups = listed.into_iter().map(|name| (name.clone(), known.remove(&name).unwrap_or_default())).collect();

        let now = Instant::now();
        let unfinished = |cached: &Cached<Description>| cached.value.as_ref().is_none_or(|group| group.unfinished);
        Ok(self.describe(aws, |_, g| g.is_due(now) || (g.failure.is_none() && unfinished(g))).await)
    }

    /// Describes the groups that are `due`, and returns their names.
    async fn describe(&mut self, aws: &Aws, due: impl Fn(&str, &Cached<Description>) -> bool) -> BTreeSet<String> {
        let (cluster, timing) = (&self.cluster_name, self.timing);
        let due = self.groups.iter_mut().filter(|(name, cached)| due(name, cached));
        let calls = due.map(|(name, cached)| async move {
            cached.store(aws.describe_node_group(cluster, name).await, timing);
            name.clone()
        });
        join_all(calls).await.into_iter().collect()
    }

    /// Adds to `asgs` whichever of the groups' ASGs, and of `more`, it lacks.
    async fn describe_asgs(&self, aws: &Aws, more: Vec<String>, asgs: &mut Asgs) {
        let of_groups = self.groups.values().flat_map(|cached| &cached.value).flat_map(|group| group.asg_names.clone());
        let names: BTreeSet<_> = of_groups.chain(more).filter(|name| !asgs.contains_key(name)).collect();
        let names = Vec::from_iter(names);
        let batches = names.chunks(PAGE).map(|batch| async move { (batch, aws.describe_asgs(batch).await) });
        for (batch, result) in join_all(batches).await {
            let unless_found = result.as_ref().map(|_| None).map_err(Clone::clone);
            asgs.extend(batch.iter().map(|name| (name.clone(), unless_found.clone())));
            asgs.extend(result.into_iter().flatten().map(|asg| (asg.name.clone(), Ok(Some(asg)))));
        }
    }

    /// `in_use` is every version that a group names, with whether a policy needs it.
    async fn read_templates(&mut self, aws: &Aws, in_use: Vec<(TemplateVersion, bool)>) {
        let versions: BTreeSet<_> = in_use.iter().map(|(version, _)| version).collect();
        let needed: BTreeSet<_> = in_use.iter().filter(|(_, needed)| *needed).map(|(version, _)| version).collect();
        self.templates.retain(|version, _| versions.contains(version));
        for version in &needed {
            self.templates.entry((*version).clone()).or_default();
        }
        let (now, timing) = (Instant::now(), self.timing);
        let due = self.templates.iter_mut().filter(|(version, cached)| needed.contains(version) && cached.is_due(now));
        join_all(due.map(|(version, cached)| async move {
            cached.store(aws.describe_template(version).await.map(|template| Some(Arc::new(template))), timing);
        }))
        .await;
    }

    fn with_template(&self, description: &Description) -> Arc<Group> {
        let mut group = description.group.clone();
        match description.template.as_ref().and_then(|version| self.templates.get(version)) {
            Some(Cached { failure: Some(failure), .. }) => {
                group.template = Template::Unreadable(failure.problem.clone())
            }
            Some(Cached { value: Some(template), .. }) => group.template = Template::Read(template.clone()),
            _ => {}
        }
        Arc::new(group)
    }

    fn observed(&self, name: &str, cached: &Cached<Description>, asgs: &mut Asgs) -> Vec<Observed> {
        let group = cached.value.as_ref().map(|description| self.with_template(description));
        let unreadable = |problem| Observed::Unreadable { name: name.to_owned(), last_known: group.clone(), problem };
        if let Some(failure) = &cached.failure {
            return vec![unreadable(failure.problem.clone())];
        }
        let (Some(description), Some(group)) = (&cached.value, &group) else { return Vec::new() };
        let observed = description.asg_names.iter().filter_map(|name| match asgs.remove(name)? {
            Ok(asg) => Some(Observed::Read { group: group.clone(), asg: asg? }),
            Err(problem) => Some(unreadable(problem)),
        });
        let observed: Vec<_> = observed.collect();
        if observed.is_empty() { vec![Observed::NoAsgYet(group.clone())] } else { observed }
    }
}

async fn read_resources(aws: &Aws, policies: &Policies, groups: &mut [Observed]) {
    let wanted = groups.iter().filter_map(|observed| {
        let Observed::Read { group, asg } = observed else { return None };
        let kinds =
            [Instances, Volumes, NetworkInterfaces].into_iter().filter(|kind| policies.need_resources(group, *kind));
        Some((asg.name.clone(), Vec::from_iter(kinds))).filter(|(_, kinds)| !kinds.is_empty())
    });
    let mut found = aws.describe_resources(&wanted.collect()).await;
    for observed in groups {
        if let Observed::Read { asg, .. } = observed {
            asg.resources = found.remove(&asg.name).unwrap_or_default();
        }
    }
}
