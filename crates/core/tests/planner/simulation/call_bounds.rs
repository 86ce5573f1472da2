//! How many calls the controller makes while something is lastingly wrong.

use std::time::Duration;

use proptest::{collection::vec, prelude::*, sample::select};

use super::{
    history::{Event, event},
    run::Run,
    simulate_fewer,
    specs::{Kinds, PLAIN_KEYS},
};
use crate::world::{Ailment, POLL, TIMING, World};

/// By then every back-off has grown to the resync interval.
const WARM_UP: Duration = Duration::from_mins(12);
const BACKOFFS_WATCHED: usize = 3;
/// The ASG, its instances and its volumes.
const TARGETS: usize = 3;
const RETRIES_PER_BACKOFF: usize = 2;

#[derive(Clone, Debug)]
enum Refusal {
    /// Every site denies this key.
    Key(&'static str),
    /// Every site ails in this way.
    Everywhere(Ailment),
    OnOneSite(Ailment),
}

fn refusal() -> impl Strategy<Value = Refusal> {
    let ailment = || {
        select(&[
            Ailment::EveryWriteIsDenied,
            Ailment::EveryWriteIsDenied,
            Ailment::EveryWriteHangs,
            Ailment::StateIsUnwritable,
        ])
    };
    prop_oneof![
        select(&PLAIN_KEYS).prop_map(Refusal::Key),
        ailment().prop_map(Refusal::Everywhere),
        ailment().prop_map(Refusal::OnOneSite),
    ]
}

fn begin_refusing(world: &mut World, refusal: &Refusal) {
    match refusal {
        Refusal::Key(key) => {
            for site in &mut world.sites {
                site.denied_keys.insert((*key).to_owned());
            }
        }
        Refusal::Everywhere(ailment) => {
            for site in &mut world.sites {
                site.ailment = *ailment;
            }
        }
        Refusal::OnOneSite(ailment) => world.ailment = *ailment,
    }
}

struct Calls {
    reads: usize,
    aws_writes: usize,
    state_writes: usize,
}

fn calls_during(run: &mut Run, time: Duration) -> Calls {
    run.world.reads = 0;
    for site in &mut run.world.sites {
        site.attempts.clear();
        site.state_writes = 0;
    }
    run.run_for(time);
    let sites = &run.world.sites;
    Calls {
        reads: run.world.reads,
        aws_writes: sites.iter().map(|site| site.attempts.len()).sum(),
        state_writes: sites.iter().map(|site| site.state_writes).sum(),
    }
}

fn count_ailing(world: &World, ailment: Ailment) -> usize {
    world
        .sites
        .iter()
        .filter(|site| site.ailment == ailment)
        .count()
}

fn play_slowly(run: &mut Run, events: &[Event]) {
    for event in events {
        run.happen(event);
        run.run_for(TIMING.settle * 2);
    }
}

#[test]
fn calls_stay_bounded_under_any_lasting_refusal() {
    let events = || vec(event(Kinds::Any), 0..8);
    let histories = (1..6usize, events(), vec(refusal(), 1..3), events());
    simulate_fewer(8, histories, |(groups, before, refusals, after)| {
        let mut run = Run::in_world(World::with_groups(groups));
        play_slowly(&mut run, &before);
        for refusal in &refusals {
            begin_refusing(&mut run.world, refusal);
        }
        play_slowly(&mut run, &after);
        run.run_for(WARM_UP);

        let watched = TIMING.resync * BACKOFFS_WATCHED as u32;
        let calls = calls_during(&mut run, watched);
        let backoffs = BACKOFFS_WATCHED + 1;
        let polls = (watched.as_secs() / POLL.as_secs()) as usize + 1;

        // Refusals cost the same however many groups there are. A write that fails may be that
        // group's own fault, so each such group tries once per back-off.
        let hanging = count_ailing(&run.world, Ailment::EveryWriteHangs);
        let most_rounds = backoffs * (RETRIES_PER_BACKOFF + hanging) * TARGETS;
        assert!(
            calls.aws_writes <= most_rounds,
            "{} writes to AWS",
            calls.aws_writes
        );

        // A round takes a record and a report. A report that cannot be stored is tried at each
        // poll.
        let unwritable = count_ailing(&run.world, Ailment::StateIsUnwritable);
        let most_state_writes = 2 * most_rounds + unwritable * (polls + backoffs);
        assert!(
            calls.state_writes <= most_state_writes,
            "{} state writes",
            calls.state_writes
        );

        // One more read follows each write that may have arrived, and each resync.
        let most_reads = polls + backoffs * (1 + hanging);
        assert!(calls.reads <= most_reads, "{} reads", calls.reads);
    });
}
