//! What `explain` says. The end-to-end tests compare its verdicts with those of the real autoscaler
//! and the real scheduler.

mod autoscaler_rules;
mod causes;
mod pod_events;
mod remedies;
mod remedy_safety;
mod requested_nodes;
mod wording;

use serde::de::DeserializeOwned;

fn yaml<T: DeserializeOwned>(members: &str) -> T {
    serde_saphyr::from_str(&format!("{{{members}}}")).unwrap()
}
