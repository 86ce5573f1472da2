//! The priority expander's ConfigMap.

use std::collections::BTreeMap;

use nodegroup_tagger_core::{inventory::PriorityLines, report::Reason};
use regex::Regex;

use crate::world::{World, problem};

const FIFTY: &str = "deletionPolicy: Delete, autoscaler: {expanderPriority: 50}";

fn rank(world: &mut World) -> Option<i32> {
    world.settle().priority()
}

#[test]
fn each_pattern_matches_exactly_one_asg() {
    let names = [
        "spot",
        "spot-big",
        "a.b",
        "axb",
        "x[1]+(y)|z{2}^$*?",
        "q'\"\\ #: é",
    ];
    for name in names {
        let mut ranks = PriorityLines::default();
        ranks.set(name, Some(50));
        let levels: BTreeMap<i32, Vec<String>> =
            serde_saphyr::from_str(&ranks.to_string()).unwrap();
        let pattern = Regex::new(&levels[&50][0]).unwrap();
        assert_eq!(
            names
                .into_iter()
                .filter(|other| pattern.is_match(other))
                .collect::<Vec<_>>(),
            [name]
        );
        assert_eq!(PriorityLines::parse(&ranks.to_string()).of(name), Some(50));
    }
}

#[test]
fn every_group_stays_usable_at_zero() {
    let mut ranks = PriorityLines::default();
    for (asg, rank) in [("a", 9), ("b", 50), ("c", 9)] {
        ranks.set(asg, Some(rank));
    }
    assert_eq!(
        ranks.to_string(),
        "50:\n  - \"^b$\"\n9:\n  - \"^a$\"\n  - \"^c$\"\n0:\n  - \".*\"\n"
    );
    for asg in ["a", "b", "c"] {
        ranks.set(asg, None);
    }
    assert_eq!(ranks.to_string(), "0:\n  - \".*\"\n");
}

#[test]
fn it_follows_precedence_as_a_tag_does() {
    let mut world = World::new();
    world
        .apply("a", FIFTY)
        .apply("b", "autoscaler: {expanderPriority: 9}");
    assert_eq!(rank(&mut world), Some(50));
    world.assert_finding("b", Reason::Conflict, &["expanderPriority", "policy a"]);
    assert_eq!(
        rank(world.apply("b", "precedence: 1, autoscaler: {expanderPriority: 9}")),
        Some(9)
    );
    world.assert_finding("a", Reason::Overridden, &["policy b"]);
}

#[test]
fn audit_reports_it_and_freezes_it() {
    let mut world = World::new();
    assert_eq!(
        rank(world.apply("a", &format!("mode: Audit, {FIFTY}"))),
        None
    );
    let drift = &world.summary("a").drift[0];
    assert_eq!(
        (drift.resource.as_deref(), drift.want.as_deref()),
        (Some("cluster-autoscaler-priority-expander"), Some("50"))
    );
    world
        .apply("a", FIFTY)
        .settle()
        .apply("a", "mode: Audit")
        .apply("b", "autoscaler: {expanderPriority: 9}");
    assert_eq!(rank(&mut world), Some(50));
    world.assert_finding("b", Reason::Frozen, &["policy a"]);
}

#[test]
fn delete_releases_it_and_retain_leaves_it() {
    for (spec, left) in [
        (FIFTY, None),
        ("autoscaler: {expanderPriority: 50}", Some(50)),
    ] {
        let mut world = World::new();
        assert_eq!(rank(world.apply("a", spec).settle().delete("a")), left);
        assert!(world.policies.0.is_empty());
    }
}

#[test]
fn a_failed_read_keeps_the_owner_and_its_finalizer() {
    let mut world = World::new();
    world.apply("a", FIFTY).settle().config_map_problem = Some(problem(Reason::KubernetesError));
    assert_eq!(
        world.delete("a").settle().reason("a"),
        Reason::KubernetesError
    );
    assert!(world.stored().priority_owner.is_some());
}
