//! The `check` command, and `helm test`, which runs it as the controller.

use std::process::Command;

use sandbox::{Kubernetes, Sandbox, binary, output, tool, wait_for, wait_until};
use serde_json::{Value, json};

use crate::{
    assert_mentions, chart,
    choosing_a_cluster::kubeconfig,
    explain::command,
    iam::{STATIC_KEYS, allowed_actions, iam_policy},
    plan::ran,
};

const EVERYTHING: &str = "check --also-tag --self-managed --try-write=web";
const TRIAL_KEY: &str = "nodegroup-tagger.dev/check";

/// What the lines with this outcome are about.
fn subjects<'a>(text: &'a str, outcome: &str) -> Vec<&'a str> {
    let lines = text.lines().filter_map(|line| line.strip_prefix(outcome));
    lines
        .map(|line| line.trim_start().split(": ").next().unwrap())
        .collect()
}

fn add_group_with_an_instance(it: &Sandbox) -> Value {
    it.aws
        .put_group(json!({"name": "web", "asgName": "eks-web"}));
    it.aws.tell("launch-instances", json!({"group": "web"}))[0].take()
}

#[test]
fn without_try_write_it_changes_nothing_and_skips_the_writes_to_asgs() {
    let it = Sandbox::shared();
    let instance = add_group_with_an_instance(&it);
    let ids = json!({"ids": [instance["id"], instance["volumes"][0], instance["interfaces"][0]]});
    let all_tags = || (it.aws.all_tags(), it.aws.tell("resource-tags", ids.clone()));
    let before = all_tags();

    let (code, text, _) = ran(&mut command(&it, "check --also-tag"));
    assert_eq!(code, 0, "{text}");
    assert_eq!(
        subjects(&text, "SKIPPED"),
        ["autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags"]
    );
    let writes = it.aws.writes();
    assert_eq!(writes.len(), 3);
    assert!(writes.iter().all(|call| call.params["DryRun"] == "true"));
    assert_eq!(all_tags(), before);

    insta::assert_snapshot!("check", ran(&mut command(&it, "check")).1);
}

#[test]
fn try_write_writes_one_tag_that_does_not_propagate_to_one_asg_and_deletes_it() {
    let it = Sandbox::shared();
    add_group_with_an_instance(&it);
    it.aws.add_groups(["other"]);
    let before = it.aws.all_tags();

    let (code, text, _) = ran(&mut command(&it, "check --try-write=web"));
    assert_eq!((code, subjects(&text, "SKIPPED").len()), (0, 0), "{text}");
    let writes = it.aws.writes();
    let actions: Vec<_> = writes.iter().map(|call| call.action.as_str()).collect();
    assert_eq!(actions, ["CreateOrUpdateTags", "DeleteTags"]);
    for call in &writes {
        assert_eq!(call.params["Tags.member.1.ResourceId"], "eks-web");
        assert_eq!(call.params["Tags.member.1.Key"], TRIAL_KEY);
        assert!(!call.params.contains_key("Tags.member.2.Key"));
    }
    assert_eq!(writes[0].params["Tags.member.1.PropagateAtLaunch"], "false");
    assert_eq!(it.aws.all_tags(), before);

    it.aws.clear_calls();
    let (code, _, error) = ran(&mut command(&it, "check --try-write=wbe"));
    assert_eq!((code, it.aws.writes().len()), (2, 0));
    assert_mentions(error, &["no node group \"wbe\"", "\"web\""]);
}

#[test]
fn try_write_writes_nothing_to_a_cluster_or_a_group_that_may_not_be_meant() {
    let it = Sandbox::start();
    add_group_with_an_instance(&it);
    let assert_cluster_fails = |check: &mut Command| {
        let (code, text, _) = ran(check);
        assert_eq!(
            (code, subjects(&text, "FAILED")),
            (1, vec!["The cluster"]),
            "{text}"
        );
    };
    let other_account = kubeconfig(
        &it,
        "arn:aws:eks:us-east-1:999999999999:cluster/prod",
        json!({"command": "aws"}),
    );
    let mut check = it.command(binary());
    assert_cluster_fails(
        check
            .args(["check", "--try-write=web", "--kubeconfig"])
            .arg(other_account),
    );
    assert_eq!(
        ran(&mut command(&it, "check --try-write=web --node-group=gpu")).0,
        2
    );

    let issuer = json!({"issuer": "https://oidc.eks.us-east-1.amazonaws.com/id/OTHER"});
    it.aws.tell("restart-apiserver", issuer);
    assert_cluster_fails(&mut command(&it, "check --try-write=web"));
    assert!(it.aws.writes().is_empty());
}

#[test]
fn a_tag_whose_write_got_no_answer_is_deleted_all_the_same() {
    let it = Sandbox::shared();
    add_group_with_an_instance(&it);
    it.aws
        .fault(json!({"action": "CreateOrUpdateTags", "effect": "lose-reply"}));
    let (code, text, _) = ran(&mut command(&it, "check --try-write=web"));
    assert_eq!((code, it.aws.value("web", TRIAL_KEY)), (1, None), "{text}");
    assert!(!text.contains("tried again"), "{text}");
}

#[test]
fn each_iam_action_that_is_denied_is_named_and_no_other() {
    let it = Sandbox::shared();
    add_group_with_an_instance(&it);
    let all = allowed_actions(&iam_policy("us-east-1", "--also-tag --self-managed"));
    let check_without = |denied: &str| {
        let actions: Vec<_> = all.iter().filter(|action| *action != denied).collect();
        it.aws.tell(
            "role",
            json!({"policy": {"Statement": [{"Effect": "Allow", "Action": actions}]}}),
        );
        ran(&mut command(&it, EVERYTHING))
    };
    let (code, text, _) = check_without("");
    assert_eq!((code, subjects(&text, "SKIPPED").len()), (0, 0), "{text}");

    for denied in &all {
        let (code, text, error) = check_without(denied);
        assert_eq!(
            (code, subjects(&text, "FAILED")),
            (1, vec![denied.as_str()]),
            "{text}{error}"
        );
        assert_mentions(&text, &["nodegroup-tagger iam-policy"]);

        let is_left_behind = it.aws.value("web", TRIAL_KEY).is_some();
        assert_eq!(is_left_behind, denied == "autoscaling:DeleteTags");
        if is_left_behind {
            assert_mentions(
                &text,
                &[
                    "aws autoscaling delete-tags --region us-east-1",
                    "eks-web",
                    TRIAL_KEY,
                ],
            );
            it.aws.delete_tag("web", TRIAL_KEY);
        }
    }
}

#[test]
fn missing_credentials_and_crds_are_named_and_the_rest_is_still_checked() {
    let it = Sandbox::bare("current");
    it.aws.reset();
    let mut check = command(&it, "check");
    for name in STATIC_KEYS {
        check.env_remove(name);
    }
    let (code, text, _) = ran(&mut check);
    assert_eq!(code, 1);
    assert_eq!(
        subjects(&text, "FAILED"),
        [
            "AWS credentials",
            "The CRD NodeGroupTagPolicy",
            "The CRD NodeGroupTagState"
        ]
    );
    assert!(subjects(&text, "OK").contains(&"RBAC list,watch nodes"));
}

/// The pod that `helm test` would create.
fn test_pod(it: &Sandbox) -> Value {
    let hooks = output(it.command(tool("helm")).args([
        "get",
        "hooks",
        "nodegroup-tagger",
        "--namespace=ops",
    ]));
    serde_saphyr::from_str(&hooks).unwrap()
}

/// The command of that pod, with the environment that the kubelet would give it.
fn as_the_kubelet_runs(it: &Sandbox, pod: &Value) -> Command {
    let mut command = it.command(binary());
    for name in STATIC_KEYS.into_iter().chain(["AWS_REGION"]) {
        command.env_remove(name);
    }
    command.args(chart::arguments(&pod["spec"]));
    command.envs(chart::environment(it, &pod["spec"], "check", None));
    command
}

#[test]
fn the_pod_of_helm_test_passes_as_the_charts_service_account() {
    let it = Sandbox::bare("current");
    it.aws.reset();
    add_group_with_an_instance(&it);
    it.aws.tell(
        "role",
        json!({"policy": iam_policy("us-east-1", "--also-tag")}),
    );
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace = json!({"metadata": {"name": "ops", "labels": labels}});
    it.kube.send("POST", "/api/v1/namespaces", &namespace);
    chart::install(&it, "check.args={--also-tag,--try-write=web}");

    let pod = test_pod(&it);
    it.kube.send(
        "POST",
        "/api/v1/namespaces/ops/pods?dryRun=All&fieldValidation=Strict",
        &pod,
    );
    let service = it
        .kube
        .get("/api/v1/namespaces/ops/services/nodegroup-tagger")
        .unwrap();
    let mut selector = service["spec"]["selector"].as_object().unwrap().iter();
    assert!(selector.any(|(key, value)| pod["metadata"]["labels"][key] != *value));

    let (code, text, error) = ran(&mut as_the_kubelet_runs(&it, &pod));
    assert_eq!(
        (code, subjects(&text, "SKIPPED").len()),
        (0, 0),
        "{text}{error}"
    );
    assert_mentions(
        text,
        &[
            "assumed-role/tagger/",
            "system:serviceaccount:ops:nodegroup-tagger",
            "ec2:CreateTags",
            "was deleted again",
        ],
    );
}

/// A role of the chart, with one rule for each resource.
struct Role {
    path: String,
    rules: Vec<Value>,
}

impl Role {
    /// Those that are bound to the controller.
    fn all(it: &Sandbox) -> Vec<Self> {
        const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
        let mut paths = vec![format!("{RBAC}/clusterroles/nodegroup-tagger")];
        for role in it.kube.list(&format!(
            "{RBAC}/roles?labelSelector=app.kubernetes.io/name=nodegroup-tagger"
        )) {
            let [namespace, name] =
                ["namespace", "name"].map(|field| role["metadata"][field].as_str().unwrap());
            paths.push(format!("{RBAC}/namespaces/{namespace}/roles/{name}"));
        }
        paths
            .into_iter()
            .map(|path| Self::read(&it.kube, path))
            .collect()
    }

    fn read(kube: &Kubernetes, path: String) -> Self {
        let mut rules = Vec::new();
        for rule in kube.get(&path).unwrap()["rules"].as_array().unwrap() {
            for resource in rule["resources"].as_array().unwrap() {
                let mut single = rule.clone();
                single["resources"] = json!([resource]);
                rules.push(single);
            }
        }
        Self { path, rules }
    }

    fn set_rules(&self, kube: &Kubernetes, rules: &[Value]) {
        kube.send("PATCH", &self.path, &json!({"rules": rules}));
    }
}

/// How `check` starts its line about this rule.
fn start_of_subject(rule: &Value) -> String {
    let verbs: Vec<String> = serde_json::from_value(rule["verbs"].clone()).unwrap();
    let resource = rule["resources"][0]
        .as_str()
        .unwrap()
        .split('/')
        .next()
        .unwrap();
    format!("RBAC {} {resource}", verbs.join(","))
}

#[test]
fn each_rbac_rule_that_is_taken_away_is_named_and_no_other() {
    let it = Sandbox::bare("current");
    it.aws.reset();
    for watches_pods in [true, false] {
        chart::install(&it, &format!("watchPods={watches_pods}"));
        let mut check = as_the_kubelet_runs(&it, &test_pod(&it));
        let roles = Role::all(&it);
        // The API server takes a moment to act on a changed role.
        let passed = wait_for("every check to pass", || {
            let (code, text, _) = ran(&mut check);
            (code == 0).then_some(text)
        });
        let rules: usize = roles.iter().map(|role| role.rules.len()).sum();
        assert_eq!(passed.matches(" RBAC ").count(), rules, "{passed}");

        for role in &roles {
            // A controller that watches pods may create Events everywhere, and does not miss this role.
            if role.path.ends_with("-events") == watches_pods {
                continue;
            }
            for position in 0..role.rules.len() {
                let mut others = role.rules.clone();
                let expected = start_of_subject(&others.remove(position));
                role.set_rules(&it.kube, &others);
                wait_until(&format!("only {expected:?} to fail"), || {
                    let (code, text, _) = ran(&mut check);
                    let failed = subjects(&text, "FAILED");
                    code == 1 && failed.len() == 1 && failed[0].starts_with(&expected)
                });
            }
            role.set_rules(&it.kube, &role.rules);
        }
        output(
            it.command(tool("helm"))
                .args(["uninstall", "nodegroup-tagger", "--namespace=ops"]),
        );
    }
}

#[test]
fn the_pod_of_helm_test_is_rendered_when_its_values_are_left_blank() {
    let objects = chart::rendered("podAnnotations=null,podLabels=null,check=null");
    let pod = chart::of_kind(&objects, "Pod");
    assert_eq!(chart::arguments(&pod["spec"]), ["check"]);
    assert_eq!(pod["metadata"]["annotations"]["helm.sh/hook"], "test");
}
