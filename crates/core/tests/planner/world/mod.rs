//! Node groups, their ASGs and the policies, with the real rules for writing and a clock that tests move.

mod instance_types;
mod nodes;
mod passes;
mod site;

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use nodegroup_tagger_core::{
    inventory::{LaunchTemplate, PriorityLines},
    plan::{Summary, summarise},
    policy::{Field, Policies, Policy, StoredPolicy},
    report::{Problem, Reason},
    sync::{FleetSync, Timing},
};
use serde_json::{Value, json};

pub use self::{nodes::*, passes::*, site::*};

pub const TIMING: Timing = Timing {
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
    pub instance_types_problem: Option<Problem>,
    pub self_managed_problem: Option<Problem>,
    pub elapsed: Duration,
    start: Instant,
    edits: i64,
    sync: FleetSync,
    /// When the states are next listed, unless a write to one fails.
    lists_at: Duration,
    late_calls: Vec<LateCall>,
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
            instance_types_problem: None,
            self_managed_problem: None,
            elapsed: Duration::ZERO,
            start,
            edits: 0,
            sync: FleetSync::new(TIMING, start),
            lists_at: Duration::ZERO,
            late_calls: Vec::new(),
        }
    }

    /// And a second one, `other`.
    pub fn with_two_groups() -> Self {
        Self {
            sites: vec![Site::new("web"), Site::new("other")],
            ..Self::new()
        }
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

    /// The members of a spec, in YAML's flow style. Without a selector it selects every managed group.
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
        self.edit(&name, |stored| {
            (stored.policy, stored.exclusions) = (new.policy, new.exclusions);
        })
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut StoredPolicy)) -> &mut Self {
        (self.edits, self.lists_at) = (self.edits + 1, Duration::ZERO);
        if let Some(stored) = self.policies.0.get_mut(name) {
            edit(stored);
            stored.edition.generation = self.edits;
        }
        self
    }

    pub fn invalidate(&mut self, name: &str) -> &mut Self {
        self.edit(name, |stored| {
            stored.policy = Err(Field::spec().breaks("is bad"));
        })
    }

    /// As `kubectl delete` does: a finalizer holds it.
    pub fn delete(&mut self, name: &str) -> &mut Self {
        self.edit(name, |stored| stored.deleting = true)
            .policies
            .0
            .retain(|_, it| !it.deleting || it.has_finalizer);
        self
    }

    pub fn summary(&self, policy: &str) -> Summary {
        let snapshot = self.sync.plan().expect("a pass has run").snapshot;
        summarise(&self.policies, Ok((snapshot, &self.sync.reports())))
            .remove(policy)
            .unwrap()
    }

    pub fn verdict(&self, policy: &str) -> Reason {
        self.summary(policy).verdict.reason
    }

    pub fn findings(&self, policy: &str) -> Vec<String> {
        self.summary(policy)
            .findings
            .into_iter()
            .map(|finding| finding.reason)
            .collect()
    }

    /// That the policy has exactly one finding, of this reason and with these words.
    #[track_caller]
    pub fn assert_finding(&self, policy: &str, reason: Reason, words: &[&str]) {
        assert_eq!(self.findings(policy), [reason.to_string()]);
        let message = &self.summary(policy).findings[0].message;
        for words in words {
            assert!(message.contains(words), "{words:?} is not in: {message}");
        }
    }
}
