//! Asks `explain` about a pod in a world.

use k8s_openapi::api::core::v1::Container;
use nodegroup_tagger_core::{
    autoscaler::AutoscalerSettings,
    explain::{
        self, Activities, Answer, AtFault, CauseReason, GroupVerdict, SchedulingObjects, Workload,
    },
    inventory::pod::Labels,
    plan::FleetPlan,
    report::OptionalRead,
};

use super::{World, pod_spec};

pub struct Question {
    pub objects: SchedulingObjects,
    pub settings: AutoscalerSettings,
    pub activities: Activities,
}

pub struct Explanation {
    pub groups: Vec<GroupVerdict>,
    pub notes: Vec<String>,
}

impl Explanation {
    pub fn of(&self, group: &str) -> &GroupVerdict {
        self.groups.iter().find(|it| it.name == group).unwrap()
    }

    pub fn answer(&self) -> Answer {
        Answer::new(&self.groups)
    }

    pub fn text(&self) -> String {
        self.answer().to_string()
    }
}

/// The pod `ml/train`, with the members of its spec in YAML's flow style.
pub fn workload(spec: &str) -> Workload {
    Workload::new("ml", "train", Labels::new(), &pod_spec(spec))
}

/// The member of a pod's spec that asks for these resources.
pub fn asking(requests: &str) -> String {
    format!("containers: [{{name: c, resources: {{requests: {{{requests}}}}}}}]")
}

impl Question {
    pub fn new() -> Self {
        let objects = SchedulingObjects {
            placed_pods: OptionalRead::Done(Vec::new()),
            ..SchedulingObjects::default()
        };
        Self {
            objects,
            settings: AutoscalerSettings::assumed("prod", 31),
            activities: Activities::new(),
        }
    }

    pub fn with_flags(image: &str, flags: &str) -> Self {
        let container = Container {
            image: Some(image.to_owned()),
            args: Some(vec![flags.to_owned()]),
            ..Container::default()
        };
        Self {
            settings: AutoscalerSettings::of_container(&container, 34),
            ..Self::new()
        }
    }

    pub fn explain_with(&self, plan: FleetPlan, pod: &Workload) -> Explanation {
        let question = explain::Question {
            plan,
            objects: &self.objects,
            settings: &self.settings,
            activities: &self.activities,
        };
        question.with_judge(|judge| Explanation {
            groups: judge.verdicts(pod).to_vec(),
            notes: judge.notes(),
        })
    }

    pub fn explain_pod(&self, world: &World, pod: &Workload) -> Explanation {
        world.plan(|plan| self.explain_with(plan, pod))
    }

    pub fn explain(&self, world: &World, spec: &str) -> Explanation {
        self.explain_pod(world, &workload(spec))
    }

    /// The verdict of the group `web`.
    pub fn ask(&self, world: &World, spec: &str) -> GroupVerdict {
        self.explain(world, spec).of("web").clone()
    }
}

pub fn ask(world: &World, spec: &str) -> GroupVerdict {
    Question::new().ask(world, spec)
}

/// That the group has exactly one cause, with these words in its message or its remedy.
#[track_caller]
pub fn assert_cause(
    verdict: &GroupVerdict,
    reason: CauseReason,
    at_fault: AtFault,
    words: &[&str],
) {
    let [cause] = &verdict.causes[..] else {
        panic!("not one cause: {verdict:#?}")
    };
    assert_eq!(
        (cause.reason, cause.at_fault),
        (reason, at_fault),
        "{cause:#?}"
    );
    assert_has(&format!("{} {}", cause.message, cause.remedy), words);
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    for words in words {
        assert!(text.contains(words), "{words:?} is not in: {text}");
    }
}
