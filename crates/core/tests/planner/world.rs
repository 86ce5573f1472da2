//! One node group, its ASG, and a controller that takes the steps of the real one, with a clock that tests move.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use nodegroup_tagger_core::{
    api::{StateSpec, Tag},
    inventory::{Asg, Cluster, Group, LaunchTemplate, Node, Tags, Template, state},
    plan::{Input, Plan, Summary, plan, priority::Line, summarise},
    policy::{Field, Policies, Policy, Stored},
    report::{Change, Problem, Reason, Report},
    sync::{Pacing, Timing},
};

pub const TIMING: Timing = Timing { settle: Duration::from_secs(5), resync: Duration::from_secs(300) };
pub const POLL: Duration = Duration::from_secs(30);

/// `…` stands for the start of the node-template keys.
pub fn key(short: &str) -> String {
    short.replace('…', "k8s.io/cluster-autoscaler/node-template")
}

pub fn tag(value: &str, propagate: bool) -> Tag {
    Tag { value: value.to_owned(), propagate }
}

pub fn map<const N: usize, T: FromIterator<(String, String)>>(pairs: [(&str, &str); N]) -> T {
    pairs.into_iter().map(|(name, value)| (key(name), value.to_owned())).collect()
}

pub fn problem(reason: Reason) -> Problem {
    Problem::new(reason, "it failed")
}

/// What goes wrong in a pass. A number counts its AWS calls from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mishap {
    #[default]
    None,
    RecordRefused,
    RecordReplyLost,
    CrashBeforeCall(usize),
    CrashAfterCall(usize),
    Refused(usize),
    HalfDone(usize),
    ReplyLost(usize),
    ReportRefused,
}

/// Hears of each step of a pass before it takes effect.
pub trait Witness {
    fn planned(&mut self, _read: &Tags, _plan: &Plan) {}
    fn stores(&mut self, _world: &World, _read: &Tags, _state: &StateSpec) {}
    fn writes(&mut self, _world: &World, _change: &Change) {}
}

impl Witness for () {}

#[derive(Clone)]
pub struct World {
    pub group: Group,
    pub asg: Asg,
    pub nodes: Vec<Node>,
    pub line: Line,
    pub policies: Policies,
    pub state: Option<StateSpec>,
    pub report: Report,
    /// Every AWS write call so far.
    pub calls: Vec<Vec<Change>>,
    pub elapsed: Duration,
    start: Instant,
    pacing: Pacing,
}

impl World {
    /// A managed group `web` whose ASG has the five tags from EKS.
    pub fn new() -> Self {
        let from_eks = [
            ("eks:cluster-name", "prod"),
            ("eks:nodegroup-name", "web"),
            ("kubernetes.io/cluster/prod", "owned"),
            ("k8s.io/cluster-autoscaler/enabled", "true"),
            ("k8s.io/cluster-autoscaler/prod", "owned"),
        ];
        let tags = from_eks.into_iter().map(|(key, value)| (key.to_owned(), tag(value, true))).collect();
        Self {
            group: Group {
                name: "web".to_owned(),
                instance_types: vec!["m5.large".to_owned()],
                ami_type: "AL2023_x86_64_STANDARD".to_owned(),
                capacity_type: Some("ON_DEMAND".to_owned()),
                disk_gib: Some(20),
                ..Group::default()
            },
            asg: Asg { name: "eks-web-1".to_owned(), arn: "arn:web".to_owned(), tags, ..Asg::default() },
            nodes: Vec::new(),
            line: Line::Read(None),
            policies: Policies::default(),
            state: None,
            report: Report::default(),
            calls: Vec::new(),
            elapsed: Duration::ZERO,
            start: Instant::now(),
            pacing: Pacing::default(),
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
        (self.group.template, self.group.disk_gib) = (Template::Read(Arc::new(template)), None);
        self
    }

    pub fn tag(&self, short: &str) -> Option<&str> {
        self.asg.tags.get(&key(short)).map(|tag| tag.value.as_str())
    }

    /// The members of a spec, in YAML's flow style. Without a selector it selects every managed group.
    #[track_caller]
    pub fn apply(&mut self, name: &str, members: &str) -> &mut Self {
        let mut spec: serde_json::Value = serde_saphyr::from_str(&format!("{{{}}}", key(members))).unwrap();
        spec.as_object_mut().unwrap().entry("selector").or_insert(serde_json::json!({}));
        self.apply_policy(Arc::new(Policy::new(name, serde_json::from_value(spec).unwrap()).unwrap()))
    }

    pub fn apply_policy(&mut self, policy: Arc<Policy>) -> &mut Self {
        let new = || Stored { policy: Ok(policy.clone()), deleting: false, has_finalizer: false };
        self.policies.0.entry(policy.name.clone()).or_insert_with(new).policy = Ok(policy.clone());
        self
    }

    pub fn invalidate(&mut self, name: &str) -> &mut Self {
        self.policies.0.entry(name.to_owned()).and_modify(|stored| stored.policy = Err(Field::spec().breaks("is bad")));
        self
    }

    /// As `kubectl delete` does: a finalizer holds it.
    pub fn delete(&mut self, name: &str) -> &mut Self {
        self.policies.0.entry(name.to_owned()).and_modify(|stored| stored.deleting = true);
        self.policies.0.retain(|_, stored| !stored.deleting || stored.has_finalizer);
        self
    }

    /// A new leader takes over.
    pub fn restart(&mut self) {
        let inherit = |state: &StateSpec| Pacing::inherited(&state.ledger, self.instant(), TIMING);
        self.pacing = self.state.as_ref().map(inherit).unwrap_or_default();
    }

    pub fn plan(&self, tags: &Tags) -> Plan {
        let cluster = Cluster { name: "prod".to_owned(), arn: "arn:aws:eks:eu-west-1:1:cluster/prod".to_owned() };
        let Self { policies, group, asg, line, .. } = self;
        let (nodes, recent) = (Vec::from_iter(&self.nodes), self.pacing.recent(self.instant(), TIMING));
        let (resources, now, stored) = (&asg.resources, self.now(), self.state.as_ref());
        plan(Input {
            cluster: &cluster,
            policies,
            group,
            asg,
            tags,
            resources,
            line,
            nodes: &nodes,
            now,
            stored,
            recent: &recent,
        })
    }

    pub fn add_finalizers(&mut self) {
        self.policies.0.values_mut().for_each(|stored| stored.has_finalizer |= stored.awaits_finalizer());
    }

    fn remove_finalizers(&mut self) {
        let owners: Vec<_> = self.state.iter().flat_map(state::owners).collect();
        self.policies.0.retain(|name, stored| {
            stored.has_finalizer &= stored.wants_finalizer(owners.contains(&name.as_str()));
            !stored.deleting || stored.has_finalizer
        });
    }

    /// One pass, from `read` as the ASG's tags.
    pub fn pass(&mut self, read: &Tags, mishap: Mishap, witness: &mut impl Witness) {
        let now = self.instant();
        let mut current = self.pacing.accept_read(now);
        let mut plan = self.plan(self.pacing.assume(read));
        if current && plan.changes.is_empty() && plan.rank.is_none() {
            self.pacing.ended(Ok(()), now, TIMING);
        } else if current && self.pacing.may_write(now) {
            witness.planned(read, &plan);
            let Some(result) = self.record_and_write(read, &plan, mishap, witness) else { return self.restart() };
            self.pacing.ended(result, now, TIMING);
            (plan, current) = (self.plan(self.pacing.assume(read)), false);
        }
        self.asg.resources.assume(&plan.on_resources, &[]);
        if current && mishap != Mishap::ReportRefused {
            witness.stores(self, read, &plan.state);
            self.state = plan.needs_state().then_some(plan.state);
            self.pacing.recorded();
        }
        self.report = plan.report;
        self.remove_finalizers();
    }

    /// `None` is a crash.
    fn record_and_write(
        &mut self,
        read: &Tags,
        plan: &Plan,
        mishap: Mishap,
        witness: &mut impl Witness,
    ) -> Option<Result<(), Problem>> {
        if mishap != Mishap::RecordRefused {
            witness.stores(self, read, &plan.state);
            self.state = Some(plan.state.clone());
        }
        if matches!(mishap, Mishap::RecordRefused | Mishap::RecordReplyLost) {
            return Some(Err(problem(Reason::KubernetesError)));
        }
        self.pacing.recorded();
        let (mut done, mut result) = (Vec::new(), Ok(()));
        for (n, call) in plan.calls().enumerate() {
            let arrives = match mishap {
                _ if mishap == Mishap::CrashBeforeCall(n) || mishap == Mishap::Refused(n) => &[],
                _ if mishap == Mishap::HalfDone(n) => &call[..call.len() / 2],
                _ => call,
            };
            let accepted = self.call_aws(arrives, witness);
            if [Mishap::CrashBeforeCall(n), Mishap::CrashAfterCall(n)].contains(&mishap) {
                return None;
            }
            if !accepted || [Mishap::Refused(n), Mishap::HalfDone(n), Mishap::ReplyLost(n)].contains(&mishap) {
                result = Err(problem(Reason::AwsError));
                break;
            }
            done.extend_from_slice(call);
        }
        if !plan.changes.is_empty() {
            self.pacing.attempted(read, &done, self.instant(), TIMING);
        }
        if let Some(rank) = &plan.rank {
            self.line = Line::Read(rank.want.as_ref().map(|tag| tag.value.parse().unwrap()));
        }
        Some(result)
    }

    /// Returns whether AWS took the call.
    fn call_aws(&mut self, changes: &[Change], witness: &mut impl Witness) -> bool {
        let added = changes.iter().filter(|it| it.want.is_some() && !self.asg.tags.contains_key(&it.key)).count();
        if added > 0 && self.asg.tags.keys().filter(|key| !key.starts_with("aws:")).count() + added > 50 {
            return false;
        }
        for change in changes {
            let matches_by_value = self.tag(&change.key) == change.found.as_ref().map(|tag| tag.value.as_str());
            if change.want.is_some() || matches_by_value {
                witness.writes(self, change);
                self.asg.tags.remove(&change.key);
                self.asg.tags.extend(change.want.clone().map(|tag| (change.key.clone(), tag)));
            }
        }
        self.calls.push(changes.to_vec());
        true
    }

    /// One good pass, after this long.
    pub fn poll_after(&mut self, wait: Duration, witness: &mut impl Witness) -> &mut Self {
        self.elapsed += wait;
        self.add_finalizers();
        self.pass(&self.asg.tags.clone(), Mishap::None, witness);
        self
    }

    /// Polls until a pass changes nothing, and fails if none does.
    #[track_caller]
    pub fn settle_every(&mut self, wait: Duration, witness: &mut impl Witness) -> &mut Self {
        let all = |world: &Self| (world.calls.len(), world.state.clone(), world.line.clone(), world.policies.0.len());
        for _ in 0..8 {
            let before = all(self);
            if all(self.poll_after(wait, witness)) == before {
                return self;
            }
        }
        panic!("it does not settle: {:#?}", self.calls.last());
    }

    #[track_caller]
    pub fn settle(&mut self) -> &mut Self {
        self.settle_every(POLL, &mut ())
    }

    pub fn summary(&self, policy: &str) -> Summary {
        summarise(&self.policies, Ok(std::slice::from_ref(&self.report))).remove(policy).unwrap()
    }

    pub fn verdict(&self, policy: &str) -> Reason {
        self.summary(policy).verdict.reason
    }

    pub fn findings(&self, policy: &str) -> Vec<String> {
        self.summary(policy).findings.into_iter().map(|finding| finding.reason).collect()
    }

    /// That the policy has exactly one finding, of this reason and with these words.
    #[track_caller]
    pub fn assert_finding(&self, policy: &str, reason: Reason, words: &[&str]) {
        assert_eq!(self.findings(policy), [reason.to_string()]);
        let message = &self.summary(policy).findings[0].message;
        words.iter().for_each(|words| assert!(message.contains(words), "{words:?} is not in: {message}"));
    }
}
