//! Renaming a required key. Each test looks at the ASG after every single write.

use nodegroup_tagger_core::{
    api::ResourceKind::Volumes,
    inventory::Tags,
    report::{Change, Reason},
};

use crate::world::{POLL, Witness, World, map};

const REQUIRED: &str =
    "requiredTags: [{key: CostCenter, aliases: [cost-center], default: unallocated}]";
const OWN_TAG: &str = "tags: {cost-center: '4711'}";

fn rename() -> String {
    format!("{REQUIRED}, removeTags: [cost-center]")
}

/// Fails at the first write after which the ASG lacks 4711, or has the default.
struct Keeps4711;

impl Witness for Keeps4711 {
    fn writes(&mut self, world: &World, change: &Change) {
        let mut tags: Tags = world.asg.tags.clone();
        tags.apply(change);
        let has = |value: &str| tags.values().any(|tag| tag.value == value);
        assert!(has("4711") && !has("unallocated"), "after it {change}");
    }
}

fn settle(world: &mut World) -> &mut World {
    world.settle_every(POLL, &mut Keeps4711)
}

fn both_keys(world: &World) -> [Option<&str>; 2] {
    [world.tag("CostCenter"), world.tag("cost-center")]
}

/// The policy `cost` wrote `cost-center=4711`, and was then edited into the rename.
fn renamed() -> World {
    let mut world = World::new();
    settle(
        world
            .apply("cost", OWN_TAG)
            .settle()
            .apply("cost", &rename()),
    );
    world
}

/// What `plan` shows: the keys that change at once, and those that change afterwards.
fn planned_keys(world: &World) -> [Vec<String>; 2] {
    let changes = world.plan(|plan| plan.for_each_asg().next().unwrap().changes);
    [changes.on_asg, changes.afterwards].map(|all| all.into_iter().map(|it| it.key).collect())
}

#[test]
fn a_key_that_the_policy_set_itself_is_renamed_with_its_value_and_reverted_with_no_gap() {
    let mut world = renamed();
    assert_eq!(both_keys(&world), [Some("4711"), None]);
    assert_eq!(world.reason("cost"), Reason::InSync);
    assert_eq!(world.findings("cost"), [""; 0]);

    settle(world.apply("cost", OWN_TAG));
    assert_eq!(both_keys(&world), [None, Some("4711")]);
}

#[test]
fn a_key_that_a_policy_left_behind_is_renamed_and_the_plan_shows_it() {
    for (spec, alias_after) in [(rename(), None), (REQUIRED.to_owned(), Some("4711"))] {
        let mut world = World::new();
        world.apply("old", OWN_TAG).settle().delete("old").settle();
        world.apply("cost", &spec);
        let [at_once, afterwards] = planned_keys(&world);
        assert_eq!(at_once, ["CostCenter"]);
        assert_eq!(afterwards.is_empty(), alias_after.is_some());
        assert_eq!(both_keys(settle(&mut world)), [Some("4711"), alias_after]);
    }
}

/// Someone else had set `cost-center=4001`, and the policy `cost` has overwritten it with 4999.
fn overwritten() -> World {
    let mut world = World::new();
    world.tagged("cost-center", "4001");
    world.apply("cost", "tags: {cost-center: '4999'}").settle();
    world
}

#[test]
fn an_overwritten_key_is_renamed_with_the_original_value_in_one_edit_or_two() {
    let first_of_two = format!("{REQUIRED}, tags: {{cost-center: '4999'}}");
    for edits in [vec![rename()], vec![first_of_two, rename()]] {
        let mut world = overwritten();
        for edit in &edits {
            world.apply("cost", edit).settle();
        }
        assert_eq!(both_keys(&world), [Some("4001"), None], "{edits:?}");
        assert_eq!(world.findings("cost"), [""; 0], "{edits:?}");
    }
}

/// The two ways to give the new key 4999. Each comes with what it adds to the policy's `tags`.
fn overwritten_with_4999_for_the_new_key() -> [(World, &'static str); 2] {
    let mut on_the_node_group = overwritten();
    on_the_node_group.group.tags = map([("CostCenter", "4999")]);
    [
        (on_the_node_group, ""),
        (overwritten(), "CostCenter: '4999'"),
    ]
}

#[test]
fn two_edits_rename_an_overwritten_key_with_the_value_that_the_policy_wrote() {
    for (mut world, new_tag) in overwritten_with_4999_for_the_new_key() {
        let first = format!("{REQUIRED}, tags: {{cost-center: '4999', {new_tag}}}");
        let second = format!("{}, tags: {{{new_tag}}}", rename());
        world.apply("cost", &first).settle();
        world.apply("cost", &second).settle();
        assert_eq!(both_keys(&world), [Some("4999"), None], "{second}");
        assert_eq!(world.findings("cost"), [""; 0], "{second}");
    }
}

#[test]
fn one_edit_puts_the_original_value_back_and_reports_that_it_differs_from_the_new_key() {
    for (mut world, new_tag) in overwritten_with_4999_for_the_new_key() {
        let edit = format!("{}, tags: {{{new_tag}}}", rename());
        world.apply("cost", &edit).settle();
        assert_eq!(both_keys(&world), [Some("4999"), Some("4001")], "{edit}");
        world.assert_finding("cost", Reason::SourcesDisagree, &["\"4999\"", "\"4001\""]);

        world.untagged("cost-center").settle();
        assert_eq!(both_keys(&world), [Some("4999"), None], "{edit}");
        assert_eq!(world.findings("cost"), [""; 0], "{edit}");
    }
}

#[test]
fn a_second_rename_carries_the_value_on() {
    let mut world = renamed();
    let second = "requiredTags: [{key: 'corp:CostCenter', aliases: [CostCenter], \
                  default: unallocated}], removeTags: [CostCenter]";
    settle(world.apply("cost", second));
    assert_eq!(both_keys(&world), [None, None]);
    assert_eq!(world.tag("corp:CostCenter"), Some("4711"));
}

#[test]
fn reverting_a_mistyped_key_or_selector_finds_the_value_again() {
    let mistyped_key = rename().replace("key: CostCenter", "key: CostCentre");
    let mistyped_selector = format!(
        "deletionPolicy: Delete, selector: {{names: [x]}}, {}",
        rename()
    );
    for mistake in [mistyped_key, mistyped_selector] {
        let mut world = renamed();
        assert_eq!(
            world.apply("cost", &mistake).settle().tag("CostCenter"),
            None
        );
        world.restart();
        world.apply("cost", &rename()).settle();
        assert_eq!(both_keys(&world), [Some("4711"), None]);
        assert_eq!(world.tag("CostCentre"), None);
    }
}

#[test]
fn the_old_key_stays_while_the_new_one_is_denied_or_has_no_slot() {
    for spec in [rename(), REQUIRED.to_owned()] {
        let mut denied = World::new();
        denied.denied_keys.insert("CostCenter".to_owned());
        let mut full = World::new();
        full.with_foreign_tags(44);
        for (mut world, reason) in [(denied, Reason::AccessDenied), (full, Reason::TagLimit)] {
            settle(world.apply("cost", OWN_TAG).settle().apply("cost", &spec));
            assert_eq!(both_keys(&world), [None, Some("4711")]);
            assert_eq!(world.reason("cost"), reason);

            world.denied_keys.clear();
            world.untagged("foreign-0").restart();
            assert_eq!(both_keys(settle(&mut world)), [Some("4711"), None]);
        }
    }
}

#[test]
fn a_deleted_policy_says_why_its_alias_is_not_released_yet() {
    let mut world = World::new();
    world.denied_keys.insert("CostCenter".to_owned());
    world
        .apply("old", &format!("deletionPolicy: Delete, {OWN_TAG}"))
        .settle();
    settle(world.apply("cost", REQUIRED).delete("old"));
    let words = ["\"cost-center\" stays until", "\"CostCenter\""];
    world.assert_finding("old", Reason::Progressing, &words);
}

#[test]
fn a_renamed_key_keeps_its_slot_against_newcomers() {
    let mut world = World::new();
    world.with_foreign_tags(43).tagged("cost-center", "4711");
    settle(world.apply("cost", &rename()));
    settle(world.apply("more", "tags: {A: x, B: x}"));
    assert_eq!(both_keys(&world), [Some("4711"), None]);
    assert_eq!(world.reason("more"), Reason::TagLimit);
    assert_eq!(world.reason("cost"), Reason::InSync);
}

#[test]
fn the_new_key_and_the_finalizer_stay_until_the_old_key_is_back() {
    let mut world = World::new();
    world.tagged("cost-center", "4711");
    settle(world.apply("cost", &format!("deletionPolicy: Delete, {}", rename())));
    world.denied_keys.insert("cost-center".to_owned());
    settle(world.delete("cost"));
    assert_eq!(both_keys(&world), [Some("4711"), None]);
    assert!(world.policies.0["cost"].has_finalizer);

    world.denied_keys.clear();
    world.restart();
    assert_eq!(both_keys(settle(&mut world)), [None, Some("4711")]);
    assert!(world.policies.0.is_empty());
}

#[test]
fn on_a_full_asg_the_new_key_makes_room_for_the_old_one() {
    let mut world = World::new();
    world.tagged("cost-center", "4711");
    world
        .apply("cost", &format!("deletionPolicy: Delete, {}", rename()))
        .settle();
    world.with_foreign_tags(44).delete("cost").settle();
    assert_eq!(both_keys(&world), [None, Some("4711")]);
}

#[test]
fn an_invalid_policy_still_keeps_others_from_removing_its_alias() {
    let mut world = World::new();
    world
        .tagged("cost-center", "4711")
        .apply("cost", REQUIRED)
        .invalidate("cost");
    settle(world.apply("tidy", "removeTags: [cost-center]"));
    assert_eq!(both_keys(&world), [None, Some("4711")]);
    settle(world.tagged("CostCenter", "4711"));
    assert_eq!(both_keys(&world), [Some("4711"), None]);
}

#[test]
fn an_alias_with_another_value_stays_even_if_it_was_removed_before() {
    let mut first_time = World::new();
    first_time.tagged("CostCenter", "4711");
    let mut written_again = World::new();
    written_again.group.tags = map([("CostCenter", "4711")]);
    settle(
        written_again
            .tagged("cost-center", "4711")
            .apply("cost", &rename()),
    );
    assert_eq!(written_again.tag("cost-center"), None);

    for mut world in [first_time, written_again] {
        settle(world.tagged("cost-center", "4999").apply("cost", &rename()));
        assert_eq!(both_keys(&world), [Some("4711"), Some("4999")]);
        world.assert_finding("cost", Reason::SourcesDisagree, &["\"4711\"", "\"4999\""]);
        assert_eq!(world.reason("cost"), Reason::InSync);
    }
}

#[test]
fn our_own_alias_goes_if_the_key_has_a_better_value_or_both_are_defaults() {
    let mut better = World::new();
    better.group.tags = map([("CostCenter", "4712")]);
    better.apply("old", OWN_TAG);
    let mut defaults = World::new();
    defaults.apply("old", "requiredTags: [{key: cost-center, default: none}]");
    for (mut world, value) in [(better, "4712"), (defaults, "unallocated")] {
        world
            .settle()
            .delete("old")
            .settle()
            .apply("cost", &rename())
            .settle();
        assert_eq!(both_keys(&world), [Some(value), None]);
    }
}

#[test]
fn a_removed_alias_is_not_put_back_when_the_value_changes() {
    let mut world = World::new();
    settle(world.tagged("cost-center", "4711").apply("cost", &rename()));
    world.group.tags = map([("CostCenter", "4712")]);
    assert_eq!(both_keys(world.settle()), [Some("4712"), None]);
}

#[test]
fn a_finding_names_the_policy_that_still_copies_the_old_key() {
    let mut world = World::new();
    world.group.tags = map([("cost-center", "4711")]);
    settle(
        world
            .apply("copy", "inherit: {nodeGroupTags: true}")
            .apply("cost", &rename()),
    );
    assert_eq!(both_keys(&world), [Some("4711"), Some("4711")]);
    let words = ["policy copy", "\"cost-center\" under inherit.exclude"];
    world.assert_finding("cost", Reason::Overridden, &words);

    settle(world.apply(
        "copy",
        "inherit: {nodeGroupTags: true, exclude: [cost-center]}",
    ));
    assert_eq!(both_keys(&world), [Some("4711"), None]);
    assert_eq!(world.findings("cost"), [""; 0]);
}

#[test]
fn a_kept_value_that_is_not_allowed_reaches_no_volume() {
    let mut world = World::new();
    world.group.tags = map([("CostCenter", "4711")]);
    world.launch_instance(&map([]));
    let spec = "existingTags: Keep, alsoTag: [Volumes], \
                requiredTags: [{key: CostCenter, allowed: ['4???']}]";
    world
        .tagged("CostCenter", "3999")
        .apply("cost", spec)
        .settle();
    assert_eq!(world.tag("CostCenter"), Some("3999"));
    assert_eq!(world.resources(Volumes)[0].tags.get("CostCenter"), None);
}

#[test]
fn two_keys_that_are_each_others_aliases_come_to_rest() {
    let mut world = World::new();
    world.apply("cost", "tags: {A: '1', B: '2'}").settle();
    let both = "requiredTags: [{key: A, aliases: [B]}, {key: B, aliases: [A]}]";
    world.apply("cost", both).settle();
    assert!(world.tag("A").is_some() && world.tag("B").is_some());
}

#[test]
fn an_alias_that_had_to_stay_comes_back_when_its_requirement_does() {
    let mut world = World::new();
    world
        .tagged("CostCenter", "4711")
        .tagged("cost-center", "4999");
    world.apply("cost", &rename()).settle();
    world.apply("cost", "removeTags: [cost-center]").settle();
    assert_eq!(both_keys(&world), [Some("4711"), None]);

    world.apply("cost", &rename()).settle();
    assert_eq!(both_keys(&world), [Some("4711"), Some("4999")]);
}

#[test]
fn an_alias_stays_if_the_key_has_its_value_but_is_about_to_get_another() {
    let mut world = World::new();
    world
        .tagged("CostCenter", "4711")
        .tagged("cost-center", "4711");
    let spec = format!("tags: {{CostCenter: '4999'}}, {}", rename());
    world.apply("cost", &spec).settle();
    assert_eq!(both_keys(&world), [Some("4999"), Some("4711")]);
}

#[test]
fn an_alias_that_is_required_itself_keeps_its_value_while_the_key_is_denied() {
    let mut world = World::new();
    world.apply("cost", OWN_TAG).settle();
    world.apply(
        "old",
        "requiredTags: [{key: cost-center, default: unallocated}]",
    );
    world.denied_keys.insert("CostCenter".to_owned());
    settle(world.apply("cost", REQUIRED));
    assert_eq!(both_keys(&world), [None, Some("4711")]);
}

#[test]
fn a_default_that_cannot_be_replaced_does_not_count_as_the_keys_value() {
    let mut world = World::new();
    world.apply(
        "old",
        "requiredTags: [{key: cost-center, default: unallocated}]",
    );
    world.apply("cost", REQUIRED).settle();
    world.denied_keys.insert("CostCenter".to_owned());
    world
        .apply("set", OWN_TAG)
        .settle()
        .apply("set", "")
        .settle();
    assert_eq!(both_keys(&world), [Some("unallocated"), Some("4711")]);
}

#[test]
fn a_default_that_could_not_be_replaced_is_not_retained_as_a_value() {
    let mut world = World::new();
    world.apply("cost", REQUIRED).settle();
    world.denied_keys.insert("CostCenter".to_owned());
    let sets_both = "tags: {CostCenter: '4999', cost-center: '4711'}";
    world.apply("gone", sets_both).settle();
    world.apply("gone", "selector: {names: [another]}");
    world.denied_keys.clear();
    world.apply("cost", &rename()).settle();
    assert_eq!(both_keys(&world), [Some("4711"), None]);
}

#[test]
fn a_default_that_could_not_be_replaced_is_no_value_once_no_policy_names_it_as_a_default() {
    let mut world = World::new();
    let with_default = "requiredTags: [{key: cost-center, default: unallocated}]";
    world.apply("old", with_default).settle();
    world.denied_keys.insert("cost-center".to_owned());
    world.apply("old", OWN_TAG).settle();
    let required = "requiredTags: [{key: CostCenter, aliases: [cost-center]}]";
    world.apply("cost", required).settle();
    assert_eq!(both_keys(&world), [None, Some("unallocated")]);
}
