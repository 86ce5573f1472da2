//! The rows of the ownership table in `docs/internals/ownership.md`.

use std::time::Duration;

use nodegroup_tagger_core::report::{Purpose, Reason};

use crate::world::{Mishap, POLL, TIMING, World, tag};

const NEW: &str = "tags: {Team: new}";
const NEW_UNTIL_DELETED: &str = "deletionPolicy: Delete, tags: {Team: new}";

/// Someone's `Team=old`, which policy `cost` then overwrote.
fn overwritten(spec: &str) -> World {
    let mut world = World::new();
    world.tagged("Team", "old").apply("cost", spec).settle();
    assert_eq!(world.tag("Team"), Some("new"));
    world
}

#[test]
fn dropping_a_key_restores_the_tag_found_before() {
    let mut world = overwritten("groupOnlyTags: {Team: new, Added: x}");
    world.apply("cost", "").settle();
    assert_eq!(
        (&world.asg.tags["Team"], world.tag("Added")),
        (&tag("old", true), None)
    );
    assert!(world.stored().ledger.is_empty());
}

#[test]
fn what_is_put_back_is_the_last_thing_seen_that_was_not_ours() {
    let mut world = overwritten(NEW);
    world
        .tagged("Team", "later")
        .settle()
        .apply("cost", "")
        .settle();
    assert_eq!(world.tag("Team"), Some("later"));
}

#[test]
fn an_equal_tag_is_taken_with_no_write_and_stays_on_release() {
    let mut world = World::new();
    world
        .tagged("Team", "new")
        .apply("cost", NEW)
        .settle()
        .apply("cost", "")
        .settle();
    assert_eq!((world.tag("Team"), world.calls.len()), (Some("new"), 0));
}

#[test]
fn a_tag_taken_over_from_terraform_is_repaired_when_it_lets_go_and_deleted_when_we_do() {
    let mut world = World::new();
    world
        .tagged("Team", "new")
        .apply("cost", NEW)
        .settle()
        .untagged("Team")
        .settle();
    assert_eq!(
        (world.tag("Team"), world.calls[0][0].purpose),
        (Some("new"), Purpose::Repair)
    );
    assert_eq!(world.apply("cost", "").settle().tag("Team"), None);
}

#[test]
fn a_new_value_is_no_repair() {
    let mut world = overwritten(NEW);
    world.apply("cost", "tags: {Team: newer}").settle();
    assert_eq!(
        world
            .calls
            .concat()
            .iter()
            .map(|it| it.purpose)
            .collect::<Vec<_>>(),
        [Purpose::Apply; 2]
    );
}

#[test]
fn keep_leaves_someones_tag_but_repairs_its_own() {
    let mut world = World::new();
    world
        .tagged("Team", "old")
        .apply("cost", "existingTags: Keep, tags: {Team: new, Env: prod}")
        .settle();
    world.tagged("Env", "typo").settle();
    assert_eq!(
        (world.tag("Team"), world.tag("Env"), world.reason("cost")),
        (Some("old"), Some("prod"), Reason::InSync)
    );
    world.assert_finding(
        "cost",
        Reason::KeptExisting,
        &["\"Team\"", "\"old\"", "Overwrite"],
    );
    assert!(!world.stored().ledger.contains_key("Team"));
}

#[test]
fn a_key_is_handed_over_with_no_gap_and_with_its_previous_tag() {
    let mut world = overwritten(NEW_UNTIL_DELETED);
    world
        .apply("heir", "existingTags: Keep, tags: {Team: heir}")
        .settle()
        .calls
        .clear();
    world.delete("cost").settle();
    assert_eq!(
        world
            .calls
            .concat()
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>(),
        [r#"changed "Team" from "new" to "heir""#]
    );
    assert_eq!(world.apply("heir", "").settle().tag("Team"), Some("old"));
}

#[test]
fn retain_leaves_the_tags_unrepaired_until_a_policy_of_that_name_applies_again() {
    let mut world = overwritten("tags: {Team: new, Env: prod}");
    world
        .delete("cost")
        .settle()
        .tagged("Env", "edited")
        .settle();
    assert_eq!(
        [world.tag("Team"), world.tag("Env")],
        [Some("new"), Some("edited")]
    );
    world.apply("cost", "").settle();
    assert_eq!(
        [world.tag("Team"), world.tag("Env")],
        [Some("old"), Some("edited")]
    );
}

#[test]
fn a_retained_key_goes_to_any_policy_that_wants_it_and_is_retained_again_afterwards() {
    let mut world = overwritten(NEW);
    world
        .delete("cost")
        .settle()
        .apply("other", "existingTags: Keep, tags: {Team: other}")
        .settle();
    assert_eq!(world.tag("Team"), Some("other"));
    assert_eq!(world.apply("other", "").settle().tag("Team"), Some("new"));
    assert_eq!(world.apply("cost", "").settle().tag("Team"), Some("old"));
}

#[test]
fn delete_releases_a_group_that_is_no_longer_selected() {
    let mut world = overwritten(NEW_UNTIL_DELETED);
    world
        .apply(
            "cost",
            &format!("selector: {{names: [other]}}, {NEW_UNTIL_DELETED}"),
        )
        .settle();
    assert_eq!((world.tag("Team"), &world.state), (Some("old"), &None));
}

#[test]
fn delete_writes_nothing_until_its_finalizer_is_on_and_keeps_it_until_all_is_released() {
    let mut world = World::new();
    let read = world.apply("cost", NEW_UNTIL_DELETED).asg.tags.clone();
    world.pass(&read, Mishap::None, &mut ());
    assert_eq!(
        (world.tag("Team"), world.reason("cost")),
        (None, Reason::Progressing)
    );

    let read = world.settle().delete("cost").asg.tags.clone();
    world.pass(&read, Mishap::Fails(0), &mut ());
    assert!(world.policies.0["cost"].has_finalizer);
    assert_eq!(
        (world.settle().policies.0.len(), world.tag("Team")),
        (0, None)
    );
}

#[test]
fn a_policy_that_vanishes_or_is_deleted_in_audit_or_while_invalid_removes_nothing() {
    let endings: [fn(&mut World); 3] = [
        |world| _ = world.policies.0.remove("cost"),
        |world| {
            _ = world
                .apply("cost", &format!("mode: Audit, {NEW_UNTIL_DELETED}"))
                .delete("cost");
        },
        |world| _ = world.invalidate("cost").delete("cost"),
    ];
    for end in endings {
        let mut world = overwritten(NEW_UNTIL_DELETED);
        end(&mut world);
        assert_eq!(
            (world.settle().policies.0.len(), world.tag("Team")),
            (0, Some("new"))
        );
    }
}

#[test]
fn the_keys_of_a_paused_or_invalid_policy_are_neither_repaired_nor_released_nor_taken() {
    let pauses: [fn(&mut World) -> &mut World; 2] = [
        |it| it.apply("cost", "mode: Audit"),
        |it| it.invalidate("cost"),
    ];
    for pause in pauses {
        let mut world = overwritten("tags: {Team: new, Env: prod}");
        pause(&mut world)
            .untagged("Env")
            .apply("rival", "precedence: 9, tags: {Team: rival}")
            .settle();
        assert_eq!([world.tag("Team"), world.tag("Env")], [Some("new"), None]);
        world.assert_finding("rival", Reason::Frozen, &["\"Team\"", "policy cost"]);
    }
}

#[test]
fn nobody_is_advised_to_delete_a_policy_that_only_waits_for_a_launch_template() {
    let mut world = World::new();
    world
        .apply(
            "cost",
            "selector: {instanceTypes: ['*']}, groupOnlyTags: {Team: ml}",
        )
        .settle();
    world.group.instance_types.clear();
    world
        .with_unreadable_template(Reason::Throttled)
        .apply("rival", "precedence: 9, groupOnlyTags: {Team: rival}")
        .settle();
    let advice = "launch template. If this lasts, see that policy's status.";
    world.assert_finding("rival", Reason::Frozen, &["policy cost", advice]);
}

#[test]
fn audit_takes_no_key_from_a_policy_that_enforces() {
    let mut world = overwritten(NEW);
    world
        .apply("trial", "mode: Audit, precedence: 9, tags: {Team: trial}")
        .untagged("Team")
        .settle();
    assert_eq!(
        (world.tag("Team"), world.findings("cost")),
        (Some("new"), vec![])
    );
    assert_eq!(
        world.summary("trial").drift[0].want.as_deref(),
        Some("trial")
    );
}

#[test]
fn a_read_that_may_predate_our_write_starts_no_other_and_counts_as_in_sync() {
    for new_leader in [false, true] {
        let mut world = World::new();
        let stale = world.asg.tags.clone();
        world.apply("cost", NEW).poll_after(POLL, &mut ());
        if new_leader {
            world.restart();
        }
        world.wait(TIMING.settle - Duration::from_millis(1), &mut ());
        world.pass(&stale, Mishap::None, &mut ());
        assert_eq!(world.calls.len(), 1);
        assert_eq!(
            world.reason("cost"),
            if new_leader {
                Reason::Progressing
            } else {
                Reason::InSync
            }
        );
    }
}

#[test]
fn a_write_whose_reply_was_lost_is_still_ours() {
    let mut world = World::new();
    let read = world.apply("cost", NEW).asg.tags.clone();
    world.pass(&read, Mishap::ReplyLost(0), &mut ());
    assert_eq!(world.tag("Team"), Some("new"));
    assert_eq!(world.apply("cost", "").settle().tag("Team"), None);
}

#[test]
fn with_the_ledger_lost_tags_are_taken_as_found_and_never_removed() {
    let mut world = overwritten("tags: {Team: new, Env: prod}");
    world.state = None;
    world.apply("cost", NEW).settle().apply("cost", "").settle();
    assert_eq!(
        [world.tag("Team"), world.tag("Env")],
        [Some("new"), Some("prod")]
    );
}

#[test]
fn an_old_ledger_that_is_restored_removes_nothing_newer() {
    let mut world = World::new();
    let backup = world.apply("cost", NEW).settle().state.clone();
    world.apply("cost", "tags: {Team: newer}").settle().state = backup;
    assert_eq!(world.apply("cost", "").settle().tag("Team"), Some("newer"));
}

#[test]
fn after_five_repairs_in_an_hour_a_key_is_contested_and_repaired_once_a_resync() {
    let mut world = overwritten(NEW);
    world.calls.clear();
    for _ in 0..14 {
        world.untagged("Team").poll_after(POLL, &mut ());
    }
    assert_eq!(
        (world.calls.len(), world.tag("Team"), world.reason("cost")),
        (5, None, Reason::Contested)
    );
    world.assert_finding("cost", Reason::Contested, &["\"Team\"", "CloudTrail"]);
    assert_eq!(world.poll_after(POLL, &mut ()).tag("Team"), Some("new"));
    assert_eq!(
        world
            .poll_after(Duration::from_secs(3600), &mut ())
            .findings("cost"),
        [""; 0]
    );
}

#[test]
fn a_failing_asg_is_tried_less_and_less_but_at_least_once_a_resync() {
    let mut world = World::new();
    let read = world.apply("cost", NEW).asg.tags.clone();
    let mut attempts = Vec::new();
    for second in 0..1000 {
        world.wait(Duration::from_secs(1), &mut ());
        world.pass(&read, Mishap::Fails(0), &mut ());
        attempts.resize(world.attempts.len(), second);
    }
    assert_eq!(attempts, [0, 5, 15, 35, 75, 155, 315, 615, 915]);
}

#[test]
fn discovery_is_removed_and_comes_back_with_its_values_and_flags() {
    let mut world = World::new();
    world.asg.tags.insert(
        "k8s.io/cluster-autoscaler/prod".to_owned(),
        tag("odd", false),
    );
    let before = world.asg.tags.clone();
    world
        .apply(
            "drain",
            "deletionPolicy: Delete, autoscaler: {discovery: Disabled}",
        )
        .settle();
    assert!(!world.asg.tags.keys().any(|key| key.starts_with("k8s.io/")));
    assert_eq!(world.delete("drain").settle().asg.tags, before);
}

#[test]
fn discovery_adds_the_missing_key_and_leaves_the_other_as_it_is() {
    let (mut world, enabled, cluster) = (
        World::new(),
        "k8s.io/cluster-autoscaler/enabled",
        "k8s.io/cluster-autoscaler/prod",
    );
    world
        .untagged(enabled)
        .tagged(cluster, "true")
        .apply("p", "autoscaler: {discovery: Enabled}")
        .settle();
    assert_eq!(
        [&world.asg.tags[enabled], &world.asg.tags[cluster]],
        [&tag("true", false), &tag("true", true)]
    );
}

#[test]
fn a_discovery_key_that_we_removed_gets_its_slot_back_before_one_that_was_never_there() {
    let (mut world, enabled) = (World::new(), "k8s.io/cluster-autoscaler/enabled");
    let before = world
        .untagged(enabled)
        .with_foreign_tags(46)
        .asg
        .tags
        .clone();
    world
        .apply(
            "p",
            "deletionPolicy: Delete, autoscaler: {discovery: Disabled}",
        )
        .settle();
    assert_eq!(
        world
            .apply("p", "autoscaler: {discovery: Enabled}")
            .settle()
            .asg
            .tags,
        before
    );
}
