//! The leader's work: it carries out what the core decides,
//! and tells users through status, Events and finalizers.

mod events;
mod passes;
mod process;
mod reconciler;
mod schedule;
mod untold;
mod writer;

use tokio::sync::watch;

use self::reconciler::Reconciler;
use crate::kubernetes::nodes::{self, WatchedNodes};

pub use self::process::Process;

/// Spawns nothing: dropping this future ends every write.
pub async fn lead(process: &Process) {
    let (policies, latest_policies) = watch::channel(None);
    let (reconciler, reconciling) = Reconciler::start(&process.client, policies);
    let (nodes, latest_nodes) = watch::channel(WatchedNodes::default());
    let passing = passes::run(process, &reconciler, latest_policies, latest_nodes);
    tokio::join!(
        reconciling,
        nodes::keep_current(&process.client, nodes),
        passing
    );
}
