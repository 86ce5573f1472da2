//! Where histories end.

use nodegroup_tagger_core::api::StateSpec;
use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{
    assert_same, assert_same_except,
    history::{Event, event, event_in_aws, pass, steps},
    run::Run,
    simulate,
    specs::{Kinds, POLICIES, spec},
};
use crate::world::{Ailment, POLL, TIMING};

/// The checks are those of the auditor and of [`Run::settle`], which the other tests make too.
#[test]
fn any_history_removes_only_what_was_recorded_repeats_no_round_at_once_and_settles() {
    simulate(steps(Kinds::Any), |steps| {
        let mut run = Run::new();
        run.play(&steps);
        run.settle();
    });
}

/// The auditor checks after every single write that no required value is lost.
#[test]
fn no_write_loses_a_required_value() {
    simulate(steps(Kinds::CostTags), |steps| {
        let mut run = Run::new();
        run.play(&steps);
        run.settle();
    });
}

/// Two runs take different times, so the times in their states are left out.
fn state_without_times(run: &Run) -> Option<StateSpec> {
    let mut state = run.world.state.clone()?;
    for time in state.left_group.values_mut() {
        time.0 = jiff::Timestamp::UNIX_EPOCH;
    }
    Some(state)
}

#[test]
fn crashes_and_failed_writes_do_not_change_where_it_ends() {
    let history = |kinds| vec((event(kinds), vec(pass(), 0..4)), 1..16);
    let histories = prop_oneof![history(Kinds::Any), history(Kinds::CostTags)];
    simulate(histories, |history| {
        let mut calm = Run::new();
        let mut troubled = Run::new();
        for (event, passes) in &history {
            for run in [&mut calm, &mut troubled] {
                run.happen(event);
                // Reads may miss our writes. One that missed this event would be another history.
                run.wait(TIMING.settle);
            }
            for pass in passes {
                troubled.pass(pass);
            }
            calm.settle();
            troubled.settle();
            assert_same(&troubled.world.asg.tags, &calm.world.asg.tags);
            assert_eq!(state_without_times(&troubled), state_without_times(&calm));
        }
    });
}

#[test]
fn the_order_of_applying_policies_does_not_change_the_tags() {
    let policies = POLICIES.map(|name| spec(Just(name), Kinds::Overwriting));
    let order = Just([0, 1, 2]).prop_shuffle();
    simulate(
        (vec(event_in_aws(), 0..10), policies, order),
        |(setup, policies, order)| {
            let mut at_once = Run::new();
            let mut one_by_one = Run::new();
            for event in &setup {
                at_once.happen(event);
                one_by_one.happen(event);
            }
            for (policy, next) in policies.iter().zip(order) {
                at_once.happen(&Event::Apply(policy.clone()));
                one_by_one.happen(&Event::Apply(policies[next].clone()));
                one_by_one.settle();
            }
            at_once.settle();

            let wanted = |run: &Run| match run.world.state {
                Some(_) => run.world.shown().tags.clone(),
                None => Default::default(),
            };
            assert_eq!(wanted(&one_by_one), wanted(&at_once));
            // While a launch template cannot be read, what is there stays, whoever wrote it.
            if at_once.world.group.launch_template_problem().is_none() {
                assert_same(&one_by_one.world.asg.tags, &at_once.world.asg.tags);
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
                run.happen(&Event::Delete(name));
            }
            for pass in &passes {
                run.pass(pass);
            }
            run.settle();

            let Run { world, auditor, .. } = &run;
            let live = &world.asg.tags;
            let is_full = live.len() == 50;
            assert_same_except(live, &auditor.without_us, |key| {
                let lacks_a_slot = is_full && !live.contains_key(key);
                auditor.unseen.contains(key) || auditor.left_the_group.contains(key) || lacks_a_slot
            });
            assert_eq!(world.priority(), None);
            let is_all_gone = world.policies.0.is_empty() && world.state.is_none();
            assert!(is_all_gone || is_full, "a finalizer or a state stays");
        },
    );
}

#[test]
fn an_ailing_group_or_a_denied_key_changes_nothing_about_the_rest_at_any_poll() {
    let ailment = select(&[
        Ailment::Unreadable,
        Ailment::Unlisted,
        Ailment::EveryWriteIsDenied,
        Ailment::EveryWriteHangs,
        Ailment::StateIsUnwritable,
        Ailment::StateWritesHang,
    ]);
    // A finalizer rightly waits for the ailing group, and the denied key rightly keeps a slot.
    let is_independent = |event: &Event| !matches!(event, Event::Delete(_) | Event::Crowd(_));
    let independent = event(Kinds::Reversible).prop_filter("", is_independent);
    simulate(
        vec((independent, option::weighted(0.3, ailment)), 1..24),
        |history| {
            let mut well = Run::new();
            let mut ailing = Run::new();
            ailing.happen(&Event::Deny("Denied"));
            for run in [&mut well, &mut ailing] {
                run.world.apply("z", "groupOnlyTags: {Denied: x}");
            }
            for (event, ailment) in &history {
                if let Some(ailment) = ailment {
                    ailing.world.sites[1].ailment = *ailment;
                }
                for run in [&mut well, &mut ailing] {
                    run.happen(event);
                    run.world.poll_after(POLL, &mut run.auditor);
                }
                assert_same_except(&ailing.world.asg.tags, &well.world.asg.tags, |key| {
                    key == "Denied"
                });
                assert_eq!(ailing.world.priority(), well.world.priority());
            }
        },
    );
}
