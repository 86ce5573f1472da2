//! `--max-changed-groups`, judged by what becomes of the fleet's tags and not by the controller's
//! own count. At every write, the auditor also checks that its policy is not held.

use std::collections::{BTreeMap, BTreeSet};

use nodegroup_tagger_core::report::Reason;
use proptest::{bool::weighted as chance, collection::vec, prelude::*, sample::select};

use super::{
    history::{Event, Pass, event, pass, steps},
    run::Run,
    simulate, simulate_fewer,
    specs::{Kinds, PLAIN_KEYS, POLICIES, Spec, spec},
};
use crate::world::{Site, World, tag};

const GROUPS: usize = 3;

#[derive(Clone, Debug)]
struct Commit {
    spec: Spec,
    /// These passes crash, fail and hang.
    passes: Vec<Pass>,
    is_approved_if_held: bool,
}

prop_compose! {
    fn commit(kinds: Kinds)(
        spec in spec(select(&POLICIES), kinds),
        passes in vec(pass(), 0..4),
        is_approved_if_held in chance(0.7),
    ) -> Commit {
        Commit { spec, passes, is_approved_if_held }
    }
}

/// Each tag of the site's ASG and resources, by the resource's id and the key.
fn all_tags(site: &Site) -> BTreeMap<(String, String), String> {
    let mut tags = BTreeMap::new();
    for (key, tag) in site.asg.tags.iter() {
        tags.insert((String::new(), key.clone()), format!("{tag:?}"));
    }
    for resource in site
        .asg
        .resources
        .by_kind
        .values()
        .flatten()
        .flat_map(|it| it.iter())
    {
        for (key, value) in resource.tags.iter() {
            tags.insert((resource.id.clone(), key.to_owned()), value.to_owned());
        }
    }
    tags
}

fn groups_with_a_tag_changed_or_removed(before: &World, after: &World) -> usize {
    let has_lost_a_tag = |(before, after): &(&Site, &Site)| {
        let after = all_tags(after);
        all_tags(before)
            .iter()
            .any(|(key, value)| after.get(key) != Some(value))
    };
    before
        .sites
        .iter()
        .zip(&after.sites)
        .filter(has_lost_a_tag)
        .count()
}

fn held(world: &World) -> BTreeSet<&String> {
    let waiting = world
        .policies
        .0
        .iter()
        .filter(|(_, it)| it.awaits_approval());
    waiting.map(|(name, _)| name).collect()
}

/// A held spec that requires a key keeps other policies from releasing the key's aliases, and from
/// writing a value that it does not allow. Such a write needs no further approval, and goes ahead
/// once the held spec is replaced.
fn others_waited_for_held_spec(world: &World, name: &String) -> bool {
    if !held(world).contains(name) {
        return false;
    }
    let mut others = world.policies.0.keys().filter(|other| *other != name);
    let refusal = Reason::ValueNotAllowed.to_string();
    others.any(|other| world.reason(other) == Reason::Progressing)
        || world.findings(name).iter().any(|it| it.contains(&refusal))
}

fn check_commit(run: &mut Run, commit: &Commit, limit: usize) {
    let before = run.world.clone();
    let name = &commit.spec.0.name;
    let code = &commit.spec.0.approval_code;
    let stored_before = before.policies.0.get(name);
    let was_let_through = stored_before.is_some_and(|it| {
        it.let_through.contains(code) || it.revision.approved_code.as_ref() == Some(code)
    });
    if stored_before.is_some_and(|it| it.deleting) {
        return;
    }

    run.happen(&Event::Apply(commit.spec.clone()));
    for pass in &commit.passes {
        run.pass(pass);
    }
    run.settle();

    let after = &run.world;
    // Another policy that was held may now be within the limit, and make changes of its own.
    let mut were_held = held(&before).into_iter();
    let others_were_let_through = were_held.any(|it| it != name && !held(after).contains(it))
        || others_waited_for_held_spec(&before, name);
    if !held(after).contains(name) {
        // Pausing a policy is never held, whatever other policies then do.
        if !was_let_through && !others_were_let_through && commit.spec.0.enforces() {
            let changed = groups_with_a_tag_changed_or_removed(&before, after);
            assert!(
                changed <= limit,
                "{changed} groups changed without approval"
            );
        }
        return;
    }

    assert!(!was_let_through, "a spec is held a second time");
    assert_eq!(after.reason(name), Reason::NeedsApproval);
    if !others_were_let_through {
        for (site_before, site) in before.sites.iter().zip(&after.sites) {
            assert_eq!(
                all_tags(site),
                all_tags(site_before),
                "a held spec caused a write"
            );
        }
    }
    if commit.is_approved_if_held {
        run.world.approve(name, code);
        run.settle();
        assert!(!held(&run.world).contains(name));
    }
}

#[test]
fn a_held_spec_causes_no_write_and_none_changes_more_groups_than_the_limit_without_its_code() {
    let foreign_tag = (0..GROUPS, select(&PLAIN_KEYS), select(&["1", "3"]));
    let commits = |kinds| vec((vec(event(Kinds::Reversible), 0..2), commit(kinds)), 1..8);
    let commits = prop_oneof![commits(Kinds::Any), commits(Kinds::CostTags)];
    let histories = (0..GROUPS, vec(foreign_tag, 0..6), commits);
    simulate_fewer(3, histories, |(limit, foreign_tags, commits)| {
        let mut world = World::with_groups(GROUPS);
        for (site, key, value) in foreign_tags {
            world.sites[site]
                .asg
                .tags
                .insert(key.to_owned(), tag(value, true));
        }
        world.with_limit(limit);
        let mut run = Run::in_world(world);
        for (events, commit) in &commits {
            for event in events {
                run.happen(event);
            }
            run.settle();
            check_commit(&mut run, commit, limit);
        }
    });
}

#[test]
fn any_history_under_a_limit_keeps_the_other_promises_and_settles() {
    let steps = prop_oneof![steps(Kinds::Any), steps(Kinds::CostTags)];
    simulate((0..2usize, steps), |(limit, steps)| {
        let mut run = Run::new();
        run.world.with_limit(limit);
        run.play(&steps);
        run.settle();
    });
}
