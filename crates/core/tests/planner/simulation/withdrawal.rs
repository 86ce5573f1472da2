//! Applying a `Delete` policy and deleting it, or making an edit and reverting it,
//! leaves the ASG as if that had never happened. `docs/reference/reverting.md` lists the
//! exceptions.

use std::sync::Arc;

use nodegroup_tagger_core::{api::DeletionPolicy, policy::Policy};
use proptest::{bool::weighted as chance, collection::vec, prelude::*, sample::select};

use super::{
    assert_same,
    exceptions::Edit,
    history::{Event, Pass, event, pass},
    run::Run,
    simulate,
    specs::{Kinds, POLICIES, Spec, spec},
};

#[derive(Clone, Debug)]
struct Mistake {
    /// If no policy has its name, it is applied with `deletionPolicy: Delete` and then deleted.
    spec: Spec,
    passes_before_withdrawal: Vec<Pass>,
    settles_before_withdrawal: bool,
    passes_after_withdrawal: Vec<Pass>,
}

prop_compose! {
    fn mistake(kinds: Kinds)(
        spec in spec(prop_oneof![3 => select(&POLICIES), 1 => Just("m")], kinds),
        passes_before_withdrawal in vec(pass(), 0..3),
        settles_before_withdrawal in chance(0.8),
        passes_after_withdrawal in vec(pass(), 0..3),
    ) -> Mistake {
        Mistake {
            spec,
            passes_before_withdrawal,
            settles_before_withdrawal,
            passes_after_withdrawal,
        }
    }
}

fn until_deleted(policy: &Policy) -> Spec {
    let mut spec = policy.spec.clone();
    spec.deletion_policy = DeletionPolicy::Delete;
    Spec(Arc::new(Policy::new(&policy.name, spec).unwrap()))
}

#[test]
fn a_mistake_that_is_withdrawn_leaves_the_asg_as_it_was() {
    let history = |kinds| (vec(event(kinds), 0..12), mistake(kinds));
    let histories = prop_oneof![1 => history(Kinds::Any), 3 => history(Kinds::CostTags)];
    simulate(histories, |(events, mistake)| {
        let mut run = Run::new();
        for event in &events {
            run.happen(event);
            run.settle();
        }
        let before = run.world.clone();
        let name = mistake.spec.0.name.clone();
        let (wrong, original) = match before.policies.0.get(&name) {
            None => (until_deleted(&mistake.spec.0), None),
            Some(stored) => match &stored.policy {
                Ok(policy) if !stored.deleting => (mistake.spec.clone(), Some(policy.clone())),
                _ => return,
            },
        };

        let edit = Edit {
            before: &before,
            original: original.as_deref(),
            wrong: &wrong.0,
        };
        if edit.cannot_be_withdrawn() {
            return;
        }

        run.happen(&Event::Apply(wrong.clone()));
        for pass in &mistake.passes_before_withdrawal {
            run.pass(pass);
        }
        if mistake.settles_before_withdrawal {
            run.settle();
        }
        match &original {
            Some(policy) => run.world.apply_policy(policy.clone()),
            None => run.world.delete(&name),
        };
        if edit.needs_release_retained() {
            run.world.release_retained(&name, true);
        }
        for pass in &mistake.passes_after_withdrawal {
            run.pass(pass);
        }
        run.settle();

        if !edit.has_left_a_known_trace(&run.world) {
            assert_same(&run.world.asg.tags, &before.asg.tags);
        }
    });
}
