//! Node groups, their ASGs and the policies, with the real control loop and a clock that tests
//! move.

mod answers;
mod controller;
mod instance_types;
mod nodes;
mod pods;
mod question;
mod reads;
mod site;

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use nodegroup_tagger_core::{
    inventory::{LaunchTemplate, PriorityLines, Tags, pod::PendingPods},
    plan::Summary,
    policy::{Field, Policies, Policy, StoredPolicy},
    report::{OptionalRead, Problem, Reason},
    sync::Timing,
};
use serde_json::{Value, json};

use self::{
    answers::{LateWrite, PendingMishap},
    controller::Leader,
};
pub use self::{
    answers::{Mishap, Witness},
    controller::LATENCY,
    nodes::*,
    pods::*,
    question::*,
    site::*,
};

pub const TIMING: Timing = Timing {
    poll: POLL,
    settle: Duration::from_secs(5),
    resync: Duration::from_secs(300),
};
pub const POLL: Duration = Duration::from_secs(30);

/// Stands for its first site, which is all that most tests have.
#[derive(Clone)]
pub struct World {
    pub sites: Vec<Site>,
    pub policies: Policies,
    /// The text of the priority ConfigMap.
    pub config_map: Option<String>,
    pub config_map_problem: Option<Problem>,
    pub nodes_problem: Option<Problem>,
    pub pods: PendingPods,
    pub pods_problem: Option<Problem>,
    /// The cluster's minor version of Kubernetes.
    pub minor: u32,
    pub csi_drivers: OptionalRead<Vec<String>>,
    pub instance_types_problem: Option<Problem>,
    pub self_managed_problem: Option<Problem>,
    /// Why no read of the fleet succeeds.
    pub read_problem: Option<Problem>,
    max_changed_groups: Option<usize>,
    /// How many times the controller has read the fleet.
    pub reads: usize,
    /// How many times it has told the policies what it found.
    pub publications: usize,
    elapsed: Duration,
    start: Instant,
    edits: i64,
    leader: Leader,
    pending: PendingMishap,
    late_writes: Vec<LateWrite>,
    /// The next read lists the states, whether or not the controller asks for that.
    lists_states_next: bool,
    /// The first site's tags as the last read showed them.
    last_read: Tags,
    /// The first site's tags from each of these times on.
    past_tags: Vec<(Duration, Tags)>,
}

impl Deref for World {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.sites[0]
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.sites[0]
    }
}

impl World {
    /// With one managed group, `web`.
    pub fn new() -> Self {
        let start = Instant::now();
        Self {
            sites: vec![Site::new("web")],
            policies: Policies::default(),
            config_map: None,
            config_map_problem: None,
            nodes_problem: None,
            pods: Vec::new(),
            pods_problem: None,
            minor: 34,
            csi_drivers: OptionalRead::Skipped,
            instance_types_problem: None,
            self_managed_problem: None,
            elapsed: Duration::ZERO,
            start,
            edits: 0,
            read_problem: None,
            max_changed_groups: None,
            reads: 0,
            publications: 0,
            leader: Leader::new(&Policies::default(), start),
            pending: PendingMishap::default(),
            late_writes: Vec::new(),
            lists_states_next: false,
            last_read: Tags::new(),
            past_tags: Vec::new(),
        }
    }

    /// And a second one, `other`.
    pub fn with_two_groups() -> Self {
        Self {
            sites: vec![Site::new("web"), Site::new("other")],
            ..Self::new()
        }
    }

    /// With this many managed groups, of which the first is `web`.
    pub fn with_groups(count: usize) -> Self {
        let mut world = Self::new();
        for number in 1..count {
            world.sites.push(Site::new(&format!("group-{number}")));
        }
        world
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::from_second(1_800_000_000).unwrap() + self.elapsed
    }

    fn instant(&self) -> Instant {
        self.start + self.elapsed
    }

    /// Another tool writes a propagated tag.
    pub fn tagged(&mut self, short: &str, value: &str) -> &mut Self {
        self.asg.tags.insert(key(short), tag(value, true));
        self
    }

    pub fn untagged(&mut self, short: &str) -> &mut Self {
        self.asg.tags.remove(&key(short));
        self
    }

    pub fn with_foreign_tags(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |world, n| world.tagged(&format!("foreign-{n}"), "x"))
    }

    pub fn with_template(&mut self, template: LaunchTemplate) -> &mut Self {
        (self.group.launch_template, self.group.disk_gib) = (Some(Ok(Arc::new(template))), None);
        self
    }

    pub fn with_unreadable_template(&mut self, reason: Reason) -> &mut Self {
        self.group.launch_template = Some(Err(problem(reason)));
        self
    }

    pub fn priority(&self) -> Option<i32> {
        PriorityLines::parse(self.config_map.as_ref()?).of(&self.asg.name)
    }

    /// The members of a spec, in YAML's flow style. Without a selector it selects every managed
    /// group.
    #[track_caller]
    pub fn apply(&mut self, name: &str, members: &str) -> &mut Self {
        let mut spec: Value = serde_saphyr::from_str(&format!("{{{}}}", key(members))).unwrap();
        spec.as_object_mut()
            .unwrap()
            .entry("selector")
            .or_insert(json!({}));
        self.apply_policy(Arc::new(
            Policy::new(name, serde_json::from_value(spec).unwrap()).unwrap(),
        ))
    }

    pub fn apply_policy(&mut self, policy: Arc<Policy>) -> &mut Self {
        let (name, new) = (policy.name.clone(), StoredPolicy::from(policy));
        self.policies.0.entry(name.clone()).or_insert(new.clone());
        let limit = self.max_changed_groups;
        self.edit(&name, |stored| {
            stored.policy = new.policy;
            stored.exclusions = new.exclusions;
            stored.required_keys = new.required_keys;
            stored.max_changed_groups = limit;
        })
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut StoredPolicy)) -> &mut Self {
        self.edits += 1;
        if let Some(stored) = self.policies.0.get_mut(name) {
            edit(stored);
            stored.revision.generation = self.edits;
        }
        self
    }

    pub fn invalidate(&mut self, name: &str) -> &mut Self {
        self.edit(name, |stored| {
            stored.policy = Err(Field::spec().breaks("is bad"));
        })
    }

    /// The controller is restarted with `--max-changed-groups`.
    pub fn with_limit(&mut self, groups: usize) -> &mut Self {
        self.max_changed_groups = Some(groups);
        for stored in self.policies.0.values_mut() {
            stored.max_changed_groups = Some(groups);
        }
        self.restart();
        self
    }

    /// Someone deletes the policy's status.
    pub fn lose_status(&mut self, name: &str) -> &mut Self {
        self.edit(name, |stored| stored.let_through.clear())
    }

    pub fn approve(&mut self, name: &str, code: &str) -> &mut Self {
        self.edit(name, |stored| {
            stored.revision.approved_code = Some(code.to_owned());
        })
    }

    pub fn approval_code(&self, name: &str) -> String {
        let policy = self.policies.0[name].policy.as_ref().unwrap();
        policy.approval_code.clone()
    }

    pub fn release_retained(&mut self, name: &str, is_set: bool) -> &mut Self {
        self.edit(name, |stored| stored.revision.releases_retained = is_set)
    }

    /// As `kubectl delete` does: a finalizer holds it.
    pub fn delete(&mut self, name: &str) -> &mut Self {
        self.edit(name, |stored| stored.deleting = true)
            .policies
            .0
            .retain(|_, it| !it.deleting || it.has_finalizer);
        self
    }

    /// This knows only the selectors of the simulation, so that it shares no code with the planner.
    pub fn is_selected_by(&self, policy: &Policy) -> bool {
        let mut wanted = policy.spec.selector.match_labels.iter();
        wanted.all(|(name, value)| self.group.labels.get(name) == Some(value))
    }

    pub fn summary(&self, policy: &str) -> Summary {
        let publication = self.leader.control_loop.publication(true);
        publication
            .expect("a pass has run")
            .summaries
            .remove(policy)
            .unwrap()
    }

    pub fn reason(&self, policy: &str) -> Reason {
        self.summary(policy).readiness.reason
    }

    pub fn findings(&self, policy: &str) -> Vec<String> {
        self.summary(policy)
            .problems
            .iter()
            .map(|it| it.problem.reason.to_string())
            .collect()
    }

    /// That the policy has exactly one finding, of this reason and with these words.
    #[track_caller]
    pub fn assert_finding(&self, policy: &str, reason: Reason, words: &[&str]) {
        assert_eq!(self.findings(policy), [reason.to_string()]);
        let message = self.summary(policy).problems[0].problem.message();
        for words in words {
            assert!(message.contains(words), "{words:?} is not in: {message}");
        }
    }
}
