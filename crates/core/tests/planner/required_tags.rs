//! `requiredTags` and `removeTags`.

use nodegroup_tagger_core::{
    api::{PolicyStatus, ResourceKind::Instances, Source},
    inventory::{LaunchTemplate, Resource},
    policy::Policy,
    report::{
        Compliance::{self, *},
        Reason,
    },
};

use crate::world::{Ailment, World, map, pairs, tag};

const COST: &str = "requiredTags: [{key: CostCenter, aliases: [cost-center], allowed: ['4???', unallocated], default: unallocated}]";

fn with_group_tags<const N: usize>(tags: [(&str, &str); N]) -> World {
    let mut world = World::new();
    world.group.tags = map(tags);
    world
}

#[track_caller]
fn assert_judged(world: &mut World, value: Option<&str>, verdict: Compliance) {
    let judged = world
        .settle()
        .plan(|plan| plan.for_each_asg().next().unwrap().report.parts["cost"].required[0].verdict);
    assert_eq!((world.tag("CostCenter"), judged), (value, verdict));
    assert!(world.summary("cost").is_ready());
    assert_eq!(
        compliant(world).as_deref(),
        Some(if verdict.is_met() { "True" } else { "False" })
    );
}

fn compliant(world: &World) -> Option<String> {
    let status = world
        .summary("cost")
        .status(&PolicyStatus::default(), 1, world.now());
    status
        .conditions
        .into_iter()
        .find(|it| it.type_ == "Compliant")
        .map(|it| it.status)
}

#[test]
fn an_alias_gives_the_value_even_beside_an_empty_key_and_the_value_outlives_it() {
    let mut world = with_group_tags([("cost-center", "4002")]);
    assert_judged(world.apply("cost", COST), Some("4002"), Ok);
    assert_eq!(
        (
            world.asg.tags["CostCenter"].propagate,
            world.stored().ledger["CostCenter"].source
        ),
        (true, Source::Required)
    );
    world.group.tags.clear();
    assert_judged(&mut world, Some("4002"), Ok);
    assert_judged(world.untagged("CostCenter"), Some("4002"), Ok);

    let mut world = with_group_tags([("CostCenter", ""), ("cost-center", "4003")]);
    assert_judged(
        world
            .apply("a", "inherit: {nodeGroupTags: true}")
            .apply("cost", COST),
        Some("4003"),
        Ok,
    );
}

#[test]
fn the_default_holds_until_a_source_has_a_value_and_follows_the_policy() {
    let mut world = World::new();
    assert_judged(world.apply("cost", COST), Some("unallocated"), Defaulted);
    assert_eq!(world.stored().ledger["CostCenter"].source, Source::Default);
    assert_judged(
        world.apply("cost", &COST.replace("unallocated", "none")),
        Some("none"),
        Defaulted,
    );
    world.group.tags = map([("cost-center", "4001")]);
    assert_judged(&mut world, Some("4001"), Ok);
}

#[test]
fn a_value_from_terraform_or_from_a_policy_that_is_gone_beats_the_default() {
    assert_judged(
        World::new()
            .tagged("CostCenter", "4004")
            .apply("cost", COST),
        Some("4004"),
        Ok,
    );
    let mut world = World::new();
    world
        .apply("old", "tags: {CostCenter: '4008'}")
        .settle()
        .delete("old")
        .settle();
    assert_judged(world.apply("cost", COST), Some("4008"), Ok);
}

#[test]
fn the_launch_template_beats_the_node_group_and_nothing_is_judged_while_it_cannot_be_read() {
    let mut world = with_group_tags([("CostCenter", "4006")]);
    world.with_template(LaunchTemplate {
        instance_tags: map([("CostCenter", "4007")]),
        ..Default::default()
    });
    assert_judged(world.apply("cost", COST), Some("4007"), Ok);
    assert!(!world.asg.tags["CostCenter"].propagate);
    world.assert_finding("cost", Reason::SourcesDisagree, &["\"4006\"", "\"4007\""]);

    world.with_unreadable_template(Reason::Throttled).settle();
    assert_eq!(
        (world.tag("CostCenter"), compliant(&world).as_deref()),
        (Some("4007"), Some("Unknown"))
    );
}

#[test]
fn compliance_is_unknown_for_an_unread_group_and_absent_without_required_tags() {
    let mut world = World::new();
    assert_eq!(
        compliant(world.apply("cost", "tags: {A: x}").settle()),
        None
    );
    world.ailment = Ailment::Unreadable;
    assert_eq!(
        compliant(world.apply("cost", COST).poll()).as_deref(),
        Some("Unknown")
    );
}

#[test]
fn a_value_that_is_not_allowed_is_not_written_by_inherit_either() {
    for before in [None, Some("4001")] {
        let mut world = with_group_tags([("CostCenter", "4OO")]);
        before.inspect(|value| _ = world.tagged("CostCenter", value));
        assert_judged(
            world
                .apply("a", "inherit: {nodeGroupTags: true}")
                .apply("cost", COST),
            before,
            NotAllowed,
        );
        world.assert_finding("cost", Reason::ValueNotAllowed, &["\"4OO\""]);
    }
}

#[test]
fn a_key_that_is_spelled_out_is_only_judged_and_audit_writes_nothing() {
    let mut world = with_group_tags([("cost-center", "4002")]);
    assert_judged(
        world.apply("cost", &format!("mode: Audit, {COST}")),
        None,
        Missing,
    );
    world.apply("low", "precedence: -1, tags: {CostCenter: x}");
    assert_judged(world.apply("cost", COST), Some("x"), NotAllowed);
    assert_judged(
        World::new().apply("cost", "requiredTags: [{key: CostCenter}]"),
        None,
        Missing,
    );
}

#[test]
fn also_tag_carries_a_required_value_and_never_writes_a_default_over_one() {
    let instance = |id: &str, tags| Resource {
        id: id.to_owned(),
        tags,
    };
    let mut world = World::new();
    let instances = vec![
        instance("i-0", pairs([])),
        instance("i-1", pairs([("CostCenter", "4009")])),
    ];
    world
        .asg
        .resources
        .by_kind
        .insert(Instances, Result::Ok(instances.into()));
    let values = |world: &World| {
        let instances = world.asg.resources.by_kind[&Instances]
            .as_ref()
            .unwrap()
            .iter();
        instances
            .map(|it| it.tags.get("CostCenter").unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        values(
            world
                .apply("cost", &format!("alsoTag: [Instances], {COST}"))
                .settle()
        ),
        ["unallocated", "4009"]
    );
    world.group.tags = map([("cost-center", "4002")]);
    assert_eq!(values(world.settle()), ["4002", "4002"]);
}

#[test]
fn an_alias_is_removed_only_once_its_value_is_under_the_key_and_stays_gone_under_retain() {
    let mut world = World::new();
    world
        .tagged("cost-center", "4005")
        .apply("tidy", "removeTags: [cost-center]");
    assert_eq!(
        world
            .apply("cost", &format!("mode: Audit, {COST}"))
            .settle()
            .tag("cost-center"),
        Some("4005")
    );
    world.apply("cost", COST).poll();
    assert_eq!(
        (world.tag("CostCenter"), world.tag("cost-center")),
        (Some("4005"), Some("4005"))
    );
    assert_judged(&mut world, Some("4005"), Ok);
    assert_eq!(world.tag("cost-center"), None);
    assert_judged(world.delete("tidy"), Some("4005"), Ok);
    assert_eq!(world.tag("cost-center"), None);
}

#[test]
fn a_plan_shows_both_halves_of_a_rename_and_undoing_it_leaves_no_gap() {
    let mut world = World::new();
    world.tagged("cost-center", "4005");
    world
        .apply(
            "cost",
            &format!("deletionPolicy: Delete, removeTags: [cost-center], {COST}"),
        )
        .add_finalizers();
    let changes = world.plan(|plan| plan.for_each_asg().next().unwrap().changes);
    let keys = [changes.on_asg, changes.afterwards]
        .map(|all| all.into_iter().map(|it| it.key).collect::<Vec<_>>());
    assert_eq!(keys, [["CostCenter"], ["cost-center"]]);

    world.settle().attempts.clear();
    assert_eq!(
        world.delete("cost").settle().attempts,
        [["cost-center"], ["CostCenter"]]
    );
}

#[test]
fn a_removal_is_repaired_and_undone_and_waits_for_a_slot() {
    let mut world = World::new();
    world
        .apply("old", "tags: {legacy/retained: x}")
        .settle()
        .delete("old")
        .settle();
    world
        .tagged("legacy/a", "1")
        .apply("tidy", "existingTags: Keep, removeTags: ['legacy/*']")
        .settle();
    assert_eq!(
        (world.tag("legacy/a"), world.tag("legacy/retained")),
        (None, None)
    );
    assert_eq!(world.tagged("legacy/a", "2").settle().tag("legacy/a"), None);

    for n in world.asg.tags.len()..50 {
        world
            .asg
            .tags
            .insert(format!("foreign-{n}"), tag("x", false));
    }
    assert_eq!(
        world.apply("tidy", "tags: {}").settle().reason("tidy"),
        Reason::TagLimit
    );
    world.untagged("foreign-48").untagged("foreign-49").settle();
    assert_eq!(
        (world.tag("legacy/a"), world.tag("legacy/retained")),
        (Some("2"), Some("x"))
    );
}

#[test]
fn a_glob_never_takes_what_is_wanted_frozen_reserved_or_the_autoscalers() {
    let mut world = World::new();
    world
        .tagged("alpha.eksctl.io/nodegroup-name", "web")
        .tagged("…/label/tier", "1");
    world
        .apply("a", "tags: {wanted: x}")
        .apply("b", "tags: {frozen: x}")
        .settle()
        .apply("b", "mode: Audit");
    let before = world.settle().asg.tags.clone();
    world
        .apply(
            "tidy",
            "removeTags: ['*e*n*', '*n*e*', 'k8s*', 'eks:*', 'kubernetes*']",
        )
        .settle();
    assert_eq!(world.asg.tags, before);
    world
        .apply("tidy", "removeTags: ['k8s.io/cluster-autoscaler/*']")
        .settle();
    assert_eq!(
        (world.tag("…/label/tier"), world.asg.tags.len()),
        (None, before.len() - 1)
    );
}

#[test]
fn a_default_is_checked_against_the_whole_of_a_glob() {
    let policy = |default| {
        let spec = serde_json::json!({"selector": {}, "requiredTags": [{"key": "A", "allowed": ["*-*"], "default": default}]});
        Policy::new("p", serde_json::from_value(spec).unwrap())
            .err()
            .map(|invalid| invalid.to_string())
    };
    assert_eq!(
        policy("none").unwrap(),
        "spec.requiredTags[0].default: must match one of the allowed values"
    );
    assert_eq!((policy("a-b"), policy("$(nodeGroup)")), (None, None));
}
