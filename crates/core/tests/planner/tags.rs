//! Which tags a policy wants, and which of them fit.

use nodegroup_tagger_core::{
    api::{DriftKind, Effect, Taint},
    inventory::LaunchTemplate,
    report::Reason,
};

use crate::world::{World, key, map, tag};

const ONLY_EKS_TEMPLATE: &str =
    "autoscaler: {nodeTemplate: {exclude: [ephemeral-storage, 'eks.amazonaws.com/*']}}";

#[test]
fn placeholders_are_filled_and_what_fills_them_is_never_expanded() {
    let mut world = World::new();
    (world.group.labels, world.group.tags) =
        (map([("tier", "batch")]), map([("Team", "$(cluster)")]));
    world
        .apply(
            "p",
            "tags: {A: $(cluster)-$(nodeGroup), B: $(label:tier), C: $(tag:Team), D: $$(cluster)}",
        )
        .settle();
    assert_eq!(
        ["A", "B", "C", "D"].map(|key| world.tag(key).unwrap()),
        ["prod-web", "batch", "$(cluster)", "$(cluster)"]
    );
}

#[test]
fn a_label_that_the_group_lacks_costs_only_its_tag() {
    let mut world = World::new();
    world
        .apply("p", "tags: {Tier: $(label:tier), Team: ml}")
        .settle();
    assert_eq!(
        (world.tag("Tier"), world.tag("Team"), world.reason("p")),
        (None, Some("ml"), Reason::InSync)
    );
    world.assert_finding("p", Reason::MissingValue, &["\"Tier\"", "label \"tier\""]);
}

#[test]
fn inheriting_skips_reserved_and_discovery_keys_without_comment() {
    let mut world = World::new();
    world.untagged("k8s.io/cluster-autoscaler/enabled");
    let discovery = [
        ("k8s.io/cluster-autoscaler/enabled", "x"),
        ("k8s.io/cluster-autoscaler/prod", "x"),
    ];
    world.group.tags = map([
        discovery[0],
        discovery[1],
        ("aws:a", "x"),
        ("eks:b", "x"),
        ("Team", "ml"),
    ]);
    world.apply("p", "inherit: {nodeGroupTags: true}").settle();
    assert_eq!(
        world
            .calls
            .concat()
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
        [r#"set "Team" to "ml""#]
    );
    assert_eq!(
        (&world.asg.tags["Team"], world.findings("p")),
        (&tag("ml", true), vec![])
    );
}

#[test]
fn keys_that_differ_in_case_are_two_tags() {
    let mut world = World::new();
    world
        .tagged("TEAM", "theirs")
        .apply("p", "tags: {Team: a, team: b}")
        .settle();
    assert_eq!(
        ["TEAM", "Team", "team"].map(|key| world.tag(key).unwrap()),
        ["theirs", "a", "b"]
    );
}

#[test]
fn the_right_value_with_the_wrong_propagation_is_drift_and_is_repaired() {
    let mut world = World::new();
    world
        .tagged("Backup", "none")
        .apply("p", "mode: Audit, groupOnlyTags: {Backup: none}")
        .settle();
    assert_eq!(
        world
            .summary("p")
            .drift
            .iter()
            .map(|drift| drift.kind)
            .collect::<Vec<_>>(),
        [DriftKind::Propagation]
    );
    world.apply("p", "groupOnlyTags: {Backup: none}").settle();
    assert_eq!(world.asg.tags["Backup"], tag("none", false));
}

#[test]
fn a_label_with_too_long_a_name_is_named_and_every_other_tag_is_written() {
    let (mut world, fits, long) = (World::new(), "f".repeat(82), "l".repeat(83));
    world.group.labels = map([(&fits, "x"), (&long, "x")]);
    world.apply("p", ONLY_EKS_TEMPLATE).settle();
    assert_eq!(
        (world.tag(&format!("…/label/{fits}")), world.asg.tags.len()),
        (Some("x"), 6)
    );
    world.assert_finding(
        "p",
        Reason::InvalidTag,
        &[&long, "129 characters", "nodeTemplate.exclude"],
    );
    assert_eq!(world.reason("p"), Reason::InvalidTag);
}

#[test]
fn a_placeholder_that_makes_a_value_too_long_costs_only_its_tag() {
    let mut world = World::new();
    world.group.tags = map([("Long", &"é".repeat(256))]);
    world
        .apply("p", "tags: {Fits: $(tag:Long), Over: x$(tag:Long)}")
        .settle();
    assert_eq!(
        (world.tag("Fits").is_some(), world.tag("Over")),
        (true, None)
    );
    world.assert_finding("p", Reason::InvalidTag, &["\"Over\"", "257 characters"]);
}

#[test]
fn with_two_free_slots_the_taint_and_the_first_cost_tag_fit_and_nothing_is_evicted() {
    let mut world = World::new();
    world.group.taints = vec![Taint {
        key: "use".into(),
        value: "ci".into(),
        effect: Effect::NoSchedule,
    }];
    world
        .with_foreign_tags(43)
        .tagged("aws:cloudformation:stack-name", "uses no slot");
    world
        .apply(
            "p",
            &format!("tags: {{Owner: a, Project: b}}, {ONLY_EKS_TEMPLATE}"),
        )
        .settle();
    assert_eq!(
        ["…/taint/use", "Owner", "Project"].map(|key| world.tag(key)),
        [Some("ci:NoSchedule"), Some("a"), None]
    );
    assert_eq!(
        (world.asg.tags.len(), world.calls.len(), world.reason("p")),
        (51, 1, Reason::TagLimit)
    );
    world.assert_finding(
        "p",
        Reason::TagLimit,
        &["\"Project\"", "48 on this one are from other tools"],
    );
}

#[test]
fn slots_go_in_the_stated_order() {
    let discovery = "k8s.io/cluster-autoscaler/enabled";
    let order = [
        discovery,
        "…/taint/use",
        "Spelled",
        "…/resources/ephemeral-storage",
        "Inherited",
        "…/label/tier",
    ];
    for free in 0..=order.len() {
        let mut world = World::new();
        (world.group.labels, world.group.tags) = (map([("tier", "x")]), map([("Inherited", "x")]));
        world.group.taints = vec![Taint {
            key: "use".into(),
            value: String::new(),
            effect: Effect::NoSchedule,
        }];
        let autoscaler = "autoscaler: {discovery: Enabled, nodeTemplate: {exclude: ['eks.*']}}";
        world.untagged(discovery).with_foreign_tags(46 - free);
        world
            .apply(
                "p",
                &format!("tags: {{Spelled: x}}, inherit: {{nodeGroupTags: true}}, {autoscaler}"),
            )
            .settle();
        assert_eq!(
            order
                .into_iter()
                .filter(|key| world.tag(key).is_some())
                .collect::<Vec<_>>(),
            order[..free]
        );
    }
}

#[test]
fn our_own_tag_gives_way_to_a_more_important_one_unless_it_replaced_someones() {
    for (had_previous, expected) in [(false, [None, Some("x")]), (true, [Some("x"), None])] {
        let mut world = World::new();
        world.group.tags = map([("Inherited", "x")]);
        if had_previous {
            world.tagged("Inherited", "theirs");
        }
        world
            .with_foreign_tags(44)
            .apply("a", "inherit: {nodeGroupTags: true}")
            .settle();
        world.apply("b", "tags: {Spelled: x}").settle();
        assert_eq!([world.tag("Inherited"), world.tag("Spelled")], expected);
    }
}

fn template(release: &str) -> LaunchTemplate {
    LaunchTemplate {
        instance_tags: map([("Release", release)]),
        ..LaunchTemplate::default()
    }
}

#[test]
fn launch_template_tags_follow_the_version_beat_the_groups_and_never_propagate() {
    let mut world = World::new();
    world.group.tags = map([("Release", "0")]);
    world
        .with_template(template("1"))
        .apply(
            "p",
            "inherit: {nodeGroupTags: true, launchTemplateTags: true}",
        )
        .settle();
    assert_eq!(world.asg.tags["Release"], tag("1", false));
    world.with_template(template("2")).settle();
    assert_eq!(world.asg.tags["Release"], tag("2", false));
    world.apply("p", "inherit: {nodeGroupTags: true}").settle();
    assert_eq!(world.asg.tags["Release"], tag("0", false));
}

#[test]
fn a_launch_template_that_cannot_be_read_keeps_what_came_from_it() {
    let mut world = World::new();
    world
        .with_template(template("1"))
        .apply("p", "inherit: {launchTemplateTags: true}")
        .settle();
    world.with_unreadable_template(Reason::AccessDenied);
    world
        .apply("p", "inherit: {launchTemplateTags: true}, tags: {Team: ml}")
        .settle();
    assert_eq!(
        (world.tag("Release"), world.tag("Team"), world.reason("p")),
        (Some("1"), Some("ml"), Reason::AccessDenied)
    );
}

#[test]
fn no_tag_is_propagated_that_would_fail_a_launch() {
    let mut world = World::new();
    world.with_template(LaunchTemplate {
        metadata_tags: true,
        ..LaunchTemplate::default()
    });
    world
        .apply("p", "tags: {Cost Center: x}, groupOnlyTags: {Any Key: x}")
        .settle();
    assert_eq!(
        [world.tag("Cost Center"), world.tag("Any Key")],
        [None, Some("x")]
    );
    world.assert_finding(
        "p",
        Reason::InvalidTag,
        &["instance metadata tags", "groupOnlyTags"],
    );

    let instance_tags = (0..44)
        .map(|n| (format!("template-{n}"), "x".to_owned()))
        .collect();
    world.with_template(LaunchTemplate {
        instance_tags,
        ..LaunchTemplate::default()
    });
    world
        .apply("p", "tags: {A: x, B: x}, inherit: {nodeGroupTags: true}")
        .settle();
    assert_eq!([world.tag("A"), world.tag("B")], [Some("x"), None]);
    world.assert_finding("p", Reason::TagLimit, &["\"B\"", "fail to launch"]);
}

#[test]
fn the_higher_precedence_wins_and_the_loser_stays_ready() {
    let mut world = World::new();
    world
        .apply("a", "tags: {Team: low}")
        .apply("b", "precedence: 1, tags: {Team: high}")
        .settle();
    assert_eq!(
        (world.tag("Team"), world.reason("a")),
        (Some("high"), Reason::InSync)
    );
    world.assert_finding("a", Reason::Overridden, &["policy b", "\"Team\""]);
}

#[test]
fn on_a_tie_spelled_out_beats_copied_and_then_the_first_name_wins() {
    let mut world = World::new();
    world.group.tags = map([("Team", "copied")]);
    world
        .apply("a", "inherit: {nodeGroupTags: true}")
        .apply("c", "tags: {Team: c}")
        .apply("d", "tags: {Team: b}");
    world.apply("b", "tags: {Team: b}").settle();
    assert_eq!(
        (world.tag("Team"), world.findings("a"), world.findings("d")),
        (Some("b"), vec![], vec![])
    );
    world.assert_finding("c", Reason::Conflict, &["policy b"]);
}

#[test]
fn an_exclude_stops_copies_of_the_same_or_a_lower_precedence() {
    let mut world = World::new();
    world.group.tags = map([("Team", "copied")]);
    world
        .apply("a", "inherit: {nodeGroupTags: true}")
        .apply("z", "inherit: {exclude: ['T*']}")
        .settle();
    assert_eq!(world.tag("Team"), None);
    world
        .apply("a", "precedence: 1, inherit: {nodeGroupTags: true}")
        .settle();
    assert_eq!(world.tag("Team"), Some("copied"));
}

#[test]
fn an_autoscaler_option_can_be_pasted_into_group_only_tags() {
    let (mut world, option) = (World::new(), "…/autoscaling-options/scaledownunneededtime");
    world
        .apply("p", &format!("groupOnlyTags: {{{option}: 20m}}"))
        .settle();
    assert_eq!(world.asg.tags[&key(option)], tag("20m", false));
}
