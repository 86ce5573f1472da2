//! What the control loop does as time passes: when it reads, how often it calls, and how long one
//! fault can delay the rest.

use std::time::Duration;

use nodegroup_tagger_core::report::Reason;

use crate::world::{Ailment, LATENCY, Mishap, POLL, TIMING, World, problem};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const NINE_TAGS: &str = "tags: {A: x, B: x, C: x, D: x, E: x, F: x, G: x, H: x, I: x}";

fn aws_writes(world: &World) -> usize {
    world.sites.iter().map(|site| site.attempts.len()).sum()
}

#[test]
fn at_rest_it_reads_once_a_poll_and_writes_nothing() {
    let mut world = World::with_groups(3);
    world.apply("p", NINE_TAGS).run_for(MINUTE, &mut ());
    let before = (aws_writes(&world), world.state_writes);
    world.reads = 0;
    world.run_for(20 * POLL, &mut ());
    assert_eq!((aws_writes(&world), world.state_writes), before);
    // The two resyncs in this time each start the wait for the next poll anew.
    assert!((20..=22).contains(&world.reads), "{} reads", world.reads);
}

#[test]
fn policies_that_are_applied_together_take_one_read_one_write_and_one_publication() {
    let mut world = World::new();
    world.run_for(SECOND, &mut ());
    (world.reads, world.publications) = (0, 0);
    for name in ["a", "b", "c"] {
        world.apply(name, &format!("tags: {{{name}: x}}"));
        world.run_for(Duration::from_millis(50), &mut ());
    }
    world.run_for(SECOND, &mut ());
    assert_eq!(
        (world.reads, world.calls.len(), world.publications),
        (1, 1, 1)
    );
    assert_eq!(world.reason("c"), Reason::InSync);
}

#[test]
fn nodes_are_watched_only_while_a_policy_has_a_node_template() {
    let mut world = World::new();
    assert!(
        !world
            .apply("p", NINE_TAGS)
            .run_for(SECOND, &mut ())
            .is_watching_nodes()
    );
    world.apply("zero", "autoscaler: {nodeTemplate: {}}");
    assert!(world.run_for(SECOND, &mut ()).is_watching_nodes());
    assert!(
        !world
            .delete("zero")
            .run_for(SECOND, &mut ())
            .is_watching_nodes()
    );
}

#[test]
fn a_group_whose_launch_template_is_read_later_still_takes_one_write() {
    let mut world = World::with_two_groups();
    let read = world
        .apply("p", "tags: {A: x}, groupOnlyTags: {B: x}")
        .asg
        .tags
        .clone();
    world.pass(&read, Mishap::TemplateIsReadLater, &mut ());
    for site in &world.sites {
        assert_eq!(site.attempts, [["A", "B"]]);
    }
}

#[test]
fn a_contested_removal_on_a_full_asg_is_a_tag_limit_and_causes_no_write() {
    let mut world = World::new();
    world.apply("p", "removeTags: [Old]");
    for _ in 0..7 {
        world.tagged("Old", "x").run_for(POLL, &mut ());
    }
    assert_eq!(world.findings("p"), ["Contested"]);

    world
        .with_foreign_tags(44)
        .apply("p", "removeTags: [Old], tags: {New: x}");
    world.run_for(SECOND, &mut ());
    let before = (aws_writes(&world), world.state_writes);
    world.run_for(2 * MINUTE, &mut ());
    assert_eq!((aws_writes(&world), world.state_writes), before);
    assert!(world.findings("p").contains(&"TagLimit".to_owned()));

    // The removal is due again after a resync interval, and that makes room.
    world.run_for(TIMING.resync, &mut ());
    assert_eq!([world.tag("Old"), world.tag("New")], [None, Some("x")]);
}

#[test]
fn a_role_that_may_write_no_tags_is_found_out_once_for_the_fleet() {
    let mut world = World::with_groups(10);
    for site in &mut world.sites {
        site.ailment = Ailment::EveryWriteIsDenied;
    }
    world.apply("p", NINE_TAGS).run_for(MINUTE, &mut ());
    let in_first_minute = aws_writes(&world);
    assert!(in_first_minute <= 60, "{in_first_minute} calls");
    assert_eq!(world.findings("p"), ["AccessDenied"; 10]);

    // The back-off ends 9 times in this half hour.
    let later = aws_writes(world.run_for(30 * MINUTE, &mut ())) - in_first_minute;
    assert!((1..=2 * 9).contains(&later), "{later} calls");

    for site in &mut world.sites {
        site.ailment = Ailment::None;
    }
    world.run_for(TIMING.resync + 2 * MINUTE, &mut ());
    assert_eq!(world.reason("p"), Reason::InSync);
}

#[test]
fn a_key_that_is_denied_everywhere_and_two_denied_asgs_block_nothing_else() {
    let mut world = World::with_groups(10);
    for site in &mut world.sites {
        site.denied_keys.insert("E".to_owned());
    }
    // These are the first to search for the keys that are refused, whichever order that is in.
    world.sites.sort_by_key(|site| site.asg.id());
    world.sites[0].ailment = Ailment::EveryWriteIsDenied;
    world.sites[1].ailment = Ailment::EveryWriteIsDenied;
    world.apply("p", NINE_TAGS).run_for(2 * MINUTE, &mut ());
    for site in &world.sites[2..] {
        assert_eq!(site.asg.tags.len(), 5 + 8, "{}", site.group.name);
    }
}

#[test]
fn a_write_that_arrives_after_a_takeover_is_still_released() {
    let mut world = World::new();
    world
        .apply("p", "deletionPolicy: Delete, tags: {Team: ml}")
        .add_finalizers();
    world.pass(
        &world.asg.tags.clone(),
        Mishap::ArrivesLateAndHangs(0),
        &mut (),
    );
    world.restart();
    world.delete("p").run_for(9 * SECOND, &mut ());
    assert_eq!((world.tag("Team"), world.policies.0.len()), (Some("ml"), 1));

    world.run_for(POLL, &mut ());
    assert_eq!((world.tag("Team"), world.policies.0.len()), (None, 0));
}

#[test]
fn writes_that_hang_on_forty_asgs_delay_a_new_tag_on_another_by_under_two_seconds() {
    for delay in 0..40 {
        let mut world = World::with_groups(41);
        for site in &mut world.sites[1..] {
            site.ailment = Ailment::EveryWriteHangs;
        }
        world.apply("hanging", "selector: {names: ['group-*']}, tags: {A: x}");
        world.run_for(LATENCY * 7 * delay, &mut ());
        world.apply("p", "selector: {names: [web]}, tags: {B: x}");
        assert_eq!(
            world.run_for(2 * SECOND, &mut ()).tag("B"),
            Some("x"),
            "{delay}"
        );
    }
}

#[test]
fn while_the_fleet_cannot_be_read_a_deleted_policy_stays_only_if_it_owns_something() {
    let mut world = World::new();
    world.apply("owner", "deletionPolicy: Delete, tags: {A: x}");
    world.run_for(MINUTE, &mut ());
    world.read_problem = Some(problem(Reason::WrongCluster));
    world.restart();
    world
        .apply("new", "deletionPolicy: Delete, tags: {B: x}")
        .run_for(MINUTE, &mut ());
    assert_eq!(world.reason("new"), Reason::WrongCluster);

    world.delete("owner").delete("new").run_for(SECOND, &mut ());
    assert_eq!(world.policies.0.keys().collect::<Vec<_>>(), ["owner"]);
}
