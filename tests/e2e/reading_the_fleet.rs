//! What the controller and the commands read, and what each group waits for.

use sandbox::{Kubernetes, Sandbox, node};
use serde_json::{Value, json};

use crate::{
    TEAM, TEMPLATE, assert_mentions,
    explain::command,
    plan::{plan, ran},
    some,
};

const TEAM_AND_TEMPLATE: &str = "{selector: {}, tags: {Team: ml}, autoscaler: {nodeTemplate: {}}}";

/// Only the group's launch template says what its instance type is.
fn add_group_with_type_in_template(it: &Sandbox, name: &str, instance_type: &str) {
    let template = json!({"name": format!("lt-{name}"), "instanceType": instance_type});
    let template = it.aws.tell("put-launch-template", template);
    it.aws
        .put_group(json!({"name": name, "launchTemplate": template, "instanceTypes": null}));
}

fn neuron_devices(it: &Sandbox, group: &str) -> Option<String> {
    let key = format!("{TEMPLATE}/resources/aws.amazon.com/neuron");
    it.aws.value(group, &key)
}

#[test]
fn a_group_is_written_once_and_without_waiting_for_the_launch_templates_of_others() {
    let it = Sandbox::shared();
    let names: Vec<_> = (0..12).map(|n| format!("group-{n}")).collect();
    for name in &names {
        add_group_with_type_in_template(&it, name, "inf2.xlarge");
    }
    it.kube.apply("cost", TEAM_AND_TEMPLATE);
    // Each group has two launch templates, so at this rate they take twice as long as the groups.
    let _controller = it
        .launch()
        .set("AWS_RATE", "4")
        .set("AWS_BURST", "2")
        .set("POLL_INTERVAL", "1h")
        .start();
    it.kube.wait_for_reason("cost", "InSync");

    let calls = it.aws.calls();
    let first_write = calls.iter().position(|call| call.is_write());
    let last_template = calls
        .iter()
        .rposition(|call| call.action == "DescribeLaunchTemplateVersions");
    assert!(first_write.unwrap() < last_template.unwrap(), "{calls:?}");
    assert_eq!(it.aws.writes().len(), names.len());
    assert_eq!(it.aws.count("DescribeLaunchTemplateVersions"), 24);
    assert_eq!(it.aws.count("DescribeInstanceTypes"), 1);
    for name in &names {
        assert_eq!(neuron_devices(&it, name), some("1"));
    }
}

#[test]
fn a_launch_template_that_is_answered_late_is_used_without_waiting_for_a_poll() {
    let it = Sandbox::shared();
    add_group_with_type_in_template(&it, "late", "inf2.xlarge");
    it.aws
        .fault(json!({"action": "DescribeLaunchTemplateVersions", "effect": "hold-before"}));
    it.kube.apply("cost", TEAM_AND_TEMPLATE);
    let _controller = it.launch().set("POLL_INTERVAL", "1h").start();
    it.kube.wait_for_reason("cost", "Progressing");
    assert_eq!(neuron_devices(&it, "late"), None);

    it.aws.clear_faults();
    it.kube.wait_for_reason("cost", "InSync");
    assert_eq!(neuron_devices(&it, "late"), some("1"));
}

#[test]
fn a_command_asks_for_the_types_that_launch_templates_name_in_one_call() {
    let it = Sandbox::shared();
    add_group_with_type_in_template(&it, "gpu", "g5.xlarge");
    add_group_with_type_in_template(&it, "neuron", "inf2.xlarge");
    let (code, output, _) = ran(&mut plan(&it, &[("cost", TEAM_AND_TEMPLATE)]));
    assert_eq!(code, 1);
    assert_mentions(output, &["aws.amazon.com/neuron"]);
    assert_eq!(it.aws.count("DescribeInstanceTypes"), 1);
}

#[test]
fn report_counts_instances_although_no_policy_has_a_node_template() {
    let it = Sandbox::shared();
    it.aws
        .put_group(json!({"name": "web", "instanceIds": ["a", "b", "c"]}));
    it.kube
        .apply("cost", "{selector: {}, requiredTags: [{key: CostCenter}]}");
    let (_, output, _) = ran(&mut command(&it, "report -o json"));
    let report: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(report["rows"][0]["instances"], 3);
}

#[test]
fn plan_without_the_cluster_prunes_no_taint_tag_that_the_nodes_could_bear_out() {
    let it = Sandbox::shared();
    let taint_tag = format!("{TEMPLATE}/taint/boot");
    it.aws.put_group(json!({
        "name": "web",
        "instanceIds": ["a"],
        "asgTags": {&taint_tag: "true:NoSchedule"},
    }));
    let mut tainted = node("a", "web", 0);
    tainted["spec"]["taints"] = json!([{"key": "boot", "value": "true", "effect": "NoSchedule"}]);
    it.kube.send("POST", Kubernetes::NODES, &tainted);

    let spec = "{selector: {}, autoscaler: {nodeTemplate: {prune: true}}}";
    let (code, output, _) = ran(plan(&it, &[("zero", spec)]).arg("--no-cluster"));
    assert_eq!(code, 1, "the group's own labels still get tags: {output}");
    assert!(!output.contains(&taint_tag), "{output}");
}

#[test]
fn node_group_spares_the_reads_of_other_groups_and_says_nothing_of_their_states() {
    let it = Sandbox::shared();
    it.aws.add_groups(["other", "web"]);
    it.kube.apply(
        "old",
        "{selector: {}, deletionPolicy: Delete, tags: {Env: prod}}",
    );
    let mut controller = it.controller();
    it.kube.wait_for_reason("old", "InSync");
    controller.terminate();
    it.aws.clear_calls();

    let arguments = ["--prune", "--node-group", "web"];
    let (code, output, _) = ran(plan(&it, &[("cost", TEAM)]).args(arguments));
    assert_eq!(code, 1);
    assert_mentions(&output, &["- Env", "leaves out 1 node group"]);
    assert!(!output.contains("node group other"), "{output}");
    assert_eq!(it.aws.count("DescribeNodegroup"), 1);
}
