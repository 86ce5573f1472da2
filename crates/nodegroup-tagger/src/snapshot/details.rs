//! What EC2 adds to a group, as far as it is needed: launch templates, instance types, and the
//! resources for `alsoTag`.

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
    inventory::{InstanceTypes, LaunchTemplate, Observed, Resources, States},
    policy::{GroupNeeds, Need},
    report::{Problem, Read},
};

use super::{
    cached::{Cached, ReadId},
    in_flight::InFlight,
    instance_types::KnownTypes,
};

/// A group and its ASG, before any details are added.
pub struct BareGroup {
    description: GroupDescription,
    asg: AsgDescription,
    needs: GroupNeeds,
    /// The instance types of the nodes that the group has run.
    types_seen: Vec<String>,
}

impl BareGroup {
    pub fn new(
        description: GroupDescription,
        asg: AsgDescription,
        needs: GroupNeeds,
        states: &States,
    ) -> Self {
        let mut types_seen = Vec::new();
        if needs.instance_types
            && let Some(state) = states.get(&asg.asg.id())
            && let Some(learned) = state.usable().and_then(|spec| spec.learned())
        {
            types_seen.extend(learned.resources.keys().cloned());
        }
        Self {
            description,
            asg,
            needs,
            types_seen,
        }
    }
}

/// What a group is waiting for.
pub enum Awaited {
    /// The group's launch template, which may name an instance type that must be read next.
    TemplateThatMayNameAType(ReadId),
    /// A call to [`Details::ask_for_gathered_types`].
    TypesToBeAskedFor,
    Read(ReadId),
}

pub struct Details<'a> {
    ec2: &'a Ec2,
    pub reads: InFlight<'a>,
    launch_templates: BTreeMap<TemplateVersion, Cached<Arc<LaunchTemplate>>>,
    instance_types: KnownTypes<'a>,
    /// One read covers the resources of every ASG.
    resources: Cached<Rc<ResourcesByAsg>>,
    /// The kinds that the last such read asked for, by the name of the ASG.
    resources_asked_for: BTreeMap<String, BTreeSet<ResourceKind>>,
}

impl<'a> Details<'a> {
    pub fn new(ec2: &'a Ec2, reads: InFlight<'a>) -> Self {
        Self {
            ec2,
            reads,
            launch_templates: BTreeMap::new(),
            instance_types: KnownTypes::new(ec2),
            resources: Cached::default(),
            resources_asked_for: BTreeMap::new(),
        }
    }

    /// Outdates what a resync reads again. A numbered version of a launch template never changes,
    /// so it is read only until that succeeds.
    pub fn outdate_for_resync(&self) {
        for (version, cached) in &self.launch_templates {
            if !version.is_numbered() || cached.has_failed() {
                cached.outdate();
            }
        }
        self.instance_types.outdate_failures();
    }

    pub fn outdate_for_poll(&self) {
        self.resources.outdate_if_idle();
    }

    /// Forgets the launch templates that none of `groups` uses.
    pub fn keep_only_templates_of(&mut self, groups: &[BareGroup]) {
        let mut in_use = BTreeSet::new();
        for group in groups {
            in_use.extend(&group.description.launch_template);
            in_use.extend(&group.asg.launch_template);
        }
        self.launch_templates
            .retain(|version, _| in_use.contains(version));
    }

    /// Starts every read that the groups are known to need.
    pub fn start_reads(&mut self, groups: &[BareGroup]) {
        // The types go first, because many groups wait for the same call.
        for group in groups {
            self.want_types_of(group);
        }
        self.ask_for_gathered_types();
        self.start_reading_resources(groups);
        for group in groups {
            let needs = &group.needs;
            self.start_reading_template(&group.description.launch_template, needs.launch_template);
            self.start_reading_template(&group.asg.launch_template, needs.launch_template_of_asg);
        }
    }

    pub fn start_reading_template(
        &mut self,
        version: &Option<TemplateVersion>,
        need: Option<Need>,
    ) {
        let (Some(version), Some(need)) = (version, need) else {
            return;
        };
        let ec2 = self.ec2;
        let describe = || {
            let version = version.clone();
            async move { ec2.describe_launch_template(&version).await.map(Arc::new) }
        };
        let cached = self.launch_templates.entry(version.clone()).or_default();
        self.reads.start_if_due(cached, need, describe);
    }

    fn start_reading_resources(&mut self, groups: &[BareGroup]) {
        let mut wanted = BTreeMap::new();
        for group in groups {
            if !group.needs.resources.is_empty() {
                wanted.insert(group.asg.asg.name.clone(), group.needs.resources.clone());
            }
        }
        if wanted.is_empty() {
            self.resources = Cached::default();
            return;
        }
        if wanted != self.resources_asked_for {
            self.resources.outdate();
        }
        let ec2 = self.ec2;
        let describe = || {
            self.resources_asked_for.clone_from(&wanted);
            async move { Ok(Rc::new(ec2.describe_resources(&wanted).await)) }
        };
        self.reads
            .start_if_due(&self.resources, Need::Required, describe);
    }

    /// Gathers the types that the group lists, that it has run, and that its launch template names.
    /// Returns their names.
    fn want_types_of(&mut self, group: &BareGroup) -> Vec<String> {
        if !group.needs.instance_types {
            return Vec::new();
        }
        let mut names = group.description.group.instance_types.clone();
        names.extend_from_slice(&group.types_seen);
        if let Some(Ok(template)) = self.launch_template(&group.description.launch_template) {
            names.extend(template.instance_type.clone());
        }
        for name in &names {
            self.instance_types.want(name, &mut self.reads);
        }
        names
    }

    pub fn ask_for_gathered_types(&mut self) {
        self.instance_types.ask_for_gathered(&mut self.reads);
    }

    /// The next thing that the group must wait for, or `None` if it can be planned.
    pub fn next_awaited(&mut self, group: &BareGroup) -> Option<Awaited> {
        let needs = &group.needs;
        if needs.launch_template.is_some()
            && let Some(id) = self.awaited_template(&group.description.launch_template)
        {
            if needs.instance_types {
                return Some(Awaited::TemplateThatMayNameAType(id));
            }
            return Some(Awaited::Read(id));
        }
        let type_names = self.want_types_of(group);
        let types = &self.instance_types;
        if !type_names.iter().all(|name| types.was_asked_for(name)) {
            return Some(Awaited::TypesToBeAskedFor);
        }

        let mut in_flight = Vec::new();
        for name in &type_names {
            in_flight.extend(types.read_in_flight(name));
        }
        if needs.launch_template_of_asg.is_some() {
            in_flight.extend(self.awaited_template(&group.asg.launch_template));
        }
        if !needs.resources.is_empty() {
            in_flight.extend(self.resources.read_in_flight());
        }
        let awaited = in_flight.into_iter().find(|id| self.reads.awaits(*id))?;
        Some(Awaited::Read(awaited))
    }

    fn awaited_template(&self, version: &Option<TemplateVersion>) -> Option<ReadId> {
        let cached = self.launch_templates.get(version.as_ref()?)?;
        cached.read_in_flight().filter(|id| self.reads.awaits(*id))
    }

    /// `None` if there is no launch template to be read.
    fn launch_template(
        &self,
        version: &Option<TemplateVersion>,
    ) -> Option<Read<Arc<LaunchTemplate>>> {
        const WHAT: &str = "The launch template";
        match self.launch_templates.get(version.as_ref()?) {
            Some(cached) => Some(cached.get(WHAT)),
            None => Some(Err(Problem::unread(WHAT))),
        }
    }

    pub fn instance_types(&self) -> InstanceTypes {
        self.instance_types.all()
    }

    /// The group with its details, as far as they are known now.
    pub fn add_to(&self, bare: &BareGroup) -> Observed {
        let mut group = bare.description.group.clone();
        if let Some(read) = self.launch_template(&bare.description.launch_template) {
            Arc::make_mut(&mut group).launch_template = Some(read);
        }
        let mut asg = bare.asg.asg.clone();
        asg.launch_template = self.launch_template(&bare.asg.launch_template);
        if let Some(by_asg) = self.resources.last_known()
            && let Some(by_kind) = by_asg.get(&asg.name)
        {
            asg.resources = Resources {
                read_began: self.resources.began(),
                by_kind: by_kind.clone(),
            };
        }
        Observed::Read { group, asg }
    }
}
