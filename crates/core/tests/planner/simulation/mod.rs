//! Seeded histories of policy edits, other writers, stale reads, crashes, and calls that fail, hang
//! or are denied, played against the real control loop. A failure is shrunk, and printed with its
//! seed. `SIMULATION_HISTORIES` sets the number of histories for each test, and `SIMULATION_SEED`
//! chooses which.

mod auditor;
mod call_bounds;
mod exceptions;
mod history;
mod holding;
mod node_template;
mod outcomes;
mod pending_pods;
mod required_values;
mod run;
mod specs;
mod withdrawal;

use std::fmt::Debug;

use nodegroup_tagger_core::inventory::Tags;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

fn simulate<T: Debug>(histories: impl Strategy<Value = T>, check: impl Fn(T)) {
    simulate_fewer(1, histories, check);
}

/// For a test whose histories each take as long as `cost` ordinary ones.
pub fn simulate_fewer<T: Debug>(cost: u32, histories: impl Strategy<Value = T>, check: impl Fn(T)) {
    let count = setting("SIMULATION_HISTORIES", 300);
    let seed = setting("SIMULATION_SEED", 1);
    let config = Config {
        cases: count.div_ceil(cost),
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
        panic!("with SIMULATION_SEED={seed} SIMULATION_HISTORIES={count}: {failure}");
    }
}

#[track_caller]
fn assert_same_except(one: &Tags, other: &Tags, is_excused: impl Fn(&String) -> bool) {
    for key in one.keys().chain(other.keys()) {
        if !is_excused(key) {
            assert_eq!(one.get(key), other.get(key), "{key}");
        }
    }
}

#[track_caller]
fn assert_same(one: &Tags, other: &Tags) {
    assert_same_except(one, other, |_| false);
}
