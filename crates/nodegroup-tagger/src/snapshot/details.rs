//! What EC2 adds to a group, as far as a policy needs it: launch templates, instance types, and the resources for `alsoTag`.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use nodegroup_tagger_aws::{
    AsgDescription, Ec2, GroupDescription, ResourcesByAsg, TemplateVersion,
};
use nodegroup_tagger_core::{
    api::ResourceKind,
    inventory::{LaunchTemplate, Observed, Resources, States},
    policy::{Need, Policies},
    report::{Problem, Read},
};

use super::{
    in_flight::{Cached, InFlight},
    instance_types::KnownTypes,
};

type Pair = (GroupDescription, AsgDescription);

pub struct Details<'a> {
    ec2: &'a Ec2,
    launch_templates: BTreeMap<TemplateVersion, Cached<Arc<LaunchTemplate>>>,
    pub instance_types: KnownTypes,
    resources: Cached<Rc<ResourcesByAsg>>,
    resources_asked_for: BTreeMap<String, BTreeSet<ResourceKind>>,
}

impl<'a> Details<'a> {
    pub fn new(ec2: &'a Ec2) -> Self {
        Self {
            ec2,
            launch_templates: BTreeMap::new(),
            instance_types: KnownTypes::default(),
            resources: Cached::default(),
            resources_asked_for: BTreeMap::new(),
        }
    }

    /// A numbered version of a launch template never changes, so it is read once.
    pub fn outdate(&self) {
        let may_differ = self
            .launch_templates
            .iter()
            .filter(|(version, it)| !version.is_numbered() || it.problem().is_some());
        for (_, cached) in may_differ {
            cached.outdate();
        }
        self.instance_types.outdate_failures();
    }

    pub fn poll(&self) {
        if self.resources.is_current() {
            self.resources.outdate();
        }
    }

    /// With `lacks_groups`, what is kept for groups that are not among `groups` stays.
    pub async fn read(
        &mut self,
        groups: &[Pair],
        lacks_groups: bool,
        policies: &Policies,
        states: &States,
        reads: &mut InFlight<'a>,
    ) {
        let ec2 = self.ec2;
        self.instance_types
            .start_reads(self.types_in_use(groups, policies, states), ec2, reads);
        let mut in_use = BTreeMap::<_, Option<Need>>::new();
        for (
            GroupDescription {
                group,
                launch_template,
                ..
            },
            asg,
        ) in groups
        {
            let of_user = (launch_template, policies.need_launch_template(group));
            for (version, need) in [
                of_user,
                (
                    &asg.launch_template,
                    policies.need_launch_template_of_asg(group),
                ),
            ] {
                let Some(version) = version else { continue };
                in_use
                    .entry(version)
                    .and_modify(|most| *most = need.max(*most))
                    .or_insert(need);
            }
        }
        self.launch_templates
            .retain(|version, _| lacks_groups || in_use.contains_key(version));
        for (version, need) in in_use
            .into_iter()
            .filter_map(|(version, need)| Some((version.clone(), need?)))
        {
            let cached = self.launch_templates.entry(version.clone()).or_default();
            reads.start_if_due(cached, need, || async move {
                ec2.describe_launch_template(&version).await.map(Arc::new)
            });
        }

        let wanted = groups
            .iter()
            .map(|(it, asg)| (asg.asg.name.clone(), policies.need_resources(&it.group)));
        let wanted = wanted
            .filter(|(_, kinds)| !kinds.is_empty())
            .collect::<BTreeMap<_, _>>();
        if wanted.is_empty() {
            self.resources = Cached::default();
        } else {
            if wanted != self.resources_asked_for {
                self.resources.outdate();
            }
            reads.start_if_due(&self.resources, Need::Required, || {
                self.resources_asked_for.clone_from(&wanted);
                async move { Ok(Rc::new(ec2.describe_resources(&wanted).await)) }
            });
        }
        reads.wait_a_while().await;
        // A launch template may have named another.
        self.instance_types
            .start_reads(self.types_in_use(groups, policies, states), ec2, reads);
        reads.wait_a_while().await;
    }

    /// Those that the groups list, that their launch templates name, and that they have run.
    fn types_in_use(
        &self,
        groups: &[Pair],
        policies: &Policies,
        states: &States,
    ) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for (description, asg) in groups
            .iter()
            .filter(|(it, _)| policies.need_instance_types(&it.group))
        {
            let template = self
                .launch_template(description.launch_template.as_ref())
                .and_then(Result::ok);
            let learned = states
                .get(&asg.asg.id())
                .and_then(|state| state.usable()?.learned());
            names.extend(
                description
                    .group
                    .instance_types
                    .iter()
                    .chain(learned.into_iter().flat_map(|it| it.resources.keys()))
                    .cloned(),
            );
            names.extend(template.and_then(|template| template.instance_type.clone()));
        }
        names
    }

    fn launch_template(
        &self,
        version: Option<&TemplateVersion>,
    ) -> Option<Read<Arc<LaunchTemplate>>> {
        let unread = || Err(Problem::unread("The launch template"));
        Some(
            self.launch_templates
                .get(version?)
                .map_or_else(unread, |cached| cached.get("The launch template")),
        )
    }

    pub fn add_to(
        &self,
        (
            description,
            AsgDescription {
                mut asg,
                launch_template,
                ..
            },
        ): Pair,
    ) -> Observed {
        let mut group = description.group;
        if let Some(read) = self.launch_template(description.launch_template.as_ref()) {
            Arc::make_mut(&mut group).launch_template = Some(read);
        }
        asg.launch_template = self.launch_template(launch_template.as_ref());
        if let Some(by_kind) = self
            .resources
            .last_known()
            .and_then(|all| all.get(&asg.name).cloned())
        {
            asg.resources = Resources {
                read_began: self.resources.began(),
                by_kind,
            };
        }
        Observed::Read { group, asg }
    }
}
