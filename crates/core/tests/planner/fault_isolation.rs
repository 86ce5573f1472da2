//! One fault holds up nothing else.

use std::sync::Arc;

use nodegroup_tagger_core::{
    api::{DriftKind, GroupKind, GroupState, ResourceKind::Instances},
    inventory::{LaunchTemplate, Pairs, Resource, keys},
    policy::Need,
    report::Reason,
};

use crate::world::{Ailment, TIMING, World, map, problem};

const UNTIL_DELETED: &str = "deletionPolicy: Delete, tags: {Team: ml}";

fn tags_named(prefix: &str, count: usize) -> String {
    format!(
        "tags: {{{}}}",
        (0..count)
            .map(|n| format!("{prefix}{n:02}: x, "))
            .collect::<String>()
    )
}

#[test]
fn a_denied_key_is_pinned_on_its_policy_and_tried_again_alone_while_others_are_written_and_repaired()
 {
    let mut world = World::new();
    world.denied_keys.insert("Denied".to_owned());
    world
        .apply("a", "tags: {A: x, Denied: x, Z: x}")
        .apply("b", "tags: {B: x}")
        .poll();
    assert_eq!(
        ["A", "B", "Denied", "Z"].map(|key| world.tag(key).is_some()),
        [true, true, false, true]
    );
    assert_eq!(
        [world.reason("a"), world.reason("b")],
        [Reason::AccessDenied, Reason::InSync]
    );
    world.assert_finding("a", Reason::AccessDenied, &["tag \"Denied\""]);

    world.attempts.clear();
    for _ in 0..20 {
        world.poll();
    }
    assert_eq!(world.attempts, vec![["Denied"]; 6]);
    assert_eq!(world.untagged("B").poll().tag("B"), Some("x"));
    world.denied_keys.clear();
    assert_eq!(
        world.settle_every(TIMING.resync, &mut ()).reason("a"),
        Reason::InSync
    );
}

#[test]
fn an_asg_that_denies_forty_tags_costs_two_calls_a_tag_and_then_two_a_back_off() {
    let mut world = World::new();
    world.ailment = Ailment::EveryWriteIsDenied;
    assert_eq!(
        world.apply("p", &tags_named("K", 40)).poll().attempts.len(),
        78
    );
    assert_eq!(world.poll_after(TIMING.resync, &mut ()).attempts.len(), 80);
    world.ailment = Ailment::None;
    assert_eq!(
        world
            .poll_after(TIMING.resync, &mut ())
            .poll()
            .asg
            .tags
            .len(),
        45
    );
}

#[test]
fn a_deletion_that_is_denied_frees_no_slot_and_holds_up_no_other_change() {
    let mut world = World::new();
    world
        .with_foreign_tags(43)
        .apply("p", "tags: {Old: x, Team: a}")
        .settle();
    world.denied_keys.insert("Old".to_owned());
    world.apply("p", "tags: {Zone: x, Team: b}").settle();
    assert_eq!(
        ["Old", "Zone", "Team"].map(|key| world.tag(key)),
        [Some("x"), None, Some("b")]
    );
    assert_eq!(world.findings("p"), ["AccessDenied", "TagLimit"]);
}

#[test]
fn a_write_that_hangs_keeps_no_other_group_from_its_repair() {
    let mut world = World::with_two_groups();
    world.sites[1].ailment = Ailment::EveryWriteHangs;
    world.apply("p", "tags: {Team: ml}").poll().untagged("Team");
    assert_eq!(
        world.poll_after(TIMING.settle, &mut ()).tag("Team"),
        Some("ml")
    );
}

#[test]
fn unlisted_self_managed_groups_trouble_only_the_policies_that_select_them() {
    let mut world = World::new();
    world.self_managed_problem = Some(problem(Reason::AwsError));
    world
        .apply(
            "both",
            "selector: {kinds: [Managed, SelfManaged]}, tags: {A: x}",
        )
        .apply("managed", "tags: {B: x}")
        .settle();
    assert_eq!([world.tag("A"), world.tag("B")], [Some("x"); 2]);
    assert_eq!(
        [world.reason("both"), world.reason("managed")],
        [Reason::AwsError, Reason::InSync]
    );
}

#[test]
fn a_group_that_cannot_be_read_says_so_in_its_state_and_keeps_its_ledger() {
    let mut world = World::new();
    let ledger = world.apply("p", UNTIL_DELETED).settle().state.clone();
    world.ailment = Ailment::Unreadable;
    let status = world.settle().shown();
    assert_eq!(
        (
            status.state,
            &*status.tags_used,
            &*status.findings[0].item.reason
        ),
        (GroupState::Failed, "6/50", "AwsError")
    );
    assert_eq!(world.state, ledger);
}

#[test]
fn the_exclude_of_a_paused_or_invalid_policy_stops_new_copies_and_releases_nothing() {
    let pauses: [fn(&mut World) -> &mut World; 2] = [
        |it| it.apply("guard", "mode: Audit, inherit: {exclude: ['Secret*']}"),
        |it| {
            it.apply("guard", "inherit: {exclude: ['Secret*']}")
                .invalidate("guard")
        },
    ];
    for pause in pauses {
        let mut world = World::new();
        world.group.tags = map([("SecretOld", "x")]);
        world
            .apply("all", "inherit: {nodeGroupTags: true}")
            .settle();
        pause(&mut world).group.tags = map([("SecretOld", "x"), ("SecretNew", "x"), ("Team", "x")]);
        world.settle();
        assert_eq!(
            ["SecretOld", "SecretNew", "Team"].map(|key| world.tag(key).is_some()),
            [true, false, true]
        );
    }
}

#[test]
fn a_renamed_self_managed_group_keeps_its_ledger_and_its_states_name() {
    let mut world = World::new();
    world.group.kind = GroupKind::SelfManaged;
    world
        .tagged(keys::EKSCTL_NAME, "first")
        .tagged("Team", "old");
    let name = |world: &World| {
        world
            .states()
            .into_values()
            .next()
            .unwrap()
            .metadata
            .name
            .clone()
    };
    let before = name(
        world
            .apply(
                "p",
                &format!("selector: {{kinds: [SelfManaged]}}, {UNTIL_DELETED}"),
            )
            .settle(),
    );
    assert_eq!(
        (
            name(world.tagged(keys::EKSCTL_NAME, "second").settle()),
            &*world.stored().node_group
        ),
        (before, "second")
    );
    assert_eq!(world.delete("p").settle().tag("Team"), Some("old"));
}

#[test]
fn a_state_that_cannot_be_written_keeps_no_unrelated_finalizer() {
    for ailment in [Ailment::StateIsUnwritable, Ailment::StateWritesHang] {
        let mut world = World::with_two_groups();
        world.sites[1].ailment = ailment;
        world
            .apply("stuck", "tags: {A: x}")
            .apply("p", &format!("selector: {{names: [web]}}, {UNTIL_DELETED}"))
            .settle();
        world.delete("p").settle();
        assert_eq!(
            (
                world.policies.0.contains_key("p"),
                world.tag("Team"),
                world.reason("stuck") < Reason::Pending
            ),
            (false, None, true)
        );
    }
}

#[test]
fn the_finalizer_waits_for_a_group_that_eks_does_not_list_until_it_is_back_or_its_asg_is_gone() {
    for (end, left) in [(Ailment::None, None), (Ailment::Gone, Some("ml"))] {
        let mut world = World::new();
        world.apply("p", UNTIL_DELETED).settle().ailment = Ailment::Unlisted;
        world
            .delete("p")
            .settle()
            .assert_finding("p", Reason::Pending, &["does not list"]);
        world.ailment = end;
        assert_eq!(
            (
                world.settle().policies.0.len(),
                world.tag("Team"),
                &world.state
            ),
            (0, left, &None)
        );
    }
}

fn with_an_instance() -> World {
    let mut world = World::new();
    let instance = Resource {
        id: "i-1".to_owned(),
        tags: Pairs::default(),
    };
    world
        .asg
        .resources
        .by_kind
        .insert(Instances, Ok(Arc::new(vec![instance])));
    world
}

fn on_instance<'a>(world: &'a World, key: &str) -> Option<&'a str> {
    world.asg.resources.by_kind[&Instances].as_ref().unwrap()[0]
        .tags
        .get(key)
}

#[test]
fn an_instances_tag_that_keeps_changing_is_contested_and_repaired_once_a_resync() {
    let mut world = with_an_instance();
    world
        .apply("p", "alsoTag: [Instances], tags: {Team: ml, Env: prod}")
        .settle()
        .attempts
        .clear();
    for _ in 0..14 {
        world.tag_resources(&["i-1".to_owned()], &map([("Team", "theirs")]));
        world.poll();
    }
    assert_eq!(
        (
            world.attempts.len(),
            on_instance(&world, "Team"),
            world.reason("p")
        ),
        (5, Some("theirs"), Reason::Contested)
    );
    world.assert_finding(
        "p",
        Reason::Contested,
        &["\"Team\" on \"i-1\"", "CreateTags"],
    );
    assert_eq!(on_instance(world.poll(), "Team"), Some("ml"));
}

#[test]
fn a_key_that_ec2_denies_holds_up_no_other_on_an_instance() {
    let mut world = with_an_instance();
    world
        .tagged("Denied", "x")
        .denied_keys
        .insert("Denied".to_owned());
    world
        .apply("a", "alsoTag: [Instances], tags: {Denied: x}")
        .apply("b", "alsoTag: [Instances], tags: {Team: ml}")
        .settle();
    assert_eq!(
        (on_instance(&world, "Team"), world.reason("b")),
        (Some("ml"), Reason::InSync)
    );
    world.assert_finding("a", Reason::AccessDenied, &["tag \"Denied\""]);
}

#[test]
fn plain_tags_leave_a_launch_with_fifty() {
    let mut world = World::new();
    let instance_tags = (0..40)
        .map(|n| (format!("template-{n}"), "x".to_owned()))
        .collect();
    world
        .with_template(LaunchTemplate {
            instance_tags,
            ..LaunchTemplate::default()
        })
        .apply("p", &tags_named("K", 12));
    assert_eq!(
        world.policies.needs_of(&world.group).launch_template,
        Some(Need::Optional)
    );
    assert_eq!(
        world.policies.needs_of(&World::new().group).launch_template,
        None
    );
    assert_eq!(
        (world.settle().asg.tags.len(), world.reason("p")),
        (5 + 5, Reason::TagLimit)
    );
}

#[test]
fn while_the_launch_template_cannot_be_read_new_keys_wait_unless_iam_refuses_and_repairs_go_on() {
    let mut world = World::new();
    world
        .apply("p", "tags: {Old: x}")
        .settle()
        .with_unreadable_template(Reason::Throttled);
    world
        .untagged("Old")
        .apply("p", "tags: {Old: x, New: x}, groupOnlyTags: {Own: x}")
        .settle();
    assert_eq!(
        (
            ["Old", "New", "Own"].map(|key| world.tag(key).is_some()),
            world.reason("p")
        ),
        ([true, false, true], Reason::Throttled)
    );
    world
        .with_unreadable_template(Reason::AccessDenied)
        .settle();
    assert_eq!(
        (world.tag("New"), world.reason("p")),
        (Some("x"), Reason::InSync)
    );
    world.assert_finding("p", Reason::MissingPermission, &["stay within 50 tags"]);
}

#[test]
fn instance_metadata_tags_are_judged_by_the_template_that_launches() {
    for (of_user, of_asg) in [(true, false), (false, true)] {
        let template = |metadata_tags| LaunchTemplate {
            metadata_tags,
            ..LaunchTemplate::default()
        };
        let mut world = World::new();
        world.with_template(template(of_user)).asg.launch_template =
            Some(Ok(Arc::new(template(of_asg))));
        assert_eq!(
            world
                .apply("p", "tags: {Cost Center: x}")
                .settle()
                .tag("Cost Center")
                .is_none(),
            of_asg
        );
    }
}

#[test]
fn the_line_of_an_asg_that_is_gone_is_in_the_plan_and_goes_before_its_state() {
    let mut world = World::new();
    world
        .apply(
            "p",
            "deletionPolicy: Delete, autoscaler: {expanderPriority: 50}",
        )
        .settle()
        .ailment = Ailment::Gone;
    let planned = world.delete("p").plan(|plan| plan.stray_lines());
    assert_eq!(
        planned
            .iter()
            .map(|it| (it.pattern.as_str(), it.change.kind()))
            .collect::<Vec<_>>(),
        [("^eks-web-1$", DriftKind::Stale)]
    );
    world.settle();
    assert_eq!(
        (
            world.config_map.as_deref(),
            &world.state,
            world.policies.0.len()
        ),
        (Some("0:\n  - \".*\"\n"), &None, 0)
    );
}

#[test]
fn losing_many_keys_to_one_policy_is_one_finding() {
    let mut world = World::new();
    world
        .apply("a", &tags_named("K", 20))
        .apply("b", &tags_named("K", 20).replace(": x", ": z"))
        .settle();
    world.assert_finding("b", Reason::Conflict, &["tags \"K00\", ", "and 12 more"]);
}

#[test]
fn a_denied_deletion_that_would_make_room_is_tried_again_only_after_a_back_off() {
    make_room_by_a_denied_key("x");
    make_room_by_a_denied_key("changed");
}

fn make_room_by_a_denied_key(wanted: &str) {
    let mut world = World::new();
    world
        .apply(
            "p",
            "deletionPolicy: Delete, autoscaler: {discovery: Disabled}, tags: {B: x}",
        )
        .poll()
        .poll();
    world.denied_keys.insert("B".to_owned());
    for n in world.asg.tags.len()..50 {
        world
            .asg
            .tags
            .insert(format!("foreign-{n}"), crate::world::tag("x", false));
    }
    world.attempts.clear();
    world.apply(
        "p",
        &format!("deletionPolicy: Delete, tags: {{B: {wanted}}}"),
    );
    for _ in 0..20 {
        world.poll();
    }
    // At most three calls for each of the seven waits that end in ten minutes.
    assert!(
        (1..=21).contains(&world.attempts.len()),
        "{:?}",
        world.attempts
    );
    assert_eq!(world.tag("B"), Some("x"));

    world.denied_keys.clear();
    for _ in 0..40 {
        world.poll();
    }
    assert_eq!((world.tag("B"), world.asg.tags.len()), (None, 50));
}

#[test]
fn a_full_asg_whose_evictions_are_all_denied_keeps_to_its_back_off() {
    let mut world = World::new();
    let spec = "autoscaler: {nodeTemplate: {}}, tags: {A: x}";
    world.apply("p", spec).settle().untagged("A");
    let free_slots = 50 - world.asg.tags.len();
    world.with_foreign_tags(free_slots).ailment = Ailment::EveryWriteIsDenied;
    world.run_for(TIMING.resync * 3, &mut ()).attempts.clear();
    world.run_for(TIMING.resync * 3, &mut ());
    assert!(world.attempts.len() <= 8, "{:?}", world.attempts);
}
