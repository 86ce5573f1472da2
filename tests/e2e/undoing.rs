//! The manual's own steps for renaming a key, and for undoing a bad commit.

use std::collections::BTreeMap;

use sandbox::{Call, Sandbox, wait_for_equal, wait_until};
use serde_json::{Value, json};

use crate::{
    also_tag::{launch, values},
    assert_mentions,
    explain::command,
    manual::{code_blocks, run_script, shell_blocks_with},
    plan::ran,
    some, tags,
};

const OLD_KEY: &str = "{selector: {}, tags: {cost-center: '4711'}}";

fn the_manuals_rename() -> String {
    let mut blocks = code_blocks("yaml").into_iter();
    let rename = blocks.find(|block| block.contains("removeTags: [cost-center]"));
    rename.unwrap()
}

/// Replays the writes to one ASG, and returns its added tags after each call.
fn tags_after_each_write(before: &[(&str, &str)], writes: &[Call]) -> Vec<Vec<String>> {
    let mut tags: BTreeMap<&str, &str> = before.iter().copied().collect();
    let mut history = Vec::new();
    for call in writes.iter().filter(|call| call.status == Some(200)) {
        for (parameter, key) in &call.params {
            let Some(member) = parameter.strip_suffix(".Key") else {
                continue;
            };
            if call.action == "DeleteTags" {
                tags.remove(key.as_str());
            } else {
                tags.insert(key, &call.params[&format!("{member}.Value")]);
            }
        }
        history.push(
            tags.iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect(),
        );
    }
    history
}

#[test]
fn the_manuals_rename_and_its_revert_never_leave_the_asg_without_the_value() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    it.kube.apply("cost", OLD_KEY);
    let controller = it.controller();
    it.kube.wait_for_reason("cost", "InSync");
    it.aws.clear_calls();

    let file = it.file(the_manuals_rename());
    let (_, plan, _) = ran(command(&it, "plan").arg("-f").arg(&file));
    assert_mentions(
        plan,
        &[r#"+ CostCenter = "4711""#, r#"- cost-center = "4711""#],
    );

    it.aws
        .fault(json!({"effect": "deny", "tagKey": "CostCenter"}));
    it.kube.apply_all(&the_manuals_rename());
    it.kube.wait_for_reason("cost", "AccessDenied");
    controller.wait_for_passes(2);
    assert_eq!(
        it.aws.added_tags("web"),
        tags([("cost-center", "4711", true)])
    );

    it.aws.clear_faults();
    wait_for_equal(
        || it.aws.added_tags("web"),
        tags([("CostCenter", "4711", true)]),
    );
    it.kube.wait_for_reason("cost", "InSync");
    it.kube.apply("cost", OLD_KEY);
    wait_for_equal(
        || it.aws.added_tags("web"),
        tags([("cost-center", "4711", true)]),
    );
    it.kube.wait_for_reason("cost", "InSync");

    assert_eq!(
        tags_after_each_write(&[("cost-center", "4711")], &it.aws.writes()),
        [
            vec!["CostCenter=4711", "cost-center=4711"],
            vec!["CostCenter=4711"],
            vec!["CostCenter=4711", "cost-center=4711"],
            vec!["cost-center=4711"],
        ]
    );
}

const REQUIRED: &str = "{selector: {}, existingTags: Keep, alsoTag: [Instances, Volumes], \
                        requiredTags: [{key: CostCenter, default: unallocated}]}";
const MISTAKE: &str = "{selector: {}, alsoTag: [Instances, Volumes], tags: {CostCenter: '4999'}}";

/// The group `own` has a cost centre, and `bare` gets the default. Each has one instance.
struct Fleet<'a> {
    it: &'a Sandbox,
    instances: [(&'static str, Value); 2],
}

impl<'a> Fleet<'a> {
    fn new(it: &'a Sandbox) -> Self {
        it.aws
            .put_group(json!({"name": "own", "tags": {"CostCenter": "4001"}}));
        it.aws.put_group(json!({"name": "bare"}));
        let instances =
            ["own", "bare"].map(|group| (group, launch(it, json!({"group": group})).remove(0)));
        it.kube.apply("required", REQUIRED);
        Self { it, instances }
    }

    /// Waits until each group's ASG, instance and volume have its value.
    #[track_caller]
    fn wait_for(&self, expected: [&str; 2]) {
        for ((group, instance), value) in self.instances.iter().zip(expected) {
            let found = || {
                let resources = [&instance["id"], &instance["volumes"][0]];
                let mut found = values(self.it, "CostCenter", resources);
                found.push(self.it.aws.value(group, "CostCenter"));
                found
            };
            wait_for_equal(found, vec![some(value); 3]);
        }
    }

    fn make_the_mistake(&self) {
        self.wait_for(["4001", "unallocated"]);
        self.it.kube.apply("billing", MISTAKE);
        self.wait_for(["4999", "4999"]);
    }
}

fn the_manuals_steps(words: &str) -> String {
    let mut scripts = shell_blocks_with("kubectl delete ngtp billing").into_iter();
    scripts.find(|script| script.contains(words)).unwrap()
}

#[test]
fn the_manuals_steps_undo_a_new_policy_on_every_asg_instance_and_volume() {
    let it = Sandbox::shared();
    let fleet = Fleet::new(&it);
    let _controller = it.controller();
    fleet.make_the_mistake();

    run_script(&it, &the_manuals_steps("kubectl patch"));
    fleet.wait_for(["4001", "unallocated"]);
}

#[test]
fn the_manuals_steps_also_undo_a_policy_that_was_narrowed_and_then_paused_under_a_limit() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web", "db"]);
    it.aws.set_tag("db", "CostCenter", "4001");
    let before = it.aws.all_tags();
    let mut controller = it.controller();
    let tags = "tags: {CostCenter: '4999'}";
    for (settings, reason) in [
        ("selector: {}", "InSync"),
        ("selector: {names: [web]}", "InSync"),
        ("selector: {names: [web]}, mode: Audit", "Audited"),
    ] {
        it.kube.apply("billing", &format!("{{{settings}, {tags}}}"));
        it.kube.wait_for_reason("billing", reason);
    }
    controller.terminate();
    let _controller = it.launch().set("MAX_CHANGED_GROUPS", "0").start();

    run_script(&it, &the_manuals_steps("kubectl patch"));
    assert_eq!(it.aws.all_tags(), before);
}

#[test]
fn the_manuals_steps_undo_a_retain_policy_that_is_gone_even_under_a_limit() {
    let it = Sandbox::shared();
    let fleet = Fleet::new(&it);
    let mut controller = it.controller();
    fleet.make_the_mistake();

    it.kube.delete_policy("billing");
    fleet.wait_for(["4001", "4999"]);
    it.kube.wait_for_reason("required", "InSync");
    assert_mentions(
        ran(&mut command(&it, "show")).1,
        &[r#"the policy "billing" left"#, "bare"],
    );

    controller.terminate();
    let _controller = it.launch().set("MAX_CHANGED_GROUPS", "0").start();
    it.kube.status_when("required", "let through", |status| {
        status["letThrough"].is_array()
    });
    run_script(&it, &the_manuals_steps("kubectl create"));
    fleet.wait_for(["4001", "unallocated"]);
}

#[test]
fn the_manuals_steps_reach_a_self_managed_group_although_their_selector_names_no_kinds() {
    for is_already_gone in [false, true] {
        let it = Sandbox::shared();
        let asg = json!({"name": "own", "tags": {"CostCenter": "4001"}});
        it.aws.tell("put-self-managed", asg);
        let before = it.aws.all_tags();
        let mut controller = it.controller();
        it.kube.apply(
            "billing",
            "{selector: {kinds: [SelfManaged]}, tags: {CostCenter: '4999', Team: ml}}",
        );
        it.kube.wait_for_reason("billing", "InSync");
        assert_eq!(it.aws.value("own", "CostCenter"), some("4999"));

        let steps = if is_already_gone {
            it.kube.delete_policy("billing");
            assert_mentions(
                ran(&mut command(&it, "show")).1,
                &[r#"Retained: the policy "billing" left"#],
            );
            the_manuals_steps("kubectl create")
        } else {
            the_manuals_steps("kubectl patch")
        };
        // A new controller does not know the group from an earlier policy.
        controller.terminate();
        let _controller = it.controller();
        run_script(&it, &steps);
        assert_eq!(it.aws.all_tags(), before);
    }
}

#[test]
fn a_group_that_a_vanished_policy_left_hidden_is_not_discovered_in_its_state_the_metric_and_show() {
    let it = Sandbox::shared();
    it.aws.add_groups(["web"]);
    let hide = "selector: {}, deletionPolicy: Delete, autoscaler: {discovery: Disabled}";
    it.kube.apply("drain", &format!("{{{hide}}}"));
    let controller = it.controller();
    it.kube.wait_for_reason("drain", "InSync");
    it.kube.apply("drain", &format!("{{{hide}, mode: Audit}}"));
    it.kube.wait_for_reason("drain", "Audited");
    it.kube.delete_policy("drain");
    wait_for_equal(|| it.kube.policy("drain"), None);

    wait_until("the finding in the state", || {
        let state = it.kube.state("web").unwrap()["status"].to_string();
        state.contains("NotDiscovered") && state.contains("That policy no longer applies")
    });
    let series = r#"findings{node_group="web",reason="NotDiscovered"}"#;
    wait_for_equal(|| controller.metric(series), Some(1.0));
    assert_mentions(ran(&mut command(&it, "show web")).1, &["NotDiscovered"]);
}
