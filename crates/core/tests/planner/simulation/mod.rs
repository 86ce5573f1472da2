//! Seeded histories of policy edits, other writers, stale reads, crashes, and calls that fail, hang or are denied,
//! played against the real rules for writing. A failure is shrunk, and
//! printed with its seed. `SIMULATION_HISTORIES` and `SIMULATION_SEED` choose how many of each test, and which.

mod history;
mod node_template;
mod run;

use std::fmt::Debug;

use nodegroup_tagger_core::inventory::Tags;
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};

use self::{
    history::{Change, Kinds, POLICIES, change, change_in_aws, pass, spec, steps},
    run::Run,
};
use crate::world::{POLL, TIMING};

fn simulate<T: Debug>(histories: impl Strategy<Value = T>, check: impl Fn(T)) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("a number"));
    let (cases, seed) = (
        setting("SIMULATION_HISTORIES", 300),
        setting("SIMULATION_SEED", 1),
    );
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed.into()),
        max_shrink_iters: 20_000,
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&histories, |history| {
        check(history);
        Ok(())
    });
    if let Err(failure) = result {
        panic!("with SIMULATION_SEED={seed} SIMULATION_HISTORIES={cases}: {failure}");
    }
}

fn assert_same(one: &Tags, other: &Tags, is_excused: impl Fn(&String) -> bool) {
    for key in one
        .keys()
        .chain(other.keys())
        .filter(|key| !is_excused(key))
    {
        assert_eq!(one.get(key), other.get(key), "{key}");
    }
}

/// The checks are those of [`run::Auditor`] and [`Run::settle`], which every other test here makes too.
#[test]
fn any_history_removes_only_what_was_recorded_keeps_to_fifty_tags_and_settles() {
    simulate(steps(Kinds::Any), |steps| {
        let mut run = Run::new();
        run.play(&steps);
        run.settle();
    });
}

#[test]
fn crashes_and_failed_writes_do_not_change_where_it_ends() {
    simulate(
        vec((change(Kinds::Any), vec(pass(), 0..4)), 1..16),
        |history| {
            let (mut calm, mut troubled) = (Run::new(), Run::new());
            for (change, passes) in &history {
                for run in [&mut calm, &mut troubled] {
                    run.change(change);
                    // Reads may miss our writes. One that missed this change would be a different history.
                    run.world.elapsed += TIMING.settle;
                }
                for pass in passes {
                    troubled.pass(pass);
                }
                for run in [&mut calm, &mut troubled] {
                    run.settle();
                }
                assert_same(&troubled.world.asg.tags, &calm.world.asg.tags, |_| false);
                // The two runs take different times.
                let [troubled, calm] = [&troubled, &calm].map(|run| {
                    let mut state = run.world.state.clone();
                    let times = state
                        .iter_mut()
                        .flat_map(|state| state.left_group.values_mut());
                    for time in times {
                        time.0 = jiff::Timestamp::UNIX_EPOCH;
                    }
                    state
                });
                assert_eq!(troubled, calm);
            }
        },
    );
}

#[test]
fn the_order_of_applying_policies_does_not_change_the_tags() {
    let policies = POLICIES.map(|name| spec(Just(name), Kinds::Overwriting));
    simulate(
        (
            vec(change_in_aws(), 0..10),
            policies,
            Just([0, 1, 2]).prop_shuffle(),
        ),
        |(setup, policies, order)| {
            let (mut at_once, mut one_by_one) = (Run::new(), Run::new());
            for run in [&mut at_once, &mut one_by_one] {
                for change in &setup {
                    run.change(change);
                }
            }
            for (policy, next) in policies.iter().zip(order) {
                at_once.change(&Change::Apply(policy.clone()));
                one_by_one.change(&Change::Apply(policies[next].clone()));
                one_by_one.settle();
            }
            at_once.settle();
            let wanted = |run: &Run| {
                run.world
                    .state
                    .as_ref()
                    .map(|_| run.world.shown().tags.clone())
                    .unwrap_or_default()
            };
            assert_eq!(wanted(&one_by_one), wanted(&at_once));
            // While a launch template cannot be read, what is there stays, whoever wrote it.
            if at_once.world.group.launch_template_problem().is_none() {
                assert_same(&one_by_one.world.asg.tags, &at_once.world.asg.tags, |_| {
                    false
                });
            }
        },
    );
}

#[test]
fn deleting_every_policy_leaves_the_asg_as_if_the_controller_had_never_run() {
    simulate(
        (steps(Kinds::Reversible), vec(pass(), 0..4)),
        |(steps, passes)| {
            let mut run = Run::new();
            run.play(&steps);
            for name in &POLICIES {
                run.change(&Change::Delete(name));
            }
            for pass in &passes {
                run.pass(pass);
            }
            run.settle();

            let Run { world, auditor, .. } = &run;
            let (live, expected) = (&world.asg.tags, &auditor.without_us);
            let is_excused = |key: &String| {
                let lacks_a_slot = live.len() == 50 && !live.contains_key(key);
                auditor.unseen.contains(key) || auditor.left_the_group.contains(key) || lacks_a_slot
            };
            assert_same(live, expected, is_excused);
            assert_eq!(world.priority(), None);
            assert!(
                live.len() == 50 || (world.policies.0.is_empty() && world.state.is_none()),
                "a finalizer or a state stays"
            );
        },
    );
}

#[test]
fn an_ailing_group_or_a_denied_key_changes_nothing_about_the_rest_at_any_poll() {
    use crate::world::Ailment::*;
    let ailment = select(&[
        Unreadable,
        Unlisted,
        EveryWriteIsDenied,
        EveryWriteHangs,
        StateIsUnwritable,
        StateWritesHang,
    ]);
    // A finalizer rightly waits for the ailing group, and the denied key rightly keeps a slot.
    let independent = change(Kinds::Reversible)
        .prop_filter("", |it| !matches!(it, Change::Delete(_) | Change::Crowd(_)));
    simulate(
        vec((independent, option::weighted(0.3, ailment)), 1..24),
        |history| {
            let (mut well, mut ailing) = (Run::new(), Run::new());
            ailing.world.denied_keys.insert("Denied".to_owned());
            for run in [&mut well, &mut ailing] {
                run.world.apply("z", "groupOnlyTags: {Denied: x}");
            }
            for (change, ailment) in &history {
                ailment.inspect(|ailment| ailing.world.sites[1].ailment = *ailment);
                for run in [&mut well, &mut ailing] {
                    run.change(change);
                    run.world.poll_after(POLL, &mut run.auditor);
                }
                assert_same(&ailing.world.asg.tags, &well.world.asg.tags, |key| {
                    key == "Denied"
                });
                assert_eq!(ailing.world.priority(), well.world.priority());
            }
        },
    );
}
