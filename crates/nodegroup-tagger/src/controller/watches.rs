//! The watches on nodes and on pending pods, which run only while a policy has a `nodeTemplate`.

use std::{future::pending, sync::Arc};

use futures::{FutureExt, future::LocalBoxFuture};
use nodegroup_tagger_core::{explain::WaitingPods, inventory::pod::PodNeeds, report::OptionalRead};
use tokio::sync::watch;

use super::process::Process;
use crate::{
    kubernetes::{
        nodes::{self, WatchedNodes},
        pods::{PodNews, PodWatch},
    },
    snapshot::NodesAndPods,
};

pub enum WatchNews {
    /// Each watch has listed its objects or has failed to, and one of them has only just done so.
    Listed,
    NewKindOfPod(Arc<PodNeeds>),
    /// A pod is waiting, and none was before.
    FirstPodIsWaiting,
}

/// Dropping this ends the watches, and frees what they hold.
pub struct Watches<'a> {
    watching_nodes: LocalBoxFuture<'a, ()>,
    nodes: watch::Receiver<WatchedNodes>,
    pods: Option<PodWatch>,
}

impl<'a> Watches<'a> {
    pub fn start(process: &'a Process) -> Self {
        let (sender, nodes) = watch::channel(WatchedNodes::default());
        let watching = nodes::keep_current(&process.client, sender).then(|()| pending());
        Self {
            watching_nodes: watching.boxed_local(),
            nodes,
            pods: process.watches_pods.then(|| PodWatch::new(&process.client)),
        }
    }

    pub fn read(&self) -> NodesAndPods {
        NodesAndPods {
            nodes: self.nodes.borrow().read().into(),
            pending_pods: self
                .pods
                .as_ref()
                .map_or(OptionalRead::Skipped, PodWatch::read),
        }
    }

    /// Returns `None` unless pods are watched, and all of them have been listed.
    pub fn waiting_pods(&self) -> Option<&WaitingPods> {
        let pods = self.pods.as_ref().filter(|it| it.health.is_listed())?;
        Some(&pods.waiting)
    }

    /// Keeps the watches going until there is news. It is safe to cancel.
    pub async fn next_news(&mut self) -> WatchNews {
        loop {
            let pod_news = async { self.pods.as_mut()?.next_news().await };
            tokio::select! {
                () = &mut self.watching_nodes => {}
                Ok(()) = self.nodes.changed() => {}
                Some(news) = pod_news => match news {
                    PodNews::NewKind(kind) => return WatchNews::NewKindOfPod(kind),
                    PodNews::FirstIsWaiting => return WatchNews::FirstPodIsWaiting,
                    PodNews::Listed => {}
                },
            }
            let pods_have_answered = self.pods.as_ref().is_none_or(|it| it.health.has_answer());
            if pods_have_answered && self.nodes.borrow().health.has_answer() {
                return WatchNews::Listed;
            }
        }
    }
}
