//! Tags on instances, volumes and network interfaces.

use std::{collections::BTreeMap, sync::Arc};

use nodegroup_tagger_core::{
    api::ResourceKind::{self, Instances, Volumes},
    inventory::{LaunchTemplate, Resource, Texts},
    report::Reason,
};

use crate::world::{World, map, problem};

type Tags = BTreeMap<String, String>;

fn with(resources: impl IntoIterator<Item = (ResourceKind, Tags)>) -> World {
    let mut world = World::new();
    world.asg.resources.by_kind = [Instances, Volumes]
        .map(|kind| (kind, Ok(Arc::default())))
        .into();
    for (n, (kind, tags)) in resources.into_iter().enumerate() {
        let of_kind = world
            .asg
            .resources
            .by_kind
            .get_mut(&kind)
            .unwrap()
            .as_mut()
            .unwrap();
        Arc::make_mut(of_kind).push(Resource {
            id: format!("id-{n}"),
            tags: Texts::default().pairs(&tags),
        });
    }
    world
}

fn tags(world: &mut World) -> Vec<Tags> {
    let resources = world
        .settle()
        .asg
        .resources
        .by_kind
        .values()
        .flatten()
        .flat_map(|all| all.iter());
    resources
        .map(|it| {
            it.tags
                .iter()
                .map(|(key, value)| (key.to_owned(), value.to_owned()))
                .collect()
        })
        .collect()
}

#[test]
fn the_listed_kinds_get_what_a_new_instance_would_and_lose_nothing() {
    let mut world = with([
        (Instances, map([("Team", "old"), ("Theirs", "x")])),
        (Volumes, map([])),
    ]);
    world.group.tags = map([("Env", "prod"), ("Release", "of the group")]);
    world.with_template(LaunchTemplate {
        instance_tags: map([("Release", "2"), ("Other", "x")]),
        ..Default::default()
    });
    let rest = "inherit: {nodeGroupTags: true}, groupOnlyTags: {Backup: none}, autoscaler: {nodeTemplate: {}}";
    world.apply(
        "p",
        &format!("alsoTag: [Instances], tags: {{Team: ml}}, {rest}"),
    );
    let expected: [Tags; 2] = [
        map([
            ("Team", "ml"),
            ("Theirs", "x"),
            ("Env", "prod"),
            ("Release", "2"),
        ]),
        map([]),
    ];
    assert_eq!(tags(&mut world), expected);
    assert_eq!(tags(world.apply("p", "alsoTag: [Instances]")), expected);
}

#[test]
fn only_the_keys_that_the_policy_wins_are_carried() {
    let mut world = with([(Instances, map([]))]);
    world
        .apply("a", "alsoTag: [Instances], tags: {Team: a, Env: prod}")
        .apply("b", "precedence: 1, tags: {Team: b}");
    assert_eq!(tags(&mut world), [map::<1, Tags>([("Env", "prod")])]);
}

#[test]
fn keep_only_adds_and_with_the_value_that_the_asg_kept() {
    let mut world = with([(Instances, map([("Team", "own")])), (Instances, map([]))]);
    world.tagged("Team", "kept").apply(
        "p",
        "existingTags: Keep, alsoTag: [Instances], tags: {Team: ml}",
    );
    assert_eq!(
        tags(&mut world),
        [map::<1, Tags>([("Team", "own")]), map([("Team", "kept")])]
    );
}

#[test]
fn audit_counts_all_the_drift_and_lists_the_first_of_it() {
    let mut world = with(vec![(Volumes, map([])); 300]);
    assert!(
        tags(world.apply("p", "mode: Audit, alsoTag: [Volumes], tags: {Team: ml}"))
            .iter()
            .all(Tags::is_empty)
    );
    let summary = world.summary("p");
    assert_eq!(
        (
            summary.drift_count,
            summary.drift.len(),
            world.shown().drift.len()
        ),
        (301, 50, 51)
    );
    assert_eq!(summary.drift[0].resource.as_deref(), Some("id-0"));
}

#[test]
fn a_full_instance_is_named_and_holds_up_no_other() {
    let full = (0..50).map(|n| (format!("k{n}"), "x".to_owned())).collect();
    let mut world = with([(Instances, full), (Instances, map([]))]);
    let tags = tags(world.apply("p", "alsoTag: [Instances], tags: {Team: ml, k0: corrected}"));
    assert_eq!(
        (tags[0].len(), &*tags[0]["k0"], tags[1].len()),
        (50, "corrected", 2)
    );
    world.assert_finding("p", Reason::TagLimit, &["\"id-0\""]);
}

#[test]
fn instances_that_cannot_be_read_do_not_hold_up_the_asg() {
    let mut world = World::new();
    world
        .asg
        .resources
        .by_kind
        .insert(Instances, Err(problem(Reason::AccessDenied)));
    world
        .apply("p", "alsoTag: [Instances], tags: {Team: ml}")
        .apply("other", "tags: {Env: prod}")
        .settle();
    assert_eq!(
        (world.tag("Team"), world.reason("p"), world.reason("other")),
        (Some("ml"), Reason::AccessDenied, Reason::InSync)
    );
}
