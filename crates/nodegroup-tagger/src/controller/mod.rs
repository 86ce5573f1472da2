//! The leader's work. It carries out what the core's control loop decides, and tells users through
//! each policy's status, Events and finalizer. It also tells a pending pod why no node comes.

mod driver;
mod events;
mod explaining;
mod pod_events;
mod process;
mod reading;
mod reconciler;
mod timer;
mod updates;
mod watches;
mod writing;

use tokio::sync::watch;

use self::reconciler::Reconciler;

pub use self::process::Process;

/// This spawns nothing that writes, so dropping the future ends every write.
pub async fn lead(process: &Process) {
    let (policies, latest_policies) = watch::channel(None);
    let (reconciler, reconciling) = Reconciler::start(process, policies);
    let driving = driver::run(process, &reconciler, latest_policies);
    tokio::join!(reconciling, driving);
}
