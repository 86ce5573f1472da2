//! Taking back a wrong value, or a policy that hid groups from the autoscaler.

use nodegroup_tagger_core::{
    api::ResourceKind::{Instances, Volumes},
    report::Reason,
};

use crate::world::{Ailment, World, key, map};

const REQUIRED: &str = "existingTags: Keep, alsoTag: [Instances, Volumes], \
                        requiredTags: [{key: CostCenter, default: unallocated}]";
const MISTAKE: &str = "alsoTag: [Instances, Volumes], tags: {CostCenter: '4999'}";
const AS_BEFORE: [&str; 4] = ["unallocated", "4001", "4002", "4003"];

/// Four groups: with no value, with one on the node group, with one on the ASG, and with one on the
/// ASG that `Keep` prefers to the node group's.
fn fleet() -> World {
    let mut world = World::with_groups(4);
    world.sites[1].group.tags = map([("CostCenter", "4001")]);
    world.sites[3].group.tags = map([("CostCenter", "4004")]);
    for (site, value) in [(2, "4002"), (3, "4003")] {
        let tag = crate::world::tag(value, true);
        world.sites[site]
            .asg
            .tags
            .insert("CostCenter".to_owned(), tag);
    }
    for site in &mut world.sites {
        site.launch_instance(&map([]));
    }
    world.apply("cost", REQUIRED).settle();
    assert_everywhere(&world, AS_BEFORE);
    world
}

/// That each group's ASG, instances and volumes have its value.
#[track_caller]
fn assert_everywhere(world: &World, values: [&str; 4]) {
    for (site, value) in world.sites.iter().zip(values) {
        assert_eq!(site.tag("CostCenter"), Some(value), "{}", site.asg.name);
        for resource in [Instances, Volumes]
            .iter()
            .flat_map(|kind| site.resources(*kind))
        {
            let found = resource.tags.get("CostCenter");
            assert_eq!(found, Some(value), "{} of {}", resource.id, site.asg.name);
        }
    }
}

#[test]
fn a_wrong_value_that_is_edited_out_or_deleted_leaves_every_resource_as_before() {
    let withdrawals: [fn(&mut World) -> &mut World; 2] = [
        |world| world.apply("oops", "alsoTag: [Instances, Volumes]"),
        |world| world.delete("oops"),
    ];
    for withdraw in withdrawals {
        let mut world = fleet();
        world
            .apply("oops", &format!("deletionPolicy: Delete, {MISTAKE}"))
            .settle();
        assert_everywhere(&world, ["4999"; 4]);
        world.launch_instance(&map([("CostCenter", "4999")]));
        world.restart();
        assert_everywhere(withdraw(&mut world).settle(), AS_BEFORE);
    }
}

#[test]
fn a_retained_wrong_value_stays_only_where_a_group_has_none_until_it_is_released() {
    let mut world = fleet();
    world
        .apply("oops", MISTAKE)
        .settle()
        .delete("oops")
        .settle();
    assert_everywhere(&world, ["4999", "4001", "4002", "4003"]);
    let entry = &world.stored().ledger["CostCenter"];
    assert_eq!(entry.retained_value_kept_up().unwrap().policy, "oops");
    assert_eq!(
        world.untagged("CostCenter").settle().tag("CostCenter"),
        Some("4999")
    );

    // The wrong value does not come back to a group that loses its own.
    world.sites[1].group.tags.clear();
    assert_everywhere(world.settle(), ["4999", "4001", "4002", "4003"]);

    world.apply("oops", "selector: {names: [none]}").settle();
    world.assert_finding("oops", Reason::Retained, &["\"CostCenter\""]);
    assert_everywhere(world.release_retained("oops", true).settle(), AS_BEFORE);
}

#[test]
fn under_a_limit_the_wrong_value_is_never_written() {
    let mut world = fleet();
    world.with_limit(3).settle().apply("oops", MISTAKE).settle();
    assert_everywhere(&world, AS_BEFORE);
    assert_eq!(world.reason("oops"), Reason::NeedsApproval);
}

#[test]
fn a_resource_gets_no_value_that_could_not_be_recorded() {
    let mut world = fleet();
    world.ailment = Ailment::StateIsUnwritable;
    world.apply("oops", MISTAKE).poll().poll();
    let instance = &world.resources(Instances)[0];
    assert_eq!(instance.tags.get("CostCenter"), Some("unallocated"));
}

#[test]
fn the_last_eight_earlier_values_are_remembered_while_the_key_is_wanted() {
    let mut world = World::new();
    for value in 0..=10 {
        world
            .apply("cost", &format!("tags: {{Team: '{value}'}}"))
            .settle();
    }
    let earlier = &world.stored().history["Team"].earlier;
    assert_eq!(*earlier, ["2", "3", "4", "5", "6", "7", "8", "9"]);
    assert!(world.apply("cost", "").settle().stored().history.is_empty());
}

#[test]
fn a_value_in_tags_is_remembered_only_if_it_was_there_before_the_key_was_required() {
    let set = "tags: {CostCenter: '4711'}";
    let mut moved = World::new();
    moved
        .apply("cost", set)
        .settle()
        .apply("cost", REQUIRED)
        .settle();
    assert_eq!(moved.tag("CostCenter"), Some("4711"));

    let mut withdrawn = World::new();
    withdrawn
        .apply("cost", &format!("{set}, {REQUIRED}"))
        .settle();
    withdrawn.apply("cost", REQUIRED).settle();
    assert_eq!(withdrawn.tag("CostCenter"), Some("unallocated"));
}

#[test]
fn a_wrong_value_is_withdrawn_also_while_the_value_that_is_found_is_not_allowed() {
    let required = "requiredTags: [{key: CostCenter, allowed: ['4???']}]";
    for value_before in [Some("4711"), None] {
        let mut world = World::new();
        world
            .group
            .tags
            .extend(value_before.map(|it| ("CostCenter".to_owned(), it.to_owned())));
        world.apply("cost", required).settle();
        world.group.tags = map([("CostCenter", "typo")]);
        world
            .apply("oops", "deletionPolicy: Delete, tags: {CostCenter: '4999'}")
            .settle();
        world.delete("oops").settle();
        assert_eq!(world.tag("CostCenter"), value_before);
        assert!(!world.policies.0.contains_key("oops"));
        world.assert_finding("cost", Reason::ValueNotAllowed, &["\"typo\""]);
    }
}

#[test]
fn a_retained_copy_is_not_handed_back_once_its_source_is_gone() {
    let copying = "inherit: {nodeGroupTags: true}, autoscaler: {nodeTemplate: {}}";
    let mut world = World::new();
    world.group.tags = map([("Team", "ml")]);
    world.group.labels = map([("tier", "1")]);
    world.apply("old", copying).settle().delete("old").settle();
    world.apply("new", copying).settle().group.tags.clear();
    let excluding = copying.replace("{}", "{exclude: [tier]}");
    world.apply("new", &excluding).settle();
    assert_eq!([world.tag("Team"), world.tag("…/label/tier")], [None, None]);
}

#[test]
fn a_retained_tag_is_not_handed_back_once_its_label_has_left_the_group() {
    let setting = format!("groupOnlyTags: {{{}: '1'}}", key("…/label/tier"));
    let mut world = World::new();
    world.group.labels = map([("tier", "1")]);
    world.apply("old", &setting).settle().delete("old").settle();
    world.apply("new", &setting).settle().group.labels.clear();
    world.apply("new", "").settle();
    assert_eq!(world.tag("…/label/tier"), None);
}

#[test]
fn a_group_that_a_paused_or_vanished_policy_left_hidden_is_not_discovered() {
    let hiding = "deletionPolicy: Delete, autoscaler: {discovery: Disabled}";
    let reasons_in_state = |world: &World| -> Vec<String> {
        let findings = world.shown().findings.iter();
        findings.map(|it| it.item.reason.clone()).collect()
    };
    let mut world = World::new();
    assert_eq!(
        reasons_in_state(world.apply("drain", hiding).settle()),
        [""; 0]
    );

    world
        .apply("drain", &format!("mode: Audit, {hiding}"))
        .settle();
    world.assert_finding("drain", Reason::NotDiscovered, &["is in Audit"]);
    assert_eq!(reasons_in_state(&world), ["NotDiscovered"]);
    assert_eq!(
        reasons_in_state(world.delete("drain").settle()),
        ["NotDiscovered"]
    );

    world
        .apply("show", "autoscaler: {discovery: Enabled}")
        .settle();
    assert_eq!(reasons_in_state(&world), [""; 0]);
    assert_eq!(world.tag("k8s.io/cluster-autoscaler/enabled"), Some("true"));
}

#[test]
fn a_tag_that_keep_had_left_comes_back_after_a_mistake_removed_it() {
    let key = "k8s.io/cluster-autoscaler/enabled";
    let hiding = "deletionPolicy: Delete, autoscaler: {discovery: Disabled}";
    let keeping = format!("existingTags: Keep, {hiding}");
    let mut world = World::new();
    assert!(world.apply("drain", &keeping).settle().tag(key).is_some());
    assert!(world.apply("drain", hiding).settle().tag(key).is_none());
    assert!(world.apply("drain", &keeping).settle().tag(key).is_some());
}

#[test]
fn a_required_value_outlasts_an_edit_that_pauses_its_policy_and_selects_nothing() {
    let required = "requiredTags: [{key: CostCenter, aliases: [old], default: unallocated}]";
    let mut world = World::new();
    world.apply("cost", "tags: {old: '4711'}").settle();
    world.apply("cost", required).settle();
    let mistake = "mode: Audit, selector: {names: [none]}";
    world.apply("cost", mistake).settle();
    world.apply("cost", required).settle();
    assert_eq!(world.tag("CostCenter"), Some("4711"));
}

#[test]
fn releasing_a_retained_value_removes_a_required_key_that_has_no_default() {
    let mut world = World::new();
    world.apply("cost", "requiredTags: [{key: CostCenter}]");
    world.apply("oops", MISTAKE).settle();
    world.apply("oops", "selector: {names: [none]}").settle();
    assert_eq!(world.tag("CostCenter"), Some("4999"));
    world.release_retained("oops", true).settle();
    assert_eq!(world.tag("CostCenter"), None);
}

#[test]
fn an_allowed_value_stays_after_a_mistake_had_allowed_another() {
    let required = "requiredTags: [{key: CostCenter, allowed: ['4???', none], default: none}]";
    let mut world = World::new();
    world.apply("cost", required).settle();
    world.group.tags = map([("CostCenter", "4711")]);
    world.settle().group.tags = map([("CostCenter", "typo")]);
    let allowing_all = "deletionPolicy: Delete, requiredTags: [{key: CostCenter}]";
    world.apply("oops", allowing_all).settle();
    assert_eq!(
        world.delete("oops").settle().tag("CostCenter"),
        Some("4711")
    );
}

#[test]
fn a_value_that_only_one_policy_allowed_does_not_push_out_the_one_on_the_asg() {
    let mut world = World::new();
    world.apply(
        "strict",
        "requiredTags: [{key: CostCenter, allowed: ['4???']}]",
    );
    world.apply("lax", "requiredTags: [{key: CostCenter, aliases: [old]}]");
    world
        .tagged("old", "4711")
        .settle()
        .tagged("old", "typo")
        .settle();
    world.apply("lax", "").settle();
    assert_eq!(world.tag("CostCenter"), Some("4711"));
}

#[test]
fn a_default_that_is_handed_back_to_an_alias_does_not_pass_for_a_value() {
    let mut world = World::new();
    world.apply("old", "requiredTags: [{key: team, default: none}]");
    world.settle().delete("old").settle();
    world.apply("cost", "requiredTags: [{key: Team, aliases: [team]}]");
    world.apply("setter", "tags: {team: ml}").settle();
    world.apply("setter", "").settle();
    assert_eq!(world.tag("team"), Some("none"));
    assert_eq!(world.tag("Team"), Some("ml"));
}
