//! Which pods get the Event `NoNodeGroup`, and when.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use nodegroup_tagger_core::explain::{
    CauseReason, PodEventSchedule, RoundStep, Rounds, UnservedPod, WaitingPod, WaitingPods,
};

use crate::world::{Ailment, POLL, Question, World, asking, workload};

fn waiting(owner: &str, number: usize, spec: &str) -> WaitingPod {
    WaitingPod {
        uid: format!("{owner}-{number}"),
        owner: owner.to_owned(),
        unschedulable_since: Timestamp::from_second(number as i64).unwrap(),
        workload: workload(spec),
    }
}

fn unserved(owner: &str, number: usize, note: &str) -> UnservedPod {
    UnservedPod {
        pod: Arc::new(waiting(owner, number, "")),
        reason: CauseReason::Label,
        note: note.into(),
    }
}

fn uids(events: &[UnservedPod]) -> Vec<&str> {
    events.iter().map(|it| it.pod.uid.as_str()).collect()
}

#[test]
fn only_a_pod_that_surely_gets_no_node_has_an_event() {
    let has_event = |world: &World, spec: &str| {
        let answer = Question::new().explain(world, spec).answer();
        UnservedPod::new(&Arc::new(waiting("a", 0, spec)), &answer).is_some()
    };
    let too_large = asking("cpu: '64'");
    let mut world = World::with_two_groups();
    assert!(has_event(&world, &too_large));
    assert!(!has_event(&world, ""));
    world.sites[1].ailment = Ailment::Unreadable;
    assert!(!has_event(&world, &too_large));
}

#[test]
fn an_event_is_new_when_the_answer_changes_and_otherwise_after_half_an_hour() {
    let start = Instant::now();
    let mut schedule = PodEventSchedule::default();
    for (minute, note, events) in [
        (0, Some("first"), 1),
        (1, Some("first"), 0),
        (2, None, 0),
        (3, Some("first"), 0),
        (4, Some("second"), 1),
        (33, Some("second"), 0),
        (34, Some("second"), 1),
    ] {
        schedule.take_in(Vec::from_iter(note.map(|note| unserved("a", 0, note))));
        let now = start + Duration::from_mins(minute);
        assert_eq!(schedule.next_events(now).len(), events, "minute {minute}");
    }
}

#[test]
fn sixty_events_a_minute_reach_each_owners_first_pod_before_any_second() {
    let start = Instant::now();
    let mut pods: Vec<_> = (0..200)
        .map(|number| unserved("big", number, "x"))
        .collect();
    pods.push(unserved("small", 500, "x"));
    let mut schedule = PodEventSchedule::default();
    schedule.take_in(pods.clone());
    let first = schedule.next_events(start);
    assert_eq!(
        (first.len(), &uids(&first)[..3]),
        (60, &["big-0", "small-500", "big-1"][..])
    );

    pods.push(unserved("late", 900, "x"));
    schedule.take_in(pods);
    assert_eq!(
        schedule.next_events(start + Duration::from_secs(59)).len(),
        0
    );
    let second = schedule.next_events(start + Duration::from_secs(60));
    assert_eq!(
        (second.len(), &uids(&second)[..2]),
        (60, &["late-900", "big-59"][..])
    );
    assert_eq!(schedule.pods_by_reason()[&CauseReason::Label], 202);
}

#[test]
fn an_event_that_could_not_be_written_is_tried_again_after_a_minute() {
    let start = Instant::now();
    let mut schedule = PodEventSchedule::default();
    schedule.take_in(vec![unserved("a", 0, "x")]);
    schedule.next_events(start);
    schedule.event_failed("a-0", start);
    assert_eq!(
        schedule.next_events(start + Duration::from_secs(59)).len(),
        0
    );
    assert_eq!(
        schedule.next_events(start + Duration::from_secs(60)).len(),
        1
    );
}

#[test]
fn a_pod_is_overdue_after_thirty_seconds() {
    let mut pods = WaitingPods::default();
    pods.put(waiting("a", 100, ""));
    let overdue_at = |second| {
        pods.overdue(Timestamp::from_second(second).unwrap())
            .count()
    };
    assert_eq!((overdue_at(129), overdue_at(130)), (0, 1));
}

#[test]
fn the_waiting_pods_are_bounded_and_their_room_is_freed() {
    let with_gates = |count: usize, number: usize| {
        let gates: Vec<_> = (0..count)
            .map(|gate| format!("{{name: g{number}-{gate}}}"))
            .collect();
        waiting(
            "a",
            number,
            &format!("schedulingGates: [{}]", gates.join(", ")),
        )
    };
    let mut pods = WaitingPods::default();
    pods.put(with_gates(1000, 0));
    assert!(pods.is_empty());

    let template = with_gates(1, 0);
    let copy = |number: usize| WaitingPod {
        uid: number.to_string(),
        ..template.clone()
    };
    for number in 0..30_000 {
        pods.put(copy(number));
    }
    assert!(pods.contains("20000") && !pods.contains("29999"));
    pods.retain(|_| false);
    pods.put(copy(29_999));
    assert!(pods.contains("29999"));
}

#[test]
fn no_answer_is_told_until_a_read_has_covered_every_group() {
    let now = Instant::now();
    let pods = [Arc::new(waiting("a", 0, ""))];
    let mut rounds = Rounds::default();
    assert!(!rounds.read_begins());
    assert_eq!(rounds.next_step(&pods, false, now), RoundStep::Begin);
    rounds.round_began(&pods, now);
    assert!(!rounds.round_ended(false, POLL, now));

    assert_eq!(rounds.next_step(&pods, false, now), RoundStep::ReadEarly);
    assert!(rounds.read_begins());
    assert_eq!(rounds.next_step(&pods, false, now), RoundStep::Begin);
    rounds.round_began(&pods, now);
    assert!(rounds.round_ended(false, POLL, now));

    assert_eq!(rounds.next_step(&[], false, now), RoundStep::Wait);
    assert!(!rounds.read_begins());
}

#[test]
fn the_next_round_waits_for_a_poll_or_a_new_pod_and_for_ten_times_the_last_round() {
    let start = Instant::now();
    let at = |second| start + Duration::from_secs(second);
    let pods = [0, 1].map(|number| Arc::new(waiting("a", number, "")));
    for (took, pods_then, is_writing, next_round_at) in [
        (0, 1, false, 30),
        (0, 2, false, 3),
        (0, 2, true, 33),
        (5, 2, false, 55),
    ] {
        let mut rounds = Rounds::default();
        rounds.round_began(&pods[..1], start);
        assert!(rounds.round_ended(true, POLL, at(took)));
        let begins = |second: &u64| {
            rounds.next_step(&pods[..pods_then], is_writing, at(*second)) == RoundStep::Begin
        };
        assert_eq!((took..100).find(begins), Some(next_round_at));
    }
}
