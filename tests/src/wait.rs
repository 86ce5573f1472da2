//! Waiting on a condition.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

/// Only a failing test waits this long, so it can allow for a very busy machine.
const PATIENCE: Duration = Duration::from_secs(90);

fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(10));
    loop {
        let found = look();
        if found.is_some() || began.elapsed() > PATIENCE {
            return found;
        }
        std::thread::sleep(pause);
        pause = Duration::from_millis(100).min(pause * 2);
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(look) else {
        panic!("gave up waiting for {what}")
    };
    found
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn wait_for_equal<T: PartialEq<U> + Debug, U: Debug>(mut look: impl FnMut() -> T, expected: U) {
    if poll(|| (look() == expected).then_some(())).is_none() {
        panic!(
            "gave up waiting for {expected:#?}\nand last saw {:#?}",
            look()
        );
    }
}
