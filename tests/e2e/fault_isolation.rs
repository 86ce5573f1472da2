//! One fault holds up nothing else. The rules behind these are tested in the core; here they meet
//! real servers.

use sandbox::{Kubernetes, Proxy, Sandbox, node, output, tool, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{
    TEAM, TEMPLATE, assert_mentions,
    invalid_policies::loosen,
    manual::code_blocks,
    plan::{plan, ran},
    some, tags,
};

const UNTIL_DELETED: &str = "{selector: {}, deletionPolicy: Delete, tags: {Team: ml}}";

#[test]
fn a_key_that_is_denied_or_invalid_fails_only_the_policy_that_wants_it() {
    for (code, reason) in [
        ("AccessDenied", "AccessDenied"),
        ("ValidationError", "AwsError"),
    ] {
        let it = Sandbox::shared();
        it.aws.add_groups(["web"]);
        it.aws
            .fault(json!({"effect": "refuse", "tagKey": "Denied", "code": code}));
        it.kube
            .apply("bad", "{selector: {}, tags: {A: x, Denied: x}}");
        it.kube.apply("good", TEAM);
        let _controller = it.controller();
        assert_mentions(
            it.kube.wait_for_reason("bad", reason)["findings"][0]["message"]
                .as_str()
                .unwrap(),
            &["tag \"Denied\""],
        );
        it.kube.wait_for_reason("good", "InSync");
        it.aws.delete_tag("web", "Team");
        wait_for_equal(
            || it.aws.added_tags("web"),
            tags([("A", "x", true), ("Team", "ml", true)]),
        );
    }
}

#[test]
fn a_hand_edit_is_repaired_while_a_call_that_it_does_not_need_still_hangs() {
    let of_other = |action| json!({"effect": "hang", "action": action, "group": "other"});
    let of_ec2 = |action| json!({"effect": "hang", "action": action});
    let hangs = [
        of_other("DescribeNodegroup"),
        of_other("CreateOrUpdateTags"),
    ];
    for hang in hangs.into_iter().chain(
        [
            "DescribeLaunchTemplateVersions",
            "DescribeInstances",
            "CreateTags",
        ]
        .map(of_ec2),
    ) {
        let it = Sandbox::shared();
        it.aws.add_groups(["web"]);
        it.aws.put_group(
            json!({"name": "other", "launchTemplate": it.aws.tell("put-launch-template", json!({"name": "lt"}))}),
        );
        it.aws.tell("launch-instances", json!({"group": "other"}));
        it.kube
            .apply("cost", "{selector: {names: [web]}, tags: {Team: ml}}");
        let controller = it.controller();
        it.kube.wait_for_reason("cost", "InSync");

        it.aws.fault(hang.clone());
        it.kube.apply(
            "other",
            "{selector: {names: [other]}, tags: {A: x}, alsoTag: [Instances]}",
        );
        wait_until("a call to hang", || {
            it.aws.ask::<u32>("held", json!({})) > 0
        });
        it.aws.delete_tag("web", "Team");
        wait_for_equal(|| it.aws.value("web", "Team"), some("ml"));
        assert!(
            !controller.http("/metrics").1.contains("Unreachable"),
            "the repair waited for {hang} to be given up"
        );
        it.aws.clear_faults();
        it.kube.wait_for_reason("other", "InSync");
    }
}

#[test]
fn a_role_that_may_write_no_tags_costs_few_calls_and_every_group_says_so() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..10).map(|n| format!("group-{n}")));
    it.aws
        .fault(json!({"effect": "deny", "action": "CreateOrUpdateTags"}));
    let nine_tags = "{A: x, B: x, C: x, D: x, E: x, F: x, G: x, H: x, I: x}";
    it.kube
        .apply("cost", &format!("{{selector: {{}}, tags: {nine_tags}}}"));
    let _controller = it.launch().set("POLL_INTERVAL", "30s").start();
    it.kube.status_when("cost", "ten groups to fail", |status| {
        status["failed"] == 10
    });
    assert!(it.aws.count("CreateOrUpdateTags") <= 60);

    it.aws.clear_faults();
    it.kube.refresh("cost");
    it.kube.wait_for_reason("cost", "InSync");
}

#[test]
fn writes_that_hang_on_forty_asgs_hold_up_no_new_tag_on_another() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..40).map(|n| format!("group-{n}")));
    it.aws.add_groups(["web"]);
    it.aws.fault(json!({"effect": "hang", "tagKey": "Hangs"}));
    it.kube.apply(
        "hangs",
        "{selector: {excludeNames: [web]}, tags: {Hangs: x}}",
    );
    let controller = it.controller();
    wait_until("every write to hang", || {
        it.aws.ask::<u32>("held", json!({})) >= 40
    });

    it.kube
        .apply("cost", "{selector: {names: [web]}, tags: {Team: ml}}");
    wait_for_equal(|| it.aws.value("web", "Team"), some("ml"));
    let metrics = controller.http("/metrics").1;
    assert!(
        !metrics.contains("Unreachable"),
        "it waited for a write to be given up"
    );
}

#[test]
fn nodes_are_read_only_while_a_policy_needs_them() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let proxy = Proxy::new(&it);
    let _controller = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    let has_read_nodes = || json!(proxy.calls()).to_string().contains("/api/v1/nodes");
    it.kube.wait_for_reason("cost", "InSync");
    assert!(!has_read_nodes());

    it.kube
        .apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    it.kube.wait_for_reason("zero", "InSync");
    assert!(has_read_nodes());
}

#[test]
fn steady_edits_of_one_policy_starve_no_repair_and_describe_the_fleet_once_a_poll() {
    let it = Sandbox::shared();
    it.aws.add_groups((0..100).map(|n| format!("group-{n}")));
    it.kube
        .apply("cost", "{selector: {names: [group-99]}, tags: {Team: ml}}");
    let _controller = it.launch().set("POLL_INTERVAL", "1h").start();
    it.kube.wait_for_reason("cost", "InSync");
    it.aws.clear_calls();
    it.aws.delete_tag("group-99", "Team");
    let mut edits = 0;
    wait_until("the repair", || {
        edits += 1;
        it.kube.apply(
            "busy",
            &format!("{{selector: {{excludeNames: [group-99]}}, tags: {{Edit: n{edits}}}}}"),
        );
        it.kube.status_when("busy", "a pass", |_| true);
        edits > 2 && it.aws.value("group-99", "Team").is_some()
    });
    assert!(it.aws.count("DescribeNodegroup") <= 100);
}

#[test]
fn while_self_managed_groups_cannot_be_listed_managed_ones_go_on() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.aws
        .fault(json!({"effect": "error", "action": "DescribeAutoScalingGroups", "filtered": true}));
    it.kube.apply(
        "both",
        "{selector: {kinds: [Managed, SelfManaged]}, tags: {A: x}}",
    );
    it.kube.apply("cost", TEAM);
    let _controller = it.controller();
    assert_mentions(
        it.kube.wait_for_reason("both", "AwsError"),
        &["self-managed groups cannot be listed"],
    );
    it.kube.wait_for_reason("cost", "InSync");
    assert_eq!(it.aws.added_tags("web").len(), 2);
    assert_eq!(ran(&mut plan(&it, &[])).0, 2);
}

#[test]
fn nodes_that_are_forbidden_or_from_the_future_trouble_only_a_node_template() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "instanceIds": ["odd"]}));
    let mut odd = node("odd", "web", 0);
    odd["status"]["conditions"][2]["lastTransitionTime"] = json!("9999-12-31T23:59:59Z");
    it.kube.send("POST", Kubernetes::NODES, &odd);
    it.kube.apply("cost", TEAM);
    it.kube
        .apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    let proxy = Proxy::new(&it);
    proxy.fault(json!({"effect": "forbid", "pathContains": "/api/v1/nodes"}));
    let _controller = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    assert_mentions(
        it.kube.wait_for_reason("zero", "KubernetesError"),
        &["watch nodes"],
    );
    assert_eq!(
        it.kube.wait_for_reason("cost", "InSync")["findings"],
        Value::Null
    );

    proxy.fault(json!({"effect": "none"}));
    assert_mentions(
        &it.kube.wait_for_reason("zero", "InSync")["findings"],
        &["OddNode"],
    );
}

#[test]
fn a_watch_that_keeps_breaking_is_logged_once() {
    let it = Sandbox::shared();
    let proxy = Proxy::new(&it);
    proxy.fault(json!({"effect": "break-watch", "pathContains": "/api/v1/nodes"}));
    it.kube
        .apply("zero", "{selector: {}, autoscaler: {nodeTemplate: {}}}");
    let controller = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    wait_until("four tries", || {
        proxy
            .calls()
            .iter()
            .filter(|it| it["path"].as_str().unwrap().contains("/nodes"))
            .count()
            > 4
    });
    assert_eq!(
        controller.log_text().matches("cannot watch nodes").count(),
        1
    );
}

#[test]
fn a_group_that_cannot_be_read_has_a_failed_state() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", TEAM);
    let _controller = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    it.aws
        .fault(json!({"effect": "deny", "action": "DescribeNodegroup"}));
    it.kube.refresh("cost");
    wait_for_equal(
        || it.kube.state("web").unwrap()["status"]["state"].take(),
        "Failed",
    );
    assert_mentions(
        &it.kube.state("web").unwrap()["status"]["findings"],
        &["eks:DescribeNodegroup"],
    );
}

#[test]
fn the_exclude_of_a_policy_that_does_not_parse_still_keeps_a_secret() {
    let it = Sandbox::start();
    loosen(&it, "nodegrouptagpolicies");
    it.aws
        .put_group(json!({"name": "web", "tags": {"Secret": "x", "Team": "ml"}}));
    it.kube.apply(
        "guard",
        "{selector: 7, inherit: {exclude: [Secret], typo: true}}",
    );
    it.kube
        .apply("all", "{selector: {}, inherit: {nodeGroupTags: true}}");
    let _controller = it.controller();
    it.kube.wait_for_reason("all", "InSync");
    assert_eq!(it.aws.added_tags("web"), tags([("Team", "ml", true)]));
}

#[test]
fn a_renamed_self_managed_group_keeps_its_ledger_over_a_restart() {
    let it = Sandbox::shared();
    it.aws.tell(
        "put-self-managed",
        json!({"name": "asg", "tags": {"alpha.eksctl.io/nodegroup-name": "first", "Team": "old"}}),
    );
    it.kube.apply(
        "own",
        "{selector: {kinds: [SelfManaged]}, deletionPolicy: Delete, tags: {Team: ml}}",
    );
    let mut controller = it.controller();
    it.kube.wait_for_reason("own", "InSync");
    it.aws
        .set_tag("asg", "alpha.eksctl.io/nodegroup-name", "second");
    wait_until("the new name", || it.kube.state("second").is_some());
    controller.terminate();
    it.kube.delete_policy("own");
    let _controller = it.controller();
    wait_for_equal(
        || (it.kube.policy("own"), it.aws.value("asg", "Team")),
        (None, some("old")),
    );
}

#[test]
fn a_finalizer_waits_for_an_unlisted_group_of_its_own_but_not_for_anothers_state() {
    let it = Sandbox::shared();
    it.aws.add_groups(["stuck", "web"]);
    it.kube
        .apply("stuck", "{selector: {names: [stuck]}, tags: {A: x}}");
    it.kube
        .apply("cost", &UNTIL_DELETED.replace("{}", "{names: [web]}"));
    let proxy = Proxy::new(&it);
    let controller = it.launch().env("KUBECONFIG", proxy.kubeconfig()).start();
    for name in &["stuck", "cost"] {
        it.kube.wait_for_reason(name, "InSync");
    }
    proxy
        .fault(json!({"effect": "error", "writes": true, "name": it.kube.state("stuck").unwrap()["metadata"]["name"]}));
    it.kube
        .apply("stuck", "{selector: {names: [stuck]}, tags: {B: x}}");
    it.kube.wait_for_reason("stuck", "KubernetesError");

    it.aws.tell("unlist-node-group", json!({"name": "web"}));
    controller.wait_for_passes(1);
    it.kube.delete_policy("cost");
    assert_mentions(
        it.kube.wait_for_reason("cost", "Pending"),
        &["does not list"],
    );
    it.aws.tell("relist-node-group", json!({"name": "web"}));
    wait_for_equal(
        || (it.kube.policy("cost"), it.aws.value("web", "Team")),
        (None, None),
    );
}

#[test]
fn deleting_both_crds_ends_and_removes_no_tag_without_its_record() {
    let it = Sandbox::start();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", UNTIL_DELETED);
    let _controller = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    for plural in ["nodegrouptagstates", "nodegrouptagpolicies"] {
        output(it.kubectl().args([
            "delete",
            "--timeout=90s",
            "crd",
            &format!("{plural}.nodegroup-tagger.dev"),
        ]));
    }
    assert_eq!(it.aws.value("web", "Team"), some("ml"));
}

#[test]
fn the_manuals_steps_for_a_backup_keep_every_previous_tag() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "asgTags": {"Team": "old"}}));
    it.kube.apply("cost", UNTIL_DELETED);
    let mut controller = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    let (folder, scripts) = (tempfile::tempdir().unwrap(), code_blocks("sh"));
    let run = |words: &str| {
        let script = scripts
            .iter()
            .find(|script| script.contains(words))
            .unwrap();
        let path = format!(
            "{}:/usr/bin:/bin",
            tool("kubectl").parent().unwrap().display()
        );
        output(
            it.command("/bin/sh")
                .current_dir(&folder)
                .env("PATH", path)
                .args(["-ec", script]),
        );
    };
    run("> states.yaml");

    // As after a restore that brought the policy first: the controller takes the live tag as found.
    it.kube.delete(Kubernetes::STATES);
    it.kube.refresh("cost");
    wait_for_equal(
        || {
            it.kube.state("web").unwrap_or_default()["spec"]["ledger"]["Team"]["previous"]["value"]
                .take()
        },
        "ml",
    );
    controller.terminate();
    run("kubectl create -f states.yaml");
    let _controller = it.controller();
    it.kube.delete_policy("cost");
    wait_for_equal(
        || (it.kube.policy("cost"), it.aws.value("web", "Team")),
        (None, some("old")),
    );
}

#[test]
fn a_key_with_control_characters_is_escaped_wherever_it_is_shown() {
    let it = Sandbox::shared();
    let odd = "a\nb\u{9b}c\u{202e}d";
    it.aws.put_group(
        json!({"name": "web", "tags": {odd: odd}, "asgTags": {format!("{TEMPLATE}/taint/{odd}"): "x:NoSchedule"}}),
    );
    let spec = "{selector: {}, inherit: {nodeGroupTags: true}, autoscaler: {nodeTemplate: {}}}";
    let mut texts = Vec::from(
        ["text", "json"].map(|format| ran(plan(&it, &[("p", spec)]).args(["-o", format])).1),
    );
    it.kube.apply("p", spec);
    let controller = it.controller();
    texts.push(
        it.kube.wait_for_reason("p", "InSync")["findings"][0]["message"]
            .as_str()
            .unwrap()
            .to_owned(),
    );
    wait_until("both Events", || it.kube.events().len() >= 2);
    for text in texts
        .into_iter()
        .chain(it.kube.events())
        .chain([controller.log_text()])
    {
        assert!(
            text.contains("202e")
                && !text.contains(['\u{9b}', '\u{202e}'])
                && !text.contains("a\nb"),
            "{text}"
        );
    }
}

#[test]
fn plan_shows_the_line_of_an_asg_that_is_gone_and_the_controller_then_removes_it() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "spot", "asgName": "eks-spot"}));
    it.kube
        .apply("spot", "{selector: {}, autoscaler: {expanderPriority: 50}}");
    let mut controller = it.controller();
    it.kube.wait_for_reason("spot", "InSync");
    controller.terminate();
    it.aws.tell("delete-node-group", json!({"name": "spot"}));
    let (code, output, _) = ran(&mut plan(&it, &[]));
    assert_eq!(code, 1);
    assert_mentions(
        output,
        &["node group spot (ASG eks-spot)", "- priorities = \"50\""],
    );
    let _controller = it.controller();
    wait_for_equal(
        || it.kube.get(Kubernetes::PRIORITIES).unwrap()["data"]["priorities"].take(),
        "0:\n  - \".*\"\n",
    );
    assert_eq!(ran(&mut plan(&it, &[])).0, 0);
}
