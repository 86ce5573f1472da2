//! Makes the reads that the control loop asks for, and keeps late reads going in between.

use nodegroup_tagger_core::{
    report::Problem,
    sync::{BackgroundReads, FleetRead, GroupRead, ReadFailure, ReadRequest},
};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use super::process::Process;
use crate::{
    kubernetes::states,
    snapshot::{NodesAndPods, Reader, Sources},
};

pub struct ReadOrder {
    pub request: ReadRequest,
    pub watched: NodesAndPods,
    /// Also read the groups that no policy selects, so that a pending pod can be tried on them.
    pub covers_every_group: bool,
}

pub enum ReadEvent {
    Fleet(Box<FleetRead>),
    Groups(GroupRead),
    Background(BackgroundReads),
    Ended(Option<ReadFailure>),
}

pub async fn serve(
    process: &Process,
    mut orders: UnboundedReceiver<ReadOrder>,
    events: UnboundedSender<ReadEvent>,
) {
    let send = |event| {
        // The receiver lives as long as this future does.
        let _ = events.send(event);
    };
    let aws = match &process.aws {
        Ok(aws) => aws,
        Err(problem) => {
            while let Some(order) = orders.recv().await {
                let failure = failure(process, &order.request, problem.clone()).await;
                send(ReadEvent::Ended(Some(failure)));
            }
            return;
        }
    };
    let sources = Sources {
        aws,
        cluster_name: &process.cluster_name,
        kubernetes: Some(&process.client),
        autoscaler_namespace: &process.autoscaler_namespace,
        allow_other_cluster: process.allow_other_cluster,
    };
    let mut reader = Reader::for_controller(sources, process.timing);
    loop {
        tokio::select! {
            Some(order) = orders.recv() => {
                let failure = read(process, &mut reader, order, &send).await;
                send(ReadEvent::Background(reader.background_reads()));
                send(ReadEvent::Ended(failure));
            }
            () = reader.next_answer() => send(ReadEvent::Background(reader.background_reads())),
        }
    }
}

/// Sends each part of the read as soon as it is there. Returns why there is none, if there is none.
async fn read(
    process: &Process,
    reader: &mut Reader<'_>,
    order: ReadOrder,
    send: &impl Fn(ReadEvent),
) -> Option<ReadFailure> {
    let _running = process.health.busy();
    reader.read_every_node_model(order.covers_every_group);
    match reader.read(&order.request, order.watched).await {
        Ok(fleet) => send(ReadEvent::Fleet(Box::new(fleet))),
        Err(problem) => return Some(failure(process, &order.request, problem).await),
    }
    while let Some(groups) = reader.next_groups().await {
        send(ReadEvent::Groups(groups));
    }
    None
}

/// A deleted policy that owns nothing can go even while the fleet cannot be read, so the states are
/// asked who their owners are.
async fn failure(process: &Process, request: &ReadRequest, problem: Problem) -> ReadFailure {
    let mut owners = None;
    if request.policies.0.values().any(|stored| stored.deleting) {
        owners = states::list_owners(&process.client).await.ok();
    }
    ReadFailure { problem, owners }
}
