//! Which groups a selector matches.

use nodegroup_tagger_core::{api::GroupKind, inventory::LaunchTemplate, report::Reason};

use crate::world::{World, map};

#[test]
fn each_field_narrows_and_all_must_hold() {
    for (selector, matches) in [
        ("names: ['w?b', other]", true),
        ("names: [we]", false),
        ("names: ['w.b']", false),
        ("names: ['*'], excludeNames: ['*b']", false),
        ("instanceTypes: ['g5.*']", true),
        ("instanceTypes: [g5]", false),
        (
            "matchLabels: {tier: batch, eks.amazonaws.com/nodegroup: web}",
            true,
        ),
        ("matchLabels: {eks.amazonaws.com/capacityType: SPOT}", false),
        ("matchTags: {Team: ml}", true),
        ("matchTags: {tier: batch}", false),
        ("matchTags: {Team: ml}, names: [other]", false),
        (
            "matchExpressions: [{key: tier, operator: In, values: [a, batch]}]",
            true,
        ),
        (
            "matchExpressions: [{key: tier, operator: NotIn, values: [batch]}]",
            false,
        ),
        (
            "matchExpressions: [{key: pool, operator: NotIn, values: [a]}]",
            true,
        ),
        (
            "matchExpressions: [{key: tier, operator: Exists}, {key: pool, operator: DoesNotExist}]",
            true,
        ),
        ("matchExpressions: [{key: pool, operator: Exists}]", false),
        ("kinds: [SelfManaged]", false),
        ("kinds: [SelfManaged, Managed]", true),
    ] {
        let mut world = World::new();
        (world.group.labels, world.group.tags) = (map([("tier", "batch")]), map([("Team", "ml")]));
        world.group.instance_types.push("g5.xlarge".to_owned());
        world
            .apply("p", &format!("selector: {{{selector}}}, tags: {{A: x}}"))
            .settle();
        assert_eq!(world.tag("A").is_some(), matches, "{selector}");
    }
}

#[test]
fn a_typo_names_the_groups_that_exist_and_loses_no_tag() {
    let mut world = World::new();
    world
        .apply("p", "selector: {names: [web]}, tags: {Team: ml}")
        .settle();
    world
        .apply("p", "selector: {names: [wbe]}, tags: {Team: ml}")
        .settle();
    let summary = world.summary("p");
    assert_eq!(
        (
            world.tag("Team"),
            summary.readiness.reason,
            summary.is_ready()
        ),
        (Some("ml"), Reason::NoNodeGroups, true)
    );
    assert!(summary.readiness.message().contains("\"web\""));
}

#[test]
fn an_instance_type_in_a_launch_template_that_cannot_be_read_does_not_unselect() {
    let mut world = World::new();
    world.group.instance_types.clear();
    world.with_template(LaunchTemplate {
        instance_type: Some("g5.xlarge".to_owned()),
        ..LaunchTemplate::default()
    });
    world
        .apply(
            "p",
            "selector: {instanceTypes: ['g5.*']}, deletionPolicy: Delete, tags: {Team: ml}",
        )
        .settle();
    world.with_unreadable_template(Reason::Throttled);
    assert_eq!(world.settle().tag("Team"), Some("ml"));
    assert_eq!(world.reason("p"), Reason::Throttled);
}

#[test]
fn a_self_managed_group_is_selected_only_on_request_and_by_the_tags_it_would_have_without_us() {
    let mut world = World::new();
    world.group.kind = GroupKind::SelfManaged;
    world.tagged("Team", "ml").apply("managed", "tags: {A: x}");
    world.apply("p", "selector: {kinds: [SelfManaged], matchTags: {Team: ml}}, deletionPolicy: Delete, tags: {Team: $(tag:Team)-new}");
    world.settle();
    assert_eq!([world.tag("A"), world.tag("Team")], [None, Some("ml-new")]);
}
