//! The Helm chart and the kustomize base, with the real tools.

use std::{collections::BTreeSet, ffi::OsString, process::Command};

use nodegroup_tagger_core::report::{Reason, Severity};
use sandbox::{
    Controller, Kubernetes, Launch, Proxy, Sandbox, binary, node, output, repository, tool,
    wait_for_equal,
};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use crate::{assert_mentions, iam::STATIC_KEYS, manual::code_blocks, some};

const CHART: &str = "charts/nodegroup-tagger";
const ROLE: &str = "arn:aws:iam::123456789012:role/tagger";

fn helm(mut command: Command, arguments: &str) -> Command {
    command.current_dir(repository()).args(arguments.split(' '));
    command
}

fn template(version: &str, values: &str) -> Command {
    let mut command = helm(
        Command::new(tool(version)),
        &format!("template it {CHART} --namespace=ops --set={values}"),
    );
    command.env_clear();
    command
}

pub fn rendered(values: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&output(&mut template(
        "helm",
        &format!("clusterName=prod,{values}"),
    )))
    .unwrap()
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind)
        .unwrap_or(&Value::Null)
}

/// Installs or upgrades the chart in the namespace `ops`, and returns the spec of its pod.
pub fn install(it: &Sandbox, values: &str) -> Value {
    let arguments = format!(
        "upgrade --install nodegroup-tagger {CHART} --namespace=ops --create-namespace \
          --set=clusterName=prod,region=us-east-1,{values}"
    );
    let mut install = helm(it.command(tool("helm")), &arguments);
    output(install.arg(format!(
        r"--set=serviceAccount.annotations.eks\.amazonaws\.com/role-arn={ROLE}"
    )));
    it.kube.wait_for_crds();
    let deployment = it
        .kube
        .get("/apis/apps/v1/namespaces/ops/deployments/nodegroup-tagger");
    deployment.unwrap()["spec"]["template"]["spec"].take()
}

/// The variables that the kubelet and EKS's webhook would give this pod. `server` is another way to
/// the API server.
pub fn environment(
    it: &Sandbox,
    pod: &Value,
    name: &str,
    server: Option<&str>,
) -> Vec<(String, OsString)> {
    let account = pod["serviceAccountName"].as_str().unwrap();
    let account = format!("/api/v1/namespaces/ops/serviceaccounts/{account}");
    let token = |audiences| {
        let request = json!({"spec": {"audiences": audiences}});
        it.kube.send("POST", &format!("{account}/token"), &request)["status"]["token"].take()
    };
    let role =
        it.kube.get(&account).unwrap()["metadata"]["annotations"]["eks.amazonaws.com/role-arn"]
            .take();
    let kubeconfig = it.kubeconfig_for(server, token(json!([])).as_str(), "not-used");
    let web_identity = it.file(token(json!(["sts.amazonaws.com"])).as_str().unwrap());

    let mut variables: Vec<(String, OsString)> = vec![
        ("KUBECONFIG".into(), kubeconfig.into()),
        ("AWS_ROLE_ARN".into(), role.as_str().unwrap().into()),
        ("AWS_WEB_IDENTITY_TOKEN_FILE".into(), web_identity.into()),
    ];
    for variable in pod["containers"][0]["env"].as_array().unwrap() {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some("metadata.name") => name,
            Some("metadata.namespace") => "ops",
            _ => variable["value"].as_str().unwrap(),
        };
        variables.push((variable["name"].as_str().unwrap().into(), value.into()));
    }
    variables
}

pub fn arguments(pod: &Value) -> Vec<String> {
    serde_json::from_value(pod["containers"][0]["args"].clone()).unwrap()
}

/// Runs the controller as the kubelet would run this pod.
pub fn replica<'a>(it: &'a Sandbox, pod: &Value, name: &str) -> (Controller, Proxy<'a>) {
    let proxy = Proxy::new(it);
    let mut launch = Launch::of(it, &binary(), arguments(pod))
        .without(&STATIC_KEYS)
        .without(&["AWS_REGION"]);
    for (variable, value) in environment(it, pod, name, Some(&proxy.server)) {
        launch = launch.env(&variable, value);
    }
    // A pod has an address of its own; these share one.
    (launch.set("HTTP_ADDRESS", "127.0.0.1:0").start(), proxy)
}

#[test]
fn two_replicas_with_only_the_charts_permissions_tag_and_fail_over() {
    let it = Sandbox::bare("current");
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    it.kube.send(
        "POST",
        "/api/v1/namespaces",
        &json!({"metadata": {"name": "ops", "labels": labels}}),
    );
    let mut install = helm(
        it.command(tool("helm")),
        &format!("install nodegroup-tagger {CHART} --namespace=ops"),
    );
    install.arg(
        "--set=clusterName=prod,region=us-east-1,replicaCount=2,pollInterval=300ms,podDisruptionBudget.enabled=true",
    );
    let notes = output(install.arg(format!(
        r"--set=serviceAccount.annotations.eks\.amazonaws\.com/role-arn={ROLE}"
    )));
    it.kube.wait_for_crds();
    it.kube.apply_all(
        notes
            .split_once("<<EOF\n")
            .unwrap()
            .1
            .split_once("EOF\n")
            .unwrap()
            .0,
    );

    let pod = it
        .kube
        .get("/apis/apps/v1/namespaces/ops/deployments/nodegroup-tagger")
        .unwrap()["spec"]["template"]["spec"]
        .take();
    it.kube.send(
        "POST",
        "/api/v1/namespaces/ops/pods?dryRun=All",
        &json!({"metadata": {"name": "is-restricted"}, "spec": pod}),
    );
    assert!(
        pod["containers"][0]["env"]
            .as_array()
            .unwrap()
            .contains(&json!({"name": "AWS_EC2_METADATA_DISABLED", "value": "true"}))
    );

    it.aws.add_groups(["web"]);
    it.kube
        .send("POST", Kubernetes::NODES, &node("one", "web", 0));
    it.kube
        .apply("cost", "{selector: {}, deletionPolicy: Delete, tags: {Team: ml}, autoscaler: {expanderPriority: 5}}");
    let (mut first, first_proxy) = replica(&it, &pod, "first");
    it.kube.wait_for_reason("cost", "InSync");
    it.kube.wait_for_reason("first-look", "Audited");
    let (second, second_proxy) = replica(&it, &pod, "second");
    second.wait_for_log("standing by");
    assert_eq!(
        (it.aws.value("web", "Team"), second.http("/readyz").0),
        (some("ml"), 200)
    );

    assert!(first.terminate().success());
    it.kube.delete_policy("cost");
    wait_for_equal(
        || (it.kube.policy("cost"), it.aws.value("web", "Team")),
        (None, None),
    );
    it.aws.tell("delete-node-group", json!({"name": "web"}));
    wait_for_equal(|| it.kube.state("web"), None);
    let requests = [first_proxy.calls(), second_proxy.calls()].concat();
    assert!(
        requests
            .iter()
            .any(|request| request["path"].as_str().unwrap().contains("/events"))
    );
    assert_eq!(
        requests
            .iter()
            .filter(|request| request["status"] == 403)
            .collect::<Vec<_>>(),
        [&Value::Null; 0]
    );
    assert!(
        it.aws
            .calls()
            .iter()
            .all(|call| call.service == "sts" || call.access_key.starts_with("ASIA"))
    );

    for request in [
        "get secrets",
        "list secrets -A",
        "patch nodes",
        "list configmaps",
        "get configmaps/aws-auth",
        "create configmaps",
        "update leases/other",
        "delete ngtp",
    ] {
        for namespace in ["ops", "kube-system"] {
            let mut can = it.kubectl();
            can.args([
                "auth",
                "can-i",
                "--as=system:serviceaccount:ops:nodegroup-tagger",
                "-n",
                namespace,
            ])
            .args(request.split(' '));
            assert_eq!(
                String::from_utf8_lossy(&can.output().unwrap().stdout).trim(),
                "no",
                "{request}"
            );
        }
    }
}

#[test]
fn on_the_oldest_kubernetes_an_upgrade_brings_the_crds_along_and_an_uninstall_keeps_the_policies() {
    let it = Sandbox::bare("oldest");
    let chart: Value = serde_saphyr::from_str(
        &std::fs::read_to_string(repository().join(CHART).join("Chart.yaml")).unwrap(),
    )
    .unwrap();
    assert_eq!(
        chart["kubeVersion"],
        format!(
            ">=1.{}.0-0",
            it.kube.get("/version").unwrap()["minor"].as_str().unwrap()
        )
    );
    let run = |arguments: &str| output(&mut helm(it.command(tool("helm3")), arguments));
    run(&format!("install it {CHART} --set=clusterName=prod"));
    it.kube.wait_for_crds();
    it.kube.apply("cost", crate::TEAM);

    let crd = format!(
        "{}/nodegrouptagpolicies.nodegroup-tagger.dev",
        Kubernetes::CRDS
    );
    let current = it.kube.get(&crd).unwrap()["spec"].take();
    let as_if_older = json!([{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/alsoTag"}]);
    it.kube
        .request("PATCH", &crd, "application/json-patch+json", &as_if_older)
        .unwrap();
    run(&format!("upgrade it {CHART} --reuse-values"));
    assert_eq!(it.kube.get(&crd).unwrap()["spec"], current);

    run("uninstall it");
    assert_eq!(it.kube.list("/apis/apps/v1/deployments").len(), 0);
    assert_eq!(
        it.kube.get(&crd).unwrap()["metadata"]["deletionTimestamp"],
        Value::Null
    );
    assert!(it.kube.policy("cost").is_some());
    run(&format!("install it {CHART} --set=clusterName=prod"));
}

#[test]
fn a_missing_or_misspelt_value_fails_the_install_and_is_named() {
    for version in ["helm", "helm3"] {
        for (values, named) in [
            ("region=us-east-1", "clusterName is required"),
            ("clustername=prod", "clustername"),
            (
                "clusterName=prod,serviceAccount.annotation.a=b",
                "annotation",
            ),
            ("clusterName=prod,pollInterval=30", "pollInterval"),
            ("clusterName=prod,pollInterval=0s", "pollInterval"),
            (
                "clusterName=prod,image.repository=example/tagger:v1",
                "repository",
            ),
            ("clusterName=prod,allowOtherCluster=no", "allowOtherCluster"),
            ("clusterName=arn:aws:eks:x", "clusterName"),
            ("clusterName=prod,maxChangedGroups=-1", "maxChangedGroups"),
            ("clusterName=prod,maxChangedGroups=few", "maxChangedGroups"),
            (
                "clusterName=prod,extraEnv[0].name=AWS_EC2_METADATA_DISABLED",
                "AWS_EC2_METADATA_DISABLED",
            ),
        ] {
            let failed = template(version, values).output().unwrap();
            assert!(!failed.status.success(), "{values}");
            assert_mentions(String::from_utf8_lossy(&failed.stderr), &[named]);
        }
    }
}

#[test]
fn the_usual_values_reach_the_pod() {
    let objects = rendered(
        "image.repository=example/tagger,image.tag=v2,imagePullSecrets[0].name=pull,priorityClassName=high,\
         tolerations[0].operator=Exists,nodeSelector.pool=system,podLabels.team=ops,podAnnotations.note=a:b,\
         topologySpreadConstraints[0].maxSkew=1,affinity.nodeAffinity.x=y,resources.limits.cpu=1,awsRate=1000000,\
         extraEnv[0].name=HTTPS_PROXY,extraEnv[0].value=x,httpAddress=[::]:9090,leaseNamespace=locks,\
         serviceMonitor.enabled=true,serviceMonitor.labels.release=prom,maxChangedGroups=3",
    );
    let template = &of_kind(&objects, "Deployment")["spec"]["template"];
    for (pointer, expected) in [
        ("/metadata/labels/team", json!("ops")),
        ("/metadata/annotations/note", json!("a:b")),
        ("/spec/imagePullSecrets/0/name", json!("pull")),
        ("/spec/priorityClassName", json!("high")),
        ("/spec/tolerations/0/operator", json!("Exists")),
        ("/spec/nodeSelector/pool", json!("system")),
        ("/spec/topologySpreadConstraints/0/maxSkew", json!(1)),
        ("/spec/affinity/nodeAffinity/x", json!("y")),
        ("/spec/containers/0/image", json!("example/tagger:v2")),
        ("/spec/containers/0/resources/limits/cpu", json!(1)),
        ("/spec/containers/0/ports/0/containerPort", json!(9090)),
    ] {
        assert_eq!(template.pointer(pointer), Some(&expected), "{pointer}");
    }
    let variables = template["spec"]["containers"][0]["env"].as_array().unwrap();
    let value = |name: &str| {
        variables
            .iter()
            .find(|it| it["name"] == name)
            .map(|it| it["value"].as_str().unwrap())
    };
    let names = [
        "HTTPS_PROXY",
        "NODEGROUP_TAGGER_AWS_RATE",
        "NODEGROUP_TAGGER_NAMESPACE",
        "AWS_REGION",
    ];
    assert_eq!(
        names.map(value),
        [Some("x"), Some("1000000"), Some("locks"), None]
    );
    let help = output(Command::new(binary()).env_clear().args(["run", "--help"]));
    for flag in regex::Regex::new("NODEGROUP_TAGGER_[A-Z_]+")
        .unwrap()
        .find_iter(&help)
    {
        assert!(
            value(flag.as_str()).is_some(),
            "no value sets {}",
            flag.as_str()
        );
    }
    let (monitor, service) = (
        of_kind(&objects, "ServiceMonitor"),
        of_kind(&objects, "Service"),
    );
    assert_eq!(monitor["metadata"]["labels"]["release"], "prom");
    assert_eq!(
        monitor["spec"]["endpoints"][0]["port"],
        service["spec"]["ports"][0]["name"]
    );
}

fn pod(values: &str) -> Value {
    of_kind(&rendered(values), "Deployment")["spec"]["template"]["spec"].clone()
}

#[test]
fn by_default_the_pod_serves_ipv6_and_refuses_another_cluster() {
    let value = |values, name: &str| {
        let variables = pod(values)["containers"][0]["env"].take();
        let name = format!("NODEGROUP_TAGGER_{name}");
        variables
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()["value"]
            .clone()
    };
    assert_eq!(value("region=us-east-1", "HTTP_ADDRESS"), "[::]:8080");
    // Null is what `helm upgrade --reuse-values` gives for a value that the installed chart lacks.
    let allowed = [
        "region=us-east-1",
        "allowOtherCluster=null",
        "allowOtherCluster=true",
    ];
    assert_eq!(
        allowed.map(|values| value(values, "ALLOW_OTHER_CLUSTER")),
        ["false", "false", "true"]
    );
}

#[test]
fn a_limit_of_zero_reaches_the_pod_and_no_limit_is_the_default() {
    let limit = |values| {
        let variables = pod(values)["containers"][0]["env"].take();
        let mut variables = variables.as_array().unwrap().iter();
        let limit = variables.find(|it| it["name"] == "NODEGROUP_TAGGER_MAX_CHANGED_GROUPS");
        limit.map(|it| it["value"].clone())
    };
    assert_eq!(limit("maxChangedGroups=0"), Some(json!("0")));
    assert_eq!(limit("region=us-east-1"), None);
}

#[test]
fn the_pod_lands_only_on_the_platforms_that_the_manual_builds() {
    let pod = pod("nodeSelector.pool=system");
    let required =
        &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let architectures =
        json!({"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"]});
    assert_eq!(
        required["nodeSelectorTerms"],
        json!([{"matchExpressions": [architectures]}])
    );
    assert_eq!(pod["nodeSelector"]["kubernetes.io/os"], "linux");
    assert_mentions(
        code_blocks("sh").concat(),
        &["--platform linux/amd64,linux/arm64 "],
    );
}

#[test]
fn the_alerts_fire_when_they_should_on_series_that_the_controller_has() {
    let rules =
        of_kind(&rendered("prometheusRule.enabled=true"), "PrometheusRule")["spec"].to_string();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rules.yaml"), &rules).unwrap();
    std::fs::copy(
        repository().join("tests/e2e/alerts.yaml"),
        folder.path().join("alerts.yaml"),
    )
    .unwrap();
    let promtool = tool("promtool");
    output(
        Command::new(&promtool)
            .current_dir(&folder)
            .args(["check", "rules", "rules.yaml"]),
    );
    output(
        Command::new(&promtool)
            .current_dir(&folder)
            .args(["test", "rules", "alerts.yaml"]),
    );

    let it = Sandbox::shared();
    let controller = it.controller();
    controller.wait_for_passes(1);
    let metrics = controller.http("/metrics").1;
    let selectors =
        regex::Regex::new(r#"(nodegroup_tagger_\w+)\{job=\S+ namespace=\\"ops\\"(?:, ([^}]+))?"#)
            .unwrap();
    let series: Vec<_> = selectors
        .captures_iter(&rules)
        .map(|it| {
            it.get(2).map_or(it[1].to_owned(), |label| {
                format!("{}{{{}}}", &it[1], label.as_str())
            })
        })
        .collect();
    // A group's series need a fleet, which the dashboard's test has. The tests of holding have the
    // series of a held policy.
    let (conditional, always): (Vec<_>, Vec<_>) = series
        .iter()
        .partition(|series| series.contains("=~") || series.ends_with("policy_needs_approval"));
    assert_eq!((conditional.len(), always.len()), (3, 5));
    for series in &always {
        assert_mentions(&metrics, &[&format!("\n{} ", series.replace('\\', ""))]);
    }
}

#[test]
fn the_alert_for_staying_at_zero_names_exactly_the_warnings() {
    let rules = of_kind(&rendered("prometheusRule.enabled=true"), "PrometheusRule").to_string();
    let named = rules
        .split_once(r#"reason=~\""#)
        .unwrap()
        .1
        .split_once('\\')
        .unwrap()
        .0;
    let warnings = Reason::iter().filter(|reason| reason.severity() == Severity::Warning);
    assert_eq!(
        named.split('|').collect::<BTreeSet<_>>(),
        warnings.map(<&str>::from).collect()
    );
}

#[test]
fn the_dashboard_is_off_by_default_and_goes_where_the_sidecar_looks() {
    let metadata = |values| of_kind(&rendered(values), "ConfigMap")["metadata"].clone();
    assert_eq!(
        [
            metadata("region=us-east-1"),
            metadata("grafanaDashboard=null")
        ],
        [Value::Null, Value::Null]
    );
    let usual = metadata("grafanaDashboard.enabled=true");
    assert_eq!(
        [&usual["namespace"], &usual["labels"]["grafana_dashboard"]],
        ["ops", "1"]
    );
    let moved = metadata(
        "grafanaDashboard.enabled=true,grafanaDashboard.namespace=grafana,\
         grafanaDashboard.labels.grafana_dashboard=ours,grafanaDashboard.annotations.folder=EKS",
    );
    assert_eq!(
        [
            &moved["namespace"],
            &moved["labels"]["grafana_dashboard"],
            &moved["annotations"]["folder"]
        ],
        ["grafana", "ours", "EKS"]
    );
}

#[test]
fn the_kustomize_overlay_of_the_manual_installs() {
    let overlay = code_blocks("yaml")
        .into_iter()
        .find(|block| block.contains("kind: Kustomization"))
        .unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(repository(), folder.path().join("nodegroup-tagger")).unwrap();
    std::fs::write(folder.path().join("kustomization.yaml"), overlay).unwrap();
    let it = Sandbox::bare("current");
    let built = output(
        it.command(tool("kustomize"))
            .arg("build")
            .arg(folder.path()),
    );
    assert!(
        built.contains("value: prod") && built.contains("role-arn") && !built.contains("SET-YOUR"),
        "{built}"
    );
    output(
        it.kubectl()
            .args(["apply", "--warnings-as-errors", "-f"])
            .arg(it.file(built)),
    );
    it.kube.wait_for_crds();
}
