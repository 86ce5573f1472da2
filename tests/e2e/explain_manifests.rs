//! `explain -f`.

use sandbox::Sandbox;
use serde_json::{Value, json};

use crate::{
    assert_mentions,
    explain::{asking, command, pod},
    plan::ran,
};

#[test]
fn a_manifest_of_any_workload_is_explained_with_nothing_installed_and_its_text_stays_text() {
    let it = Sandbox::bare("current");
    it.aws.add_groups(["web"]);
    let explain = |object: Value| {
        ran(command(&it, "explain")
            .arg("-f")
            .arg(it.file(object.to_string().replace('\u{9b}', "\\u009b"))))
    };
    let template =
        |cpu: Value| json!({"template": {"spec": {"containers": asking(json!({"cpu": cpu}))}}});
    let object =
        |kind: &str, spec| json!({"kind": kind, "metadata": {"name": "app"}, "spec": spec});
    for (kind, spec) in [
        ("Deployment", template(json!(0.5))),
        ("StatefulSet", template(json!(1))),
        ("Job", template(json!("1"))),
        (
            "CronJob",
            json!({"jobTemplate": {"spec": template(json!(1))}}),
        ),
    ] {
        let (code, output, _) = explain(object(kind, spec));
        assert_eq!(
            (code, output.lines().next()),
            (0, Some("default/app: web will scale up."))
        );
    }
    assert_mentions(
        explain(object("Job", template(json!("lots")))).2,
        &[":1: spec.template.spec.containers[0].resources.limits.cpu: must be a quantity"],
    );
    assert_mentions(
        explain(json!({"kind": "Service"})).2,
        &["there is no Pod, Deployment"],
    );
    let (code, output, _) = explain(pod(
        "ml",
        "a\x1b[2J",
        json!({"nodeSelector": {"a\u{9b}": "\u{202e}\n"}}),
    ));
    assert!(
        code == 1 && !output.contains(['\x1b', '\u{9b}', '\u{202e}']),
        "{output}"
    );
}

const NESTED: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template: {spec: {containers: [{name: c, image: none}]}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray}
spec:
  headGroupSpec: {template: {spec: {containers: [{name: head}]}}}
  workerGroupSpecs:
    - template: {spec: {containers: [{name: small}]}}
    - template: {spec: {containers: [{name: large, resources: {limits: {cpu: 64}}}]}}
status: {template: {spec: {containers: [{name: repeated}]}}}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: serve}
spec: {rayClusterConfig: {headGroupSpec: {template: {spec: {containers: [{name: c}]}}}}}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: torch}
spec: {pytorchReplicaSpecs: {Worker: {template: {spec: {containers: [{name: pytorch}]}}}}}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: lws}
spec: {leaderWorkerTemplate: {workerTemplate: {spec: {containers: [{name: c}]}}}}
---
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata: {name: flink}
spec:
  podTemplate: {spec: {containers: [{name: flink-main-container}]}}
  taskManager: {podTemplate: {spec: {nodeSelector: {pool: none}}}}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: volcano}
spec: {tasks: [{template: {spec: {schedulerName: volcano, containers: [{name: c}]}}}]}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: template}
template: {spec: {containers: [{name: c}]}}
---
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: pi}
spec: {driver: {cores: 1}}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: llm}
spec:
  predictor: {model: {resources: {limits: {nvidia.com/gpu: 8}}}}
  transformer: {containers: [{name: c}]}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: limits}
spec: {rules: [{validate: {pattern: {spec: {containers: [{name: "*", resources: {limits: {cpu: "?*"}}}]}}}}]}
---
apiVersion: example.com/v1
kind: Templated
metadata: {name: odd}
spec: {worker: {spec: {containers: [{name: c, resources: {limits: {cpu: $CORES}}}]}}}
"#;

#[test]
fn every_nested_pod_template_is_judged_and_a_resource_without_one_is_named() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let file = it.file(NESTED);
    let (code, output, _) = ran(command(&it, "explain -ojson").arg("-f").arg(&file));
    let answer: Value = serde_json::from_str(&output).unwrap();
    let mut verdicts = Vec::new();
    for pod in answer["pods"].as_array().unwrap() {
        verdicts.push((
            pod["name"].as_str().unwrap(),
            pod["nodeGroups"][0]["verdict"] == "WouldWake",
        ));
    }
    let expected = [
        ("web", true),
        ("ray (spec.headGroupSpec.template)", true),
        ("ray (spec.workerGroupSpecs[0].template)", true),
        ("ray (spec.workerGroupSpecs[1].template)", false),
        ("serve (spec.rayClusterConfig.headGroupSpec.template)", true),
        ("torch (spec.pytorchReplicaSpecs.Worker.template)", true),
        ("lws (spec.leaderWorkerTemplate.workerTemplate)", true),
        ("flink (spec.podTemplate)", true),
        ("flink (spec.taskManager.podTemplate)", false),
        ("volcano (spec.tasks[0].template)", true),
        ("template", true),
        ("llm (spec.transformer)", true),
    ];
    assert_eq!((code, verdicts), (1, expected.to_vec()));

    let text = ran(command(&it, "explain").arg("-f").arg(&file)).1;
    assert_mentions(&text, &expected.map(|(name, _)| name));
    assert_mentions(
        text,
        &[
            r#"SparkApplication "pi""#,
            r#"ClusterPolicy "limits""#,
            "odd (spec.worker) was not judged",
            r#"at "spec.predictor.model". That was not judged"#,
        ],
    );
}

#[test]
fn what_kubectl_accepts_is_accepted() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let file = it.file(
        r#"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  namespace: ""
  labels: {app: one, app: two}
spec:
  selector: {matchLabels: {app: two}}
  template:
    metadata: {labels: {app: one, app: two}, creationTimestamp: null}
    spec:
      nodeSelector: {pool: none}
      nodeSelector:
      affinity: {}
      volumes: [{name: scratch, emptyDir: {sizeLimit: 1.5e9}}]
      containers:
        - name: c
          image: none
          env:
            - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1}}}
          resources:
            requests: {cpu: .5, memory: "+1e009"}
            limits: {cpu: "1.", memory: " 2Gi"}
"#,
    );
    sandbox::output(
        it.kubectl()
            .args(["create", "--dry-run=server", "-f"])
            .arg(&file),
    );
    let (code, output, error) = ran(command(&it, "explain").arg("-f").arg(&file));
    assert_eq!(
        (code, output.lines().next()),
        (0, Some("default/app: web will scale up.")),
        "{error}"
    );
}
