//! `--max-changed-groups`: what is counted, and what a held policy does.

use std::time::Duration;

use nodegroup_tagger_core::{
    api::ResourceKind::Instances,
    inventory::LaunchTemplate,
    policy::Policy,
    report::{Problem, Reason},
};
use serde_json::{Value, json};

use crate::world::{Ailment, World, map, tag};

const OVERWRITE: &str = "tags: {Team: new}";

/// Ten groups on which someone else has set `Team=old`, under a limit of three.
fn fleet() -> World {
    let mut world = World::with_groups(10);
    for site in &mut world.sites {
        site.asg.tags.insert("Team".to_owned(), tag("old", true));
    }
    world.with_limit(3);
    world
}

fn count_with(world: &World, key: &str, value: &str) -> usize {
    world
        .sites
        .iter()
        .filter(|site| site.tag(key) == Some(value))
        .count()
}

fn apply_approved<'a>(world: &'a mut World, name: &str, spec: &str) -> &'a mut World {
    let code = world.apply(name, spec).approval_code(name);
    world.approve(name, &code).settle()
}

#[track_caller]
fn assert_held(world: &mut World, name: &str, words: &[&str]) {
    let writes = |world: &World| {
        world
            .sites
            .iter()
            .map(|it| it.attempts.len())
            .sum::<usize>()
    };
    let writes_before = writes(world);
    let readiness = world.settle().summary(name).readiness;
    assert_eq!(readiness.reason, Reason::NeedsApproval, "{readiness}");
    for words in words {
        assert!(
            readiness.message().contains(words),
            "{words:?} is not in: {readiness}"
        );
    }
    assert_eq!(writes(world), writes_before);
}

#[test]
fn a_held_policy_names_its_groups_and_its_code_and_only_that_code_lets_it_through() {
    let mut world = fleet();
    let code = world.apply("cost", OVERWRITE).approval_code("cost");
    let command =
        format!("kubectl annotate --overwrite ngtp cost nodegroup-tagger.dev/approve={code}");
    let example = r#"on group-1, "Team" from "old" to "new""#;
    assert_held(&mut world, "cost", &["10 node groups", example, &command]);
    assert_eq!(world.summary("cost").drift_count, 10);

    assert_held(
        world.approve("cost", "wrong"),
        "cost",
        &["\"wrong\" does not match", &command],
    );
    assert_eq!(
        count_with(world.approve("cost", &code).settle(), "Team", "new"),
        10
    );

    world.apply("cost", "tags: {Team: newer}");
    let new_code = format!("approve={}", world.approval_code("cost"));
    assert_held(&mut world, "cost", &[&code, &new_code]);
}

#[test]
fn adding_and_repairing_are_not_counted_and_the_limit_itself_is_allowed() {
    let mut world = fleet();
    assert_eq!(
        count_with(world.apply("cost", "tags: {A: x}").settle(), "A", "x"),
        10
    );
    for site in &mut world.sites {
        site.asg.tags.insert("A".to_owned(), tag("edited", true));
    }
    world.apply("cost", "tags: {A: x, B: x}").settle();
    assert_eq!(
        [count_with(&world, "A", "x"), count_with(&world, "B", "x")],
        [10, 10]
    );

    let three = format!("selector: {{names: [group-1, group-2, group-3]}}, {OVERWRITE}");
    assert_eq!(
        count_with(world.apply("few", &three).settle(), "Team", "new"),
        3
    );
}

#[test]
fn a_limit_of_zero_holds_every_overwrite() {
    let mut world = World::new();
    world
        .with_limit(0)
        .tagged("Team", "old")
        .apply("cost", OVERWRITE);
    assert_held(&mut world, "cost", &["on 1 node group,"]);
}

#[test]
fn every_kind_of_change_to_an_existing_tag_is_counted() {
    let rename = "requiredTags: [{key: Owner, aliases: [Team]}], removeTags: [Team]";
    for (first, second) in [
        ("", "removeTags: [Team]"),
        ("", rename),
        ("", "groupOnlyTags: {Team: old}"),
        ("", "autoscaler: {nodeTemplate: {prune: true}}"),
        (
            "",
            "deletionPolicy: Delete, autoscaler: {discovery: Disabled}",
        ),
        ("", "alsoTag: [Instances], tags: {OnInstance: new}"),
        ("tags: {A: x}", ""),
        (
            "tags: {A: x}",
            "deletionPolicy: Delete, selector: {names: [none]}",
        ),
        // Another policy makes these two changes.
        ("precedence: 1, tags: {Copied: set}", ""),
        ("", "inherit: {exclude: [Copied]}"),
    ] {
        let mut world = fleet();
        for site in &mut world.sites {
            site.group.tags = map([("Copied", "x")]);
            site.launch_instance(&map([("OnInstance", "old")]));
            let gpu = crate::world::key("…/resources/nvidia.com/gpu");
            site.asg.tags.insert(gpu, tag("8", false));
        }
        world.apply("copy", "inherit: {nodeGroupTags: true}");
        apply_approved(&mut world, "p", first).apply("p", second);
        assert_held(&mut world, "p", &["10 node groups"]);
    }
}

#[test]
fn a_held_policy_is_checked_again_at_each_pass_and_its_keys_are_frozen() {
    let mut world = fleet();
    world.apply("cost", "tags: {A: x}").settle().untagged("A");
    assert_held(world.apply("cost", "tags: {A: x, Team: new}"), "cost", &[]);
    for site in &mut world.sites[3..] {
        site.asg.tags.remove("Team");
    }
    assert_eq!(count_with(world.settle(), "Team", "new"), 10);
    assert_eq!(world.tag("A"), Some("x"));
}

#[test]
fn what_a_policy_protects_stays_protected_while_its_edit_is_held() {
    let mut world = fleet();
    world
        .apply(
            "keep",
            "precedence: 1, existingTags: Keep, tags: {Team: mine}",
        )
        .settle();
    world.apply("low", OVERWRITE).settle();
    assert_eq!(world.reason("low"), Reason::InSync);
    assert_held(world.apply("keep", ""), "keep", &["10 node groups"]);
    assert_eq!(count_with(&world, "Team", "old"), 10);
}

#[test]
fn a_held_or_paused_policy_hides_no_change_of_another() {
    let mut behind_a_held_one = fleet();
    behind_a_held_one
        .apply("first", "precedence: 1, tags: {Team: first}")
        .settle();
    let mut behind_a_paused_one = fleet();
    apply_approved(&mut behind_a_paused_one, "first", "tags: {Team: first}");
    behind_a_paused_one.apply("first", "mode: Audit").settle();
    for mut world in [behind_a_held_one, behind_a_paused_one] {
        assert_held(
            world.apply("second", OVERWRITE),
            "second",
            &["10 node groups"],
        );
    }
}

#[test]
fn a_key_that_one_commit_moves_between_policies_is_not_held() {
    let mut world = fleet();
    world.apply("from", "tags: {A: x}").settle();
    world.apply("from", "").apply("to", "tags: {A: x}");
    for _ in 0..3 {
        assert_ne!(world.poll().reason("from"), Reason::NeedsApproval);
    }
    assert_eq!(world.settle().reason("from"), Reason::InSync);
    assert_eq!(count_with(&world, "A", "x"), 10);
}

#[test]
fn the_check_waits_for_a_first_read_and_a_group_that_cannot_be_read_counts() {
    let mut world = fleet();
    world.group.launch_template = Some(Err(Problem::unread("The launch template")));
    world
        .apply("cost", "inherit: {nodeGroupTags: true}, tags: {A: x}")
        .settle();
    assert_eq!(world.reason("cost"), Reason::Progressing);
    assert_eq!(count_with(&world, "A", "x"), 0);

    world.with_unreadable_template(Reason::AwsError);
    for site in &mut world.sites[1..4] {
        site.ailment = Ailment::Unreadable;
    }
    assert_held(
        &mut world,
        "cost",
        &["4 node groups", "cannot be read", "\"web\""],
    );
    world.with_template(LaunchTemplate::default()).settle();
    assert_eq!(count_with(&world, "A", "x"), 7);
}

#[test]
fn the_last_five_specs_are_not_held_again_unless_the_status_is_lost() {
    let spec = |number: usize| format!("tags: {{Team: '{number}'}}");
    let mut world = fleet();
    for number in 1..=6 {
        apply_approved(&mut world, "cost", &spec(number));
    }
    world.restart();
    assert_held(world.apply("cost", &spec(1)), "cost", &[]);
    assert_eq!(
        count_with(world.apply("cost", &spec(2)).settle(), "Team", "2"),
        10
    );
    assert_held(
        world.apply("cost", &spec(3)).lose_status("cost"),
        "cost",
        &[],
    );
}

#[test]
fn deleting_is_never_held_and_a_held_policy_follows_its_deletion_policy() {
    for (deletion_policy, value_left) in [("Delete", "old"), ("Retain", "new")] {
        let mut world = fleet();
        apply_approved(&mut world, "cost", OVERWRITE);
        let edited = format!("deletionPolicy: {deletion_policy}, tags: {{Team: newer}}");
        assert_held(world.apply("cost", &edited), "cost", &[]);
        assert!(world.delete("cost").settle().policies.0.is_empty());
        assert_eq!(count_with(&world, "Team", value_left), 10);
    }
}

#[test]
fn a_small_change_is_written_within_a_second_and_a_held_policy_costs_no_write_at_rest() {
    let mut world = fleet();
    world
        .apply("small", "tags: {A: x}")
        .run_for(Duration::from_secs(1), &mut ());
    assert_eq!(count_with(&world, "A", "x"), 10);

    world
        .apply("large", OVERWRITE)
        .run_for(Duration::from_mins(1), &mut ());
    let (reads, state_writes) = (world.reads, world.state_writes);
    world.run_for(Duration::from_mins(10), &mut ());
    assert_eq!(world.state_writes, state_writes);
    assert!(world.reads - reads <= 22, "{} reads", world.reads - reads);
}

fn code_of(spec: Value) -> String {
    Policy::new("p", serde_json::from_value(spec).unwrap())
        .unwrap()
        .approval_code
}

#[test]
fn a_code_ignores_defaults_and_stays_the_same_in_every_release() {
    let short = json!({"selector": {}, "tags": {"A": "x"}, "autoscaler": {"nodeTemplate": {}}});
    let spelled_out = json!({
        "autoscaler": {"nodeTemplate": {"prune": false, "learn": {"resources": ["*"]}}},
        "deletionPolicy": "Retain",
        "existingTags": "Overwrite",
        "inherit": {"nodeGroupTags": false},
        "mode": "Enforce",
        "precedence": 0,
        "selector": {"kinds": ["Managed"]},
        "tags": {"A": "x"},
    });
    // The first twelve digits of the SHA-256 of
    // {"autoscaler":{"nodeTemplate":{}},"tags":{"A":"x"}}.
    assert_eq!(code_of(short), "f025941b97bd");
    assert_eq!(code_of(spelled_out), "f025941b97bd");

    let learns_nothing = json!({"nodeTemplate": {"learn": {"resources": []}}});
    for autoscaler in [json!({}), learns_nothing] {
        let other = json!({"selector": {}, "tags": {"A": "x"}, "autoscaler": autoscaler});
        assert_ne!(code_of(other), "f025941b97bd");
    }
}

#[test]
fn a_policy_that_comes_back_to_require_the_tag_that_it_left_keeps_the_value() {
    let mut world = World::with_groups(3);
    world.with_limit(0);
    world.apply("cost", "tags: {Team: ml}").settle();
    world.apply("cost", "selector: {names: [another]}").settle();
    world.apply("cost", "requiredTags: [{key: Team}]").settle();
    assert_eq!(count_with(&world, "Team", "ml"), 3);
    assert_eq!(world.reason("cost"), Reason::InSync);
}

#[test]
fn a_value_that_another_policy_took_from_a_held_policys_alias_stays() {
    let mut world = World::new();
    world.with_limit(0).tagged("team", "ml");
    world.apply("a", "requiredTags: [{key: Team, aliases: [Squad]}]");
    let lends_its_alias = "requiredTags: [{key: Team, aliases: [team]}], tags: {Squad: web}";
    world.apply("b", lends_its_alias).settle();
    assert_eq!(world.tag("Team"), Some("ml"));

    world.apply("b", "").settle();
    assert_eq!(world.reason("b"), Reason::NeedsApproval);
    assert_eq!(world.tag("Team"), Some("ml"));
}

#[test]
fn what_a_held_policy_kept_off_the_instances_stays_off() {
    let requiring = "alsoTag: [Instances], requiredTags: [{key: Team}]";
    let copying = "alsoTag: [Instances], inherit: {launchTemplateTags: true}";
    for (tagger, guard) in [
        (requiring, "requiredTags: [{key: Team, allowed: [ml]}]"),
        (copying, "inherit: {exclude: [Team]}"),
    ] {
        let mut world = World::new();
        world.with_limit(0).launch_instance(&map([]));
        world.with_template(LaunchTemplate {
            instance_tags: map([("Team", "web")]),
            ..LaunchTemplate::default()
        });
        world.apply("guard", &format!("{guard}, tags: {{A: x}}"));
        world.settle().apply("tagger", tagger).settle();

        world.apply("guard", "").settle();
        assert_eq!(world.reason("guard"), Reason::NeedsApproval);
        assert_eq!(world.resources(Instances)[0].tags.get("Team"), None);

        let code = world.approval_code("guard");
        world.approve("guard", &code).settle();
        assert_eq!(world.resources(Instances)[0].tags.get("Team"), Some("web"));
    }
}

#[test]
fn a_value_that_follows_from_an_alias_which_comes_back_is_counted() {
    let mut world = World::new();
    let aliased = "requiredTags: [{key: Team, aliases: [team]}]";
    world.apply("a", &format!("{aliased}, tags: {{team: ml}}"));
    world.apply("b", "requiredTags: [{key: Team}]").settle();
    world.apply("a", "removeTags: [team]").settle();

    world.with_limit(0).settle();
    world.apply("b", &format!("{aliased}, tags: {{team: web}}"));
    assert_eq!(world.settle().reason("b"), Reason::NeedsApproval);
    assert_eq!(world.tag("Team"), Some("ml"));
}

#[test]
fn a_value_that_reaches_an_instance_by_way_of_a_new_alias_is_counted() {
    let mut world = World::new();
    world.with_limit(0).launch_instance(&map([("Team", "old")]));
    let spec = "alsoTag: [Instances], groupOnlyTags: {team: ml}, \
                requiredTags: [{key: Team, aliases: [team]}]";
    world.apply("cost", spec).settle();
    assert_eq!(world.reason("cost"), Reason::NeedsApproval);
    assert_eq!(world.resources(Instances)[0].tags.get("Team"), Some("old"));
}

#[test]
fn a_value_that_a_held_policy_kept_from_being_replaced_stays() {
    let mut world = World::new();
    world.tagged("Team", "typo");
    world.apply("a", "requiredTags: [{key: Team}]");
    world.apply("b", "tags: {Team: ml}").settle();
    let allowing = "requiredTags: [{key: Team, allowed: [ml]}]";
    world.apply("b", allowing).settle().with_limit(0).settle();
    assert_eq!(world.tag("Team"), Some("ml"));

    world.apply("b", "").settle();
    assert_eq!(world.reason("b"), Reason::NeedsApproval);
    assert_eq!(world.tag("Team"), Some("ml"));
}

#[test]
fn a_key_does_not_begin_to_follow_its_alias_because_that_alias_is_held() {
    let mut world = World::new();
    world.apply("a", "tags: {Squad: ml}");
    let following = "precedence: 1, requiredTags: [{key: Team, aliases: [Squad]}]";
    world.apply("b", following).settle();
    let requiring = "requiredTags: [{key: Squad, aliases: [squad]}], tags: {squad: web}";
    world.apply("a", requiring).settle().with_limit(0).settle();
    assert_eq!(world.tag("Team"), Some("ml"));

    world.apply("a", "").settle();
    assert_eq!(world.reason("a"), Reason::NeedsApproval);
    assert_eq!(world.tag("Team"), Some("ml"));
}

#[test]
fn an_alias_that_a_held_policy_needed_is_not_released() {
    let mut world = World::new();
    world.tagged("Team", "typo");
    let requiring = "requiredTags: [{key: Team, aliases: [team], allowed: [ml]}], tags: {A: x}";
    world.apply("a", requiring).apply("b", "tags: {team: ml}");
    world
        .settle()
        .apply("b", "")
        .settle()
        .with_limit(0)
        .settle();
    assert_eq!(world.tag("team"), Some("ml"));

    world.apply("a", "").settle();
    assert_eq!(world.tag("team"), Some("ml"));
    world.assert_finding("b", Reason::Frozen, &["\"team\"", "policy a"]);
}

#[test]
fn taking_back_a_retained_tag_that_someone_has_changed_is_counted() {
    let mut world = World::new();
    world
        .apply("old", OVERWRITE)
        .settle()
        .delete("old")
        .settle();
    world.with_limit(0).tagged("Team", "theirs").settle();
    world.apply("cost", OVERWRITE).settle();
    assert_eq!(world.reason("cost"), Reason::NeedsApproval);
    assert_eq!(world.tag("Team"), Some("theirs"));
}
