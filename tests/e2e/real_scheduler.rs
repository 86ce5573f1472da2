//! `explain` against the real kube-scheduler, on random pairs of a pod and a template node.
//!
//! Each pair is a small cluster of its own: full nodes with pods on them, a DaemonSet, an empty
//! group and the pod. `explain` is asked first. The group's node is then created for real, and the
//! scheduler binds the pod to it or does not.

use std::collections::BTreeMap;

use fastrand::Rng;
use sandbox::{Kubernetes, Sandbox, wait_for};
use serde_json::{Value, json};

use crate::{
    TEMPLATE,
    explain::{command, with_namespaces},
    plan::ran,
};

const SEED: u64 = 1;
const BATCHES: usize = 20;
/// Every pod is tried on every group, so a batch is kept small.
const PAIRS_PER_BATCH: usize = 25;

const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];
const NAMESPACES: [&str; 2] = ["default", "ml"];
const DEVICE: &str = "example.com/device";

/// Draws the parts of one pair. All its labels have its name in them, to keep the pairs apart.
struct Dice {
    rng: Rng,
    name: String,
}

impl Dice {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn percent(&mut self, chance: u8) -> bool {
        self.rng.u8(..100) < chance
    }

    /// Nothing, or with this chance one or two items.
    fn few(&mut self, chance: u8, mut item: impl FnMut(&mut Self) -> Value) -> Vec<Value> {
        let count = if self.percent(chance) {
            self.pick(&[1, 1, 1, 2])
        } else {
            0
        };
        (0..count).map(|_| item(self)).collect()
    }

    /// A topology key that only this pair's nodes have.
    fn rack(&self) -> String {
        format!("rack-{}", self.name)
    }

    fn app(&mut self) -> String {
        let app = self.pick(&["a", "a", "b"]);
        format!("{}-{app}", self.name)
    }

    fn pod_labels(&mut self) -> Value {
        json!({"app": self.app(), "version": self.pick(&["1", "1", "2"])})
    }

    fn node_labels(&mut self) -> BTreeMap<String, String> {
        let mut labels = BTreeMap::from([("pair".to_owned(), self.name.clone())]);
        if self.percent(85) {
            labels.insert(self.rack(), self.pick(&["1", "2", "3"]).to_owned());
        }
        if self.percent(70) {
            labels.insert("tier".to_owned(), self.pick(&["1", "2"]).to_owned());
        }
        labels
    }

    fn taints(&mut self) -> Vec<Value> {
        let effect = self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        let taint = json!({"key": "use", "value": self.pick(&["ci", "ml"]), "effect": effect});
        Vec::from_iter(self.percent(25).then_some(taint))
    }

    fn toleration(&mut self) -> Value {
        self.pick(&[
            json!({"operator": "Exists"}),
            json!({"key": "use", "operator": "Exists"}),
            json!({"key": "use", "value": "ci"}),
            json!({"key": "use", "operator": "Exists", "effect": "NoSchedule"}),
        ])
    }

    fn node_selector_term(&mut self) -> Value {
        let expression = self.pick(&[
            json!({"key": "tier", "operator": "In", "values": ["1"]}),
            json!({"key": "tier", "operator": "NotIn", "values": ["1"]}),
            json!({"key": "tier", "operator": "Exists"}),
            json!({"key": "tier", "operator": "DoesNotExist"}),
            json!({"key": "tier", "operator": "Gt", "values": ["1"]}),
            json!({"key": "tier", "operator": "Lt", "values": ["2"]}),
            json!({"key": ZONE, "operator": "In", "values": [ZONES[0], ZONES[1]]}),
        ]);
        json!({"matchExpressions": [expression]})
    }

    fn pod_selector(&mut self, topology_key: &str) -> Value {
        // An empty selector matches other pairs' pods too, which only this pair's key keeps apart.
        if topology_key == self.rack() && self.percent(15) {
            return self.pick(&[json!({}), Value::Null]);
        }
        let apps = [self.app(), self.app()];
        self.pick(&[
            json!({"matchLabels": {"app": apps[0]}}),
            json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}),
        ])
    }

    fn affinity_term(&mut self) -> Value {
        let key = self.pick(&[ZONE.to_owned(), HOSTNAME.to_owned(), self.rack()]);
        let mut term = json!({"topologyKey": key, "labelSelector": self.pod_selector(&key)});
        match self.rng.u8(..10) {
            0 => term["namespaces"] = json!([self.pick(&NAMESPACES)]),
            1 => term["namespaceSelector"] = json!({}),
            2 => {
                term["namespaceSelector"] =
                    json!({"matchLabels": {"kubernetes.io/metadata.name": "ml"}});
            }
            3 if !term["labelSelector"].is_null() => term["matchLabelKeys"] = json!(["version"]),
            4 if !term["labelSelector"].is_null() => term["mismatchLabelKeys"] = json!(["version"]),
            _ => {}
        }
        term
    }

    fn affinity_terms(&mut self, chance: u8) -> Value {
        json!({"requiredDuringSchedulingIgnoredDuringExecution": self.few(chance, Self::affinity_term)})
    }

    fn spread(&mut self, key: &str) -> Value {
        let mut spread = json!({
            "topologyKey": key,
            "labelSelector": self.pod_selector(key),
            "maxSkew": self.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule",
            "minDomains": self.pick(&[1, 1, 3]),
            "nodeTaintsPolicy": self.pick(&["Honor", "Ignore"]),
        });
        if key == self.rack() && self.percent(30) {
            spread["nodeAffinityPolicy"] = json!("Ignore");
        }
        if !spread["labelSelector"].is_null() && self.percent(15) {
            spread["matchLabelKeys"] = json!(["version"]);
        }
        spread
    }

    fn container(&mut self, name: &str, cpus: &[&str], chance_of_port: u8) -> Value {
        let mut container = json!({"name": name, "image": "none", "resources": {"requests": {"cpu": self.pick(cpus)}}});
        if self.percent(chance_of_port) {
            container["ports"] = json!([{
                "containerPort": 80,
                "hostPort": self.pick(&[80, 80, 81]),
                "protocol": self.pick(&["TCP", "TCP", "UDP"]),
                "hostIP": self.pick(&["", "", "127.0.0.1", "127.0.0.2"]),
            }]);
        }
        container
    }

    fn pod_spec(&mut self) -> Value {
        let mut container = self.container(
            "c",
            &["100m", "100m", "100m", "100m", "400m", "900m", "1800m"],
            60,
        );
        if self.percent(10) {
            container["resources"]["limits"] = json!({DEVICE: self.pick(&[1, 2])});
        }
        let mut init = self.container("init", &["0", "0", "0", "0", "0", "400m", "1900m"], 0);
        if self.percent(30) {
            init["restartPolicy"] = json!("Always");
        }
        let mut spreads = Vec::new();
        for (key, chance) in [
            (ZONE.to_owned(), 50),
            (HOSTNAME.to_owned(), 10),
            (self.rack(), 35),
        ] {
            if self.percent(chance) {
                spreads.push(self.spread(&key));
            }
        }
        let mut affinity = json!({"podAffinity": self.affinity_terms(20), "podAntiAffinity": self.affinity_terms(20)});
        let terms = self.few(25, Self::node_selector_term);
        if !terms.is_empty() {
            affinity["nodeAffinity"] = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        }
        json!({
            "nodeSelector": {"pair": self.name},
            "tolerations": self.few(60, Self::toleration),
            "affinity": affinity,
            "topologySpreadConstraints": spreads,
            "initContainers": [init],
            "containers": [container],
        })
    }
}

struct Pair {
    name: String,
    group: Value,
    /// The objects that are there before `explain` is asked.
    existing: Vec<Value>,
    /// The group's node, and the pods that start on it.
    scaled_up: Vec<Value>,
    pod: Value,
}

fn pod_object(namespace: &str, name: &str, labels: &Value, spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name, "labels": labels}, "spec": spec})
}

fn node_object(
    name: &str,
    zone: &str,
    mut labels: BTreeMap<String, String>,
    taints: &[Value],
    allocatable: &Value,
) -> Value {
    labels.insert(HOSTNAME.to_owned(), name.to_owned());
    labels.insert(ZONE.to_owned(), zone.to_owned());
    json!({
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": taints},
        "status": {"allocatable": allocatable},
    })
}

impl Pair {
    fn draw(dice: &mut Dice) -> Self {
        let name = dice.name.clone();
        let mut pair = Self {
            pod: pod_object("default", &name, &dice.pod_labels(), &dice.pod_spec()),
            name,
            group: Value::Null,
            existing: Vec::new(),
            scaled_up: Vec::new(),
        };
        for number in 0..dice.rng.usize(..4) {
            pair.add_full_node(dice, number);
        }
        pair.add_group(dice);
        if dice.percent(50) {
            pair.add_daemon_set(dice);
        }
        pair
    }

    fn add_full_node(&mut self, dice: &mut Dice, number: usize) {
        let name = format!("{}-full-{number}", self.name);
        let zone = dice.pick(&ZONES);
        self.existing.push(node_object(
            &name,
            zone,
            dice.node_labels(),
            &dice.taints(),
            &json!({"pods": "0"}),
        ));
        for resident in 0..dice.rng.usize(..4) {
            let spec = json!({
                "nodeName": name,
                "affinity": {"podAntiAffinity": dice.affinity_terms(8)},
                "containers": [{"name": "c", "image": "none"}],
            });
            let namespace = dice.pick(&["default", "default", "default", "ml"]);
            self.existing.push(pod_object(
                namespace,
                &format!("{name}-{resident}"),
                &dice.pod_labels(),
                &spec,
            ));
        }
    }

    /// The ASG's tags describe exactly the node that is created.
    fn add_group(&mut self, dice: &mut Dice) {
        let zone = dice.pick(&ZONES);
        let labels = dice.node_labels();
        let taints = dice.taints();
        let allocatable = json!({"cpu": "2", "pods": dice.pick(&["2", "3", "29", "29", "29", "29"]), DEVICE: dice.pick(&["0", "1"])});
        let mut tags = json!({});
        for (name, value) in &labels {
            tags[format!("{TEMPLATE}/label/{name}")] = json!(value);
        }
        for taint in &taints {
            let text = |field: &str| taint[field].as_str().unwrap().to_owned();
            tags[format!("{TEMPLATE}/taint/use")] =
                json!(format!("{}:{}", text("value"), text("effect")));
        }
        for (name, amount) in allocatable.as_object().unwrap() {
            tags[format!("{TEMPLATE}/resources/{name}")] = amount.clone();
        }
        self.group = json!({"name": self.name, "zones": [zone], "asgTags": tags});
        self.scaled_up
            .push(node_object(&self.name, zone, labels, &taints, &allocatable));

        // The autoscaler puts a kube-proxy pod of its own on a template node.
        let spec =
            json!({"nodeName": self.name, "containers": [dice.container("c", &["100m"], 0)]});
        self.scaled_up
            .push(pod_object("kube-system", &self.name, &json!({}), &spec));
    }

    fn add_daemon_set(&mut self, dice: &mut Dice) {
        let name = format!("{}-agent", self.name);
        let namespace = dice.pick(&NAMESPACES);
        let labels = if dice.percent(30) {
            dice.pod_labels()
        } else {
            json!({"app": name})
        };
        let mut spec = json!({
            "nodeSelector": {"pair": self.name},
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"podAntiAffinity": dice.affinity_terms(8)},
            "containers": [dice.container("c", &["50m", "100m", "1"], 90)],
        });
        self.existing.push(json!({
            "kind": "DaemonSet",
            "metadata": {"namespace": namespace, "name": name},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
        }));
        spec["nodeName"] = json!(self.name);
        self.scaled_up
            .push(pod_object(namespace, &name, &labels, &spec));
    }
}

fn create<'a>(kube: &Kubernetes, objects: impl IntoIterator<Item = &'a Value>) {
    for object in objects {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        let path = match object["kind"].as_str().unwrap() {
            "Node" => Kubernetes::NODES.to_owned(),
            "Pod" => format!("/api/v1/namespaces/{namespace}/pods"),
            _ => format!("/apis/apps/v1/namespaces/{namespace}/daemonsets"),
        };
        kube.send("POST", &path, object);
    }
}

/// Waits until the scheduler has tried the pod.
fn is_bound(kube: &Kubernetes, pod: &str) -> bool {
    wait_for("the scheduler", || {
        let pod = kube.get(&format!("{}/{pod}", Kubernetes::PODS))?;
        let has_failed = pod["status"]["conditions"][0]["reason"] == "Unschedulable";
        let has_node = pod["spec"]["nodeName"].is_string();
        (has_node || has_failed).then_some(has_node)
    })
}

/// The scheduler sees nodes in order, and pods in order. So once it has bound a last pod to a last
/// node, it knows all the others.
fn wait_until_scheduler_knows_all(kube: &Kubernetes, name: &str) {
    let node = node_object(name, ZONES[0], BTreeMap::new(), &[], &json!({"pods": "1"}));
    create(kube, [&node]);
    kube.add_pod(name, json!({"nodeSelector": {HOSTNAME: name}}));
    sandbox::wait_until("the scheduler to catch up", || is_bound(kube, name));
}

/// Each pod's verdict for its own group.
fn explain(it: &Sandbox, pairs: &[Pair]) -> Vec<Value> {
    let pods: Vec<_> = pairs.iter().map(|pair| &pair.pod).collect();
    let file = it.file(json!({"kind": "List", "items": pods}).to_string());
    let (_, output, error) = ran(command(it, "explain -ojson").arg("-f").arg(file));
    let answer: Value = serde_json::from_str(&output).expect(&error);
    let mut verdicts = Vec::new();
    for pod in answer["pods"].as_array().unwrap() {
        let mut groups = pod["nodeGroups"].as_array().unwrap().iter();
        verdicts.push(
            groups
                .find(|group| group["name"] == pod["name"])
                .unwrap()
                .clone(),
        );
    }
    verdicts
}

#[test]
fn the_scheduler_binds_a_pod_exactly_if_explain_says_that_its_group_would_scale_up() {
    let it = with_namespaces();
    it.aws.tell("start-scheduler", json!({}));
    let mut dice = Dice {
        rng: Rng::with_seed(SEED),
        name: String::new(),
    };
    // How many pairs were bound, and how many failed for exactly one kind of reason.
    let mut outcomes: BTreeMap<String, usize> = BTreeMap::new();
    for batch in 0..BATCHES {
        let mut pairs = Vec::new();
        for number in 0..PAIRS_PER_BATCH {
            dice.name = format!("pair-{batch}-{number}");
            pairs.push(Pair::draw(&mut dice));
        }
        it.aws.reset();
        let groups: Vec<_> = pairs.iter().map(|pair| &pair.group).collect();
        it.aws.tell("put-node-groups", json!({"groups": groups}));
        create(&it.kube, pairs.iter().flat_map(|pair| &pair.existing));
        let verdicts = explain(&it, &pairs);

        create(&it.kube, pairs.iter().flat_map(|pair| &pair.scaled_up));
        wait_until_scheduler_knows_all(&it.kube, &format!("last-{batch}"));
        create(&it.kube, pairs.iter().map(|pair| &pair.pod));
        assert_eq!(verdicts.len(), pairs.len());
        for (pair, verdict) in pairs.iter().zip(verdicts) {
            let is_bound = is_bound(&it.kube, &pair.name);
            let expected = if is_bound {
                "WouldWake"
            } else {
                "WouldNotWake"
            };
            let Pair {
                pod,
                existing,
                scaled_up,
                ..
            } = pair;
            assert_eq!(
                verdict["verdict"],
                expected,
                "{verdict:#}\n{pod}\n{}\n{}",
                json!(existing),
                json!(scaled_up)
            );
            let outcome = match &verdict["causes"].as_array().unwrap()[..] {
                _ if is_bound => "bound",
                [only] => only["reason"].as_str().unwrap(),
                _ => continue,
            };
            *outcomes.entry(outcome.to_owned()).or_default() += 1;
        }
        // The scheduler would try the unschedulable pods again for each new node.
        it.kube.delete(&format!(
            "{}?fieldSelector=spec.nodeName%3D",
            Kubernetes::PODS
        ));
    }
    for (outcome, fewest) in [
        ("bound", 100),
        ("Label", 5),
        ("Taint", 5),
        ("Resource", 5),
        ("Affinity", 15),
        ("Spread", 15),
        ("Port", 5),
    ] {
        assert!(
            outcomes.get(outcome) >= Some(&fewest),
            "{outcome}: {outcomes:?}"
        );
    }
}
