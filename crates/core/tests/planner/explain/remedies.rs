//! What `explain` tells the user to paste.

use nodegroup_tagger_core::{
    api::Effect,
    explain::{AtFault, CauseReason, Remedy, Verdict},
};
use serde_json::Value;

use crate::world::{
    GPU, Question, STORAGE, USUAL, World, ask, asking, assert_cause, assert_has, map, node_config,
    taint, usual,
};

const ENABLED: &str = "k8s.io/cluster-autoscaler/enabled";
const HIDES: &str = "deletionPolicy: Delete, autoscaler: {discovery: Disabled}";

/// Does what a user does with a remedy that is a whole policy or a line for one, and returns false
/// if it is neither. `group` is what the user fills in, if the remedy leaves the name open.
pub fn paste(world: &mut World, remedy: &Remedy, group: &str) -> bool {
    let text = remedy.to_string().replace("<node group>", group);
    let lines: Vec<_> = text.lines().collect();
    let starts_a_paste =
        |line: &&str| line.starts_with("    apiVersion:") || line.starts_with("    autoscaler:");
    let Some(start) = lines.iter().position(starts_a_paste) else {
        return false;
    };
    let pasted: Vec<_> = lines[start..]
        .iter()
        .map_while(|it| it.strip_prefix("    "))
        .collect();
    let pasted: Value = serde_saphyr::from_str(&pasted.join("\n")).unwrap();

    let (name, spec) = if let Some(name) = pasted["metadata"]["name"].as_str() {
        assert!(
            !world.policies.0.contains_key(name),
            "{name} would be replaced"
        );
        (name, pasted["spec"].clone())
    } else {
        let name = lines[start - 1].rsplit('"').nth(1).unwrap();
        let policy = world.policies.0[name].policy.as_ref().unwrap();
        let mut spec = serde_json::to_value(&policy.spec).unwrap();
        // Appended to a file, the line replaces the one that is there.
        spec["autoscaler"] = pasted["autoscaler"].clone();
        (name, spec)
    };
    let spec = spec.to_string();
    world.apply(name, &spec[1..spec.len() - 1]);
    true
}

#[test]
fn applying_the_printed_remedy_for_each_kind_of_false_or_missing_tag_makes_the_group_scale_up() {
    type Setup = fn(&mut World) -> &mut World;
    let cases: [(Setup, String, &str); 12] = [
        (
            |it| it.of_types(&["g5.xlarge"]).tagged(GPU, "0"),
            asking("nvidia.com/gpu: '1'"),
            "each g5.xlarge has 1",
        ),
        (
            |it| it,
            asking("ephemeral-storage: 10Gi"),
            "A tag is missing",
        ),
        (
            |it| it.tagged(STORAGE, "1Gi"),
            asking("ephemeral-storage: 10Gi"),
            "which is wrong",
        ),
        (
            |it| it.of_types(&["inf2.xlarge"]),
            asking("aws.amazon.com/neuron: '1'"),
            "each inf2.xlarge has 1",
        ),
        (
            |it| it,
            asking("example.com/device: '2'"),
            "has never run a node",
        ),
        (
            |it| {
                it.apply("zero", USUAL)
                    .node_with(5, [("rack", "a")], [])
                    .at_zero()
            },
            "nodeSelector: {rack: a}".into(),
            "learn: {labels: [\"rack\"]}",
        ),
        (
            |it| it,
            "nodeSelector: {rack: a}".into(),
            "has never run a node",
        ),
        (
            |it| it.with_user_data(&node_config("kubelet: {flags: [--node-labels=a=b]}")),
            "nodeSelector: {a: b}".into(),
            "A tag is missing: the group's user data sets a=b",
        ),
        (
            |it| it.tagged("…/label/kubernetes.io/arch", "arm64"),
            "nodeSelector: {kubernetes.io/arch: amd64}".into(),
            "which is wrong",
        ),
        (
            |it| it.tagged("…/label/topology.kubernetes.io/zone", "eu-west-1c"),
            "nodeSelector: {failure-domain.beta.kubernetes.io/zone: eu-west-1a}".into(),
            "…/label/topology.kubernetes.io/zone, which is wrong",
        ),
        (
            |it| it.tagged("…/taint/use", "ci:NoSchedule"),
            String::new(),
            "which is wrong",
        ),
        (|it| it.untagged(ENABLED), String::new(), "lacks the tag"),
    ];
    for (setup, pod, words) in cases {
        let mut world = World::new();
        let before = ask(setup(&mut world), &pod);
        let cause = &before.causes[0];
        assert_eq!(before.verdict, Verdict::WouldNotWake);
        assert_has(&format!("{} {}", cause.message, cause.remedy), &[words]);
        assert!(paste(&mut world, &cause.remedy, "web"), "{cause:#?}");
        let after = ask(world.settle(), &pod);
        assert!(after.serves(), "after {}: {after:#?}", cause.remedy);
    }
}

#[test]
fn a_label_that_no_group_is_known_to_have_names_no_group_and_no_existing_policy() {
    let mut world = World::with_groups(3);
    world.apply("zero", USUAL).node_with(60, [], []).at_zero();
    let explanation = Question::new().explain(&world, "nodeSelector: {rack: a}");
    let text = explanation.text();
    assert_has(
        &text,
        &[
            "no node group is known to have it",
            "have it: group-1 and group-2.",
            r#"names: ["<node group>"]"#,
        ],
    );
    assert!(!text.contains("Closest") && !text.contains("web"), "{text}");
    for group in &explanation.groups {
        assert!(!group.causes[0].remedy.to_string().contains("zero"));
    }

    // Pasted as it is, the policy selects no group.
    let before: Vec<_> = world.sites.iter().map(|it| it.asg.tags.clone()).collect();
    assert!(paste(
        &mut world,
        &explanation.groups[0].causes[0].remedy,
        "<node group>"
    ));
    assert!(
        world
            .settle()
            .sites
            .iter()
            .map(|it| &it.asg.tags)
            .eq(&before)
    );
}

#[test]
fn a_declaration_goes_into_an_existing_policy_only_if_that_names_the_group_alone() {
    let pod = asking("ephemeral-storage: 10Gi");
    for (selector, is_used) in [
        ("{}", false),
        ("{names: ['w*']}", false),
        ("{names: [web, other]}", false),
        ("{names: [web]}", true),
        ("{matchLabels: {eks.amazonaws.com/nodegroup: web}}", true),
    ] {
        let mut world = World::with_two_groups();
        world.tagged(STORAGE, "1Gi");
        let spec = format!("selector: {selector}, existingTags: Keep, {USUAL}");
        let remedy = ask(world.apply("zero", &spec).settle(), &pod).causes[0]
            .remedy
            .to_string();
        assert_eq!(
            remedy.contains("the policy \"zero\""),
            is_used,
            "{selector}: {remedy}"
        );
        assert_eq!(
            remedy.contains(r#"selector: {names: ["web"]}"#),
            !is_used,
            "{selector}: {remedy}"
        );
    }
}

#[test]
fn a_missing_discovery_tag_gets_a_policy_for_that_group_alone() {
    let mut world = World::with_two_groups();
    world.sites[1].asg.tags.remove(ENABLED);
    let verdict = ask(world.untagged(ENABLED).apply("zero", USUAL).settle(), "");
    assert!(paste(&mut world, &verdict.causes[0].remedy, ""));
    assert!(ask(world.settle(), "").serves());
    assert!(!world.sites[1].asg.tags.contains_key(ENABLED));
}

#[test]
fn a_policy_in_audit_that_hides_the_group_is_to_be_enforced_without_that_setting() {
    let mut world = World::with_two_groups();
    let selector = "selector: {names: [web]}";
    world
        .apply("drain", &format!("{selector}, {HIDES}"))
        .settle();
    let enforcing = ask(&world, "");
    world
        .apply("drain", &format!("{selector}, mode: Audit, {HIDES}"))
        .settle();
    let audited = ask(&world, "");
    for (verdict, words) in [
        (enforcing, "take discovery: Disabled out"),
        (audited, "enforce without discovery: Disabled"),
    ] {
        assert_cause(
            &verdict,
            CauseReason::NotDiscovered,
            AtFault::NodeGroup,
            &["\"drain\"", words],
        );
        assert!(!verdict.causes[0].remedy.to_string().contains("delet"));
    }
    assert!(
        ask(
            world
                .apply("drain", &format!("{selector}, deletionPolicy: Delete"))
                .settle(),
            ""
        )
        .serves()
    );
}

#[test]
fn one_of_several_hidden_groups_is_unhidden_alone() {
    let mut hidden = World::with_two_groups();
    hidden.apply("drain", HIDES).settle();

    let mut enforcing = hidden.clone();
    assert!(paste(
        &mut enforcing,
        &ask(&hidden, "").causes[0].remedy,
        ""
    ));

    let mut audited = hidden.clone();
    audited
        .apply("drain", &format!("mode: Audit, {HIDES}"))
        .settle();
    let remedy = ask(&audited, "").causes[0].remedy.to_string();
    assert_has(
        &remedy,
        &["narrow its selector to the groups that should stay hidden"],
    );
    audited.apply("drain", &format!("selector: {{names: [other]}}, {HIDES}"));

    for mut world in [enforcing, audited] {
        assert!(ask(world.settle(), "").serves());
        assert!(!world.sites[1].asg.tags.contains_key(ENABLED));
    }
    let remedy = ask(hidden.invalidate("drain"), "").causes[0]
        .remedy
        .to_string();
    assert_has(&remedy, &["while it is invalid"]);
}

#[test]
fn a_wide_policy_in_audit_that_declares_something_is_never_to_be_enforced() {
    let mut world = World::with_two_groups();
    world.apply(
        "trial",
        "mode: Audit, autoscaler: {nodeTemplate: {labels: {rack: a}}}",
    );
    for pod in [
        asking("ephemeral-storage: 1Gi"),
        "nodeSelector: {rack: a}".to_owned(),
    ] {
        let remedy = ask(&world, &pod).causes[0].remedy.to_string();
        assert!(!remedy.contains("trial"), "{remedy}");
    }
}

#[test]
fn a_taint_in_eks_that_no_node_has_shown_may_be_one_that_nodes_remove() {
    let mut world = World::new();
    world.group.taints = vec![taint("example.com/warming", "true", Effect::NoSchedule)];
    let verdict = ask(&world, "");
    let words = [
        r#"tolerations: [{key: "example.com/warming", value: "true", effect: NoSchedule}]"#,
        "if nodes remove the taint at start-up",
        "--startup-taint=example.com/warming",
        "nodeTemplate.exclude",
    ];
    assert_cause(&verdict, CauseReason::Taint, AtFault::Pod, &words);
    assert!(!verdict.causes[0].message.to_string().contains("nodes have"));
    assert!(ask(&world, words[0]).serves());

    world
        .apply("zero", USUAL)
        .node_with(60, [], [("example.com/warming", "true:NoSchedule")])
        .at_zero();
    assert!(
        !ask(&world, "").causes[0]
            .remedy
            .to_string()
            .contains("--startup-taint")
    );
}

#[test]
fn a_taint_that_nodes_kept_without_a_tag_is_a_wasted_scale_up_with_the_learn_line() {
    let mut world = usual();
    world
        .node_with(60, [("rack", "a")], [("use", "ci:NoSchedule")])
        .at_zero();
    let verdict = ask(&world, "");
    assert_cause(
        &verdict,
        CauseReason::InVain,
        AtFault::Autoscaler,
        &[r#"learn: {taints: ["use"]}"#],
    );

    // Correcting the label alone would only lead to that waste, so the taint is named at once.
    let causes = ask(&world, "nodeSelector: {rack: a}").causes;
    let reasons: Vec<_> = causes.iter().map(|it| it.reason).collect();
    assert_eq!(reasons, [CauseReason::Label, CauseReason::Taint]);

    assert!(paste(&mut world, &verdict.causes[0].remedy, ""));
    assert_eq!(ask(world.settle(), "").verdict, Verdict::WouldNotWake);
}

#[test]
fn a_new_policy_does_not_escape_the_exclude_list_of_one_that_is_there() {
    let mut world = World::with_two_groups();
    world.group.labels = map([("secret", "x")]);
    world
        .apply(
            "zero",
            "precedence: -5, autoscaler: {nodeTemplate: {exclude: [secret]}}",
        )
        .settle();
    let verdict = ask(&world, "nodeSelector: {rack: a}");
    assert!(paste(&mut world, &verdict.causes[0].remedy, "web"));
    assert!(ask(world.settle(), "nodeSelector: {rack: a}").serves());
    assert!(!world.asg.tags.keys().any(|key| key.ends_with("/secret")));
}

#[test]
fn a_line_for_a_policy_holds_all_that_it_replaces() {
    let mut world = World::new();
    let template = r#"{exclude: [x], labels: {"on": "1"}, taints: [{key: t, effect: PreferNoSchedule}], learn: {labels: [a], resources: []}}"#;
    world.apply(
        "zero",
        &format!(
            "autoscaler: {{discovery: Enabled, expanderPriority: 5, nodeTemplate: {template}}}"
        ),
    );
    world.node_with(60, [("rack", "a")], []).at_zero();
    let spec_of = |world: &World| {
        world.policies.0["zero"]
            .policy
            .as_ref()
            .unwrap()
            .spec
            .clone()
    };
    let mut expected = spec_of(&world);
    let template = expected.autoscaler.as_mut().unwrap().node_template.as_mut();
    template.unwrap().learn.labels.push("rack".to_owned());

    let remedy = &ask(&world, "nodeSelector: {rack: a}").causes[0].remedy;
    assert_has(&remedy.to_string(), &["in place of autoscaler"]);
    assert!(paste(&mut world, remedy, ""));
    assert_eq!(spec_of(&world), expected);
}

#[test]
fn nothing_is_offered_for_declaring_that_the_group_cannot_have() {
    let mut world = World::new();
    for (pod, words) in [
        (
            "nodeSelector: {karpenter.sh/capacity-type: spot}",
            "Karpenter gives that label",
        ),
        (
            "nodeSelector: {node.kubernetes.io/instance-type: m5.xlarge}",
            "add a node group of that kind",
        ),
        (
            "nodeSelector: {nvidia.com/gpu.product: A10G}",
            "no node group is known",
        ),
        (
            &asking("nvidia.com/mig-1g.5gb: '1'"),
            "no node group is known",
        ),
    ] {
        let text = Question::new().explain(&world, pod).text();
        assert!(
            text.contains(words) && !text.contains("apiVersion"),
            "{text}"
        );
    }
    let text = Question::new()
        .explain(world.with_gpus(), &asking("nvidia.com/gpu: '4'"))
        .text();
    assert!(
        text.contains("each g5.xlarge has 1") && !text.contains("apiVersion"),
        "{text}"
    );
}

#[test]
fn a_guess_that_was_filled_in_goes_with_its_policy() {
    let mut world = World::new();
    let before = world.asg.tags.clone();
    let verdict = ask(&world, "nodeSelector: {rack: a}");
    assert!(paste(&mut world, &verdict.causes[0].remedy, "web"));
    let name = world.settle().policies.0.keys().next().unwrap().clone();
    assert_ne!(world.asg.tags, before);
    assert_eq!(world.delete(&name).settle().asg.tags, before);
}
