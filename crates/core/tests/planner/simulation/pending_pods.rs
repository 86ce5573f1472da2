//! After one long-running node, each pod that fits the real node also fits the template node, and
//! no label is written that the real node does not have.
//!
//! The test makes the real node itself, and matches pods against it with rules of its own. The
//! template node is judged by `explain`, which is compared with a real autoscaler elsewhere.

use std::collections::BTreeMap;

use nodegroup_tagger_core::{
    api::Effect,
    explain::Verdict,
    inventory::{TemplateTagKind, Texts},
};
use proptest::{bool::weighted as chance, collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use super::simulate_fewer;
use crate::world::{Question, TYPE, World, taint, usual};

type Labels = BTreeMap<String, String>;

/// There are fewer than ten, so that each can have its tag.
const NAMES: [&str; 6] = ["a", "b", "c", "example.com/d", "nvidia.com/e", "f"];
const VALUES: [&str; 2] = ["1", "2"];
const PLATFORM: [(&str, &str); 5] = [
    (TYPE, "m5.large"),
    ("kubernetes.io/os", "linux"),
    ("beta.kubernetes.io/os", "linux"),
    ("topology.kubernetes.io/zone", "eu-west-1a"),
    ("topology.k8s.aws/zone-id", "euw1-az2"),
];

/// What puts a label on the group's nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Setter {
    Nobody,
    Eks,
    Script,
    ScriptVariable,
    /// It comes late, so a young node may lack the label.
    Operator,
}

#[derive(Clone, Debug)]
struct Group {
    labels: Vec<(Setter, &'static str)>,
    is_tainted: bool,
}

#[derive(Clone, Debug)]
struct Pod {
    /// Each requirement of each term is a name, an operator and a value.
    terms: Vec<Vec<(&'static str, &'static str, &'static str)>>,
    tolerates: bool,
    millicores: u32,
}

#[derive(Clone, Debug)]
enum Step {
    YoungNode { is_labelled: bool },
    OldNode,
    Restart,
    Pod(Pod),
    PodsGo,
}

fn group() -> impl Strategy<Value = Group> {
    use Setter::*;
    let setter = select(&[Nobody, Eks, Script, ScriptVariable, Operator, Operator]);
    (vec((setter, select(&VALUES)), NAMES.len()), chance(0.3))
        .prop_map(|(labels, is_tainted)| Group { labels, is_tainted })
}

fn pod() -> impl Strategy<Value = Pod> {
    let label = prop_oneof![3 => (select(&NAMES), select(&VALUES)), 1 => select(&PLATFORM)];
    let operator = select(&["In", "In", "Exists", "Exists", "NotIn", "DoesNotExist"]);
    let requirement = (label, operator).prop_map(|((name, value), it)| (name, it, value));
    let terms = vec(vec(requirement, 1..4), 1..3);
    (terms, chance(0.8), select(&[100, 1930, 1931])).prop_map(|(terms, tolerates, millicores)| {
        Pod {
            terms,
            tolerates,
            millicores,
        }
    })
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => any::<bool>().prop_map(|is_labelled| Step::YoungNode { is_labelled }),
        1 => Just(Step::OldNode),
        1 => Just(Step::Restart),
        3 => pod().prop_map(Step::Pod),
        1 => Just(Step::PodsGo),
    ]
}

impl Group {
    fn labels_set_by(&self, is_chosen: impl Fn(Setter) -> bool) -> Labels {
        let all = NAMES.iter().zip(&self.labels);
        all.filter(|(_, (setter, _))| is_chosen(*setter))
            .map(|(name, (_, value))| ((*name).to_owned(), (*value).to_owned()))
            .collect()
    }

    fn node_labels(&self, is_labelled: bool) -> Labels {
        let mut labels = self
            .labels_set_by(|it| it != Setter::Nobody && (is_labelled || it != Setter::Operator));
        labels.extend(PLATFORM.map(|(name, value)| (name.to_owned(), value.to_owned())));
        labels
    }

    fn world(&self) -> World {
        let mut world = usual();
        world.group.labels = self.labels_set_by(|it| it == Setter::Eks);
        world
            .group
            .taints
            .extend(self.is_tainted.then(|| taint("t", "1", Effect::NoSchedule)));
        let mut script = "#!/bin/sh\nbootstrap.sh --node-labels=".to_owned();
        for (name, value) in self.labels_set_by(|it| it == Setter::Script) {
            script += &format!("{name}={value},");
        }
        for name in self.labels_set_by(|it| it == Setter::ScriptVariable).keys() {
            script += &format!("{name}=$VALUE,");
        }
        world.with_user_data(&script);
        world
    }

    fn run_node(&self, world: &mut World, minutes: u64, is_labelled: bool) {
        let taints = world.group.taints.clone();
        let node = world.node(minutes, [("cpu", "1930m"), ("pods", "29")]);
        node.labels = Texts::default().pairs(&self.node_labels(is_labelled));
        node.taints = taints;
        world.settle().nodes.clear();
    }

    fn take(&self, step: &Step, world: &mut World) {
        match step {
            Step::YoungNode { is_labelled } => self.run_node(world, 3, *is_labelled),
            Step::OldNode => self.run_node(world, 45, true),
            Step::Restart => world.restart(),
            Step::Pod(pod) => _ = world.pod(&pod.spec()),
            Step::PodsGo => _ = world.without_pods(),
        }
        world.poll().settle();

        let real = self.node_labels(true);
        for (key, tag) in world.asg.tags.iter() {
            if let Some((TemplateTagKind::Label, name)) = TemplateTagKind::of(key) {
                let true_value = real
                    .get(name)
                    .map(String::as_str)
                    .or(world.group.label(name));
                assert_eq!(Some(tag.value.as_str()), true_value, "{name}");
            }
        }
    }
}

impl Pod {
    fn spec(&self) -> String {
        let expression = |&(key, operator, value): &(&str, &str, &str)| {
            let values = if operator.ends_with("In") {
                vec![value]
            } else {
                vec![]
            };
            json!({"key": key, "operator": operator, "values": values})
        };
        let term = |term: &Vec<_>| {
            let expressions: Value = term.iter().map(expression).collect();
            json!({"matchExpressions": expressions})
        };
        let terms: Value = self.terms.iter().map(term).collect();
        let required = json!({"nodeSelectorTerms": terms});
        let tolerations = if self.tolerates {
            "{operator: Exists}"
        } else {
            ""
        };
        format!(
            "priority: 0, tolerations: [{tolerations}], \
             containers: [{{name: c, resources: {{requests: {{cpu: {}m}}}}}}], \
             affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {required}}}}}",
            self.millicores
        )
    }

    fn fits(&self, group: &Group) -> bool {
        let labels = group.node_labels(true);
        let holds = |&(name, operator, value): &(&str, &str, &str)| match operator {
            "In" => labels.get(name).is_some_and(|it| it == value),
            "NotIn" => labels.get(name).is_none_or(|it| it != value),
            "Exists" => labels.contains_key(name),
            _ => !labels.contains_key(name),
        };
        self.terms.iter().any(|term| term.iter().all(holds))
            && (self.tolerates || !group.is_tainted)
            && self.millicores <= 1930
    }

    fn verdict(&self, world: &World) -> Verdict {
        Question::new().ask(world, &self.spec()).verdict
    }
}

#[test]
fn after_one_long_running_node_a_pod_that_fits_it_scales_the_group_up() {
    let histories = (
        group(),
        vec(step(), 0..3),
        vec(step(), 0..4),
        vec(pod(), 1..5),
    );
    simulate_fewer(2, histories, |(group, before, after, pods)| {
        let mut world = group.world();
        for step in before.iter().chain([&Step::OldNode]).chain(&after) {
            group.take(step, &mut world);
        }
        for pod in &pods {
            group.take(&Step::Pod(pod.clone()), &mut world);
        }
        for pod in pods.iter().filter(|pod| pod.fits(&group)) {
            assert_eq!(pod.verdict(&world), Verdict::WouldWake, "{pod:?}");
        }
    });
}
