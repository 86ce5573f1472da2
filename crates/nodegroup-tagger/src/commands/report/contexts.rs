//! One report on the clusters of several kubeconfig contexts.

use std::{
    cell::Cell,
    io::{self, IsTerminal},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, stream};
use kube::config::Kubeconfig;
use nodegroup_tagger_core::report::printable;

use super::{
    cluster::{ClusterReport, Request},
    view::View,
};
use crate::{
    commands::{
        flags::{CLUSTER_NAME_VARIABLE, ReadFlags},
        fleet::{Connection, NoGroupMatches},
        place,
    },
    kubernetes::context::{self, EksContext},
};

/// This many clusters are read side by side. Each takes some tens of megabytes while it is read.
const AT_ONCE: usize = 8;

/// The contexts that lead to one cluster. The others are tried only if the first fails.
type SameCluster = Vec<EksContext>;

pub async fn report_on_each(flags: &ReadFlags, request: Request<'_>) -> Result<View> {
    // The variable may be set for the other commands, and is then no mistake.
    ensure!(
        flags.cluster_name.is_none()
            || flags.cluster_name == std::env::var(CLUSTER_NAME_VARIABLE).ok(),
        "each of several contexts has its own cluster's name, so leave out --cluster-name"
    );
    let kubeconfig = place::read_kubeconfig(flags).context("the kubeconfig cannot be read")?;
    let mut view = View::of_several_clusters(request.with_resources);
    let clusters = find_clusters(&kubeconfig, &flags.contexts, &mut view.notes)?;

    let progress = Progress::of(clusters.len());
    let reads = clusters
        .iter()
        .enumerate()
        .map(async |(position, contexts)| {
            let outcome = read_through_any(flags, &kubeconfig, contexts, request).await;
            progress.one_is_done(&contexts[0]);
            (position, outcome)
        });
    let mut outcomes: Vec<_> = stream::iter(reads)
        .buffer_unordered(AT_ONCE)
        .collect()
        .await;
    outcomes.sort_by_key(|(position, _)| *position);

    let is_without_groups = |error: &anyhow::Error| error.is::<NoGroupMatches>();
    let none_has_groups = outcomes
        .iter()
        .all(|(_, it)| it.as_ref().is_err_and(is_without_groups));
    for (position, outcome) in outcomes {
        let context = &clusters[position][0];
        match outcome {
            Ok(report) => view.add_cluster(report),
            Err(error) if none_has_groups => return Err(error),
            Err(error) if is_without_groups(&error) => {
                view.notes
                    .push(format!("{} has no row: {error}", describe(context)));
            }
            Err(error) => view.add_gap(format!("{} is left out: {error:#}", describe(context))),
        }
    }
    Ok(view)
}

/// If no context is named, all are taken.
fn find_clusters(
    kubeconfig: &Kubeconfig,
    named: &[String],
    notes: &mut Vec<String>,
) -> Result<Vec<SameCluster>> {
    let mut names: Vec<_> = named.iter().collect();
    if names.is_empty() {
        names.extend(kubeconfig.contexts.iter().map(|it| &it.name));
    }
    let mut clusters: Vec<SameCluster> = Vec::new();
    for name in names {
        place::ensure_context_exists(kubeconfig, name)?;
        let Some(context) = context::eks(kubeconfig, Some(name)) else {
            notes.push(format!(
                "The context {name:?} is skipped, because it names no EKS cluster."
            ));
            continue;
        };
        match clusters
            .iter_mut()
            .find(|known| is_same_cluster(&known[0], &context))
        {
            Some(known) => known.push(context),
            None => clusters.push(vec![context]),
        }
    }
    ensure!(
        !clusters.is_empty(),
        "none of the contexts names an EKS cluster"
    );
    Ok(clusters)
}

fn is_same_cluster(one: &EksContext, other: &EksContext) -> bool {
    one.cluster_name == other.cluster_name
        && one.aws.region == other.aws.region
        && one.server == other.server
        && (one.account.is_none() || other.account.is_none() || one.account == other.account)
}

/// If every context fails, the error is that of the first.
async fn read_through_any(
    flags: &ReadFlags,
    kubeconfig: &Kubeconfig,
    contexts: &[EksContext],
    request: Request<'_>,
) -> Result<ClusterReport> {
    let read = async |context: &EksContext| {
        let connection =
            Connection::to(place::of_context(flags, kubeconfig, context).await?, flags);
        let fleet = connection
            .read_quietly(request.scope(), Arc::new(|_, _| {}))
            .await?;
        place::ensure_same_account(&fleet.snapshot.cluster, context.account.as_deref())?;
        request.report_on(&fleet).await
    };
    let first = read(&contexts[0]).await;
    if first.is_err() {
        for context in &contexts[1..] {
            if let Ok(report) = read(context).await {
                return Ok(report);
            }
        }
    }
    first
}

fn describe(context: &EksContext) -> String {
    let region = context
        .aws
        .region
        .as_ref()
        .map(|region| format!(" in {region}"));
    format!(
        "Cluster {}{} (context {:?})",
        context.cluster_name,
        region.unwrap_or_default(),
        context.name
    )
}

/// Tells someone who is waiting at a terminal how far the report has got.
struct Progress {
    done: Cell<usize>,
    total: usize,
    is_shown: bool,
}

impl Progress {
    fn of(total: usize) -> Self {
        let is_shown = io::stderr().is_terminal();
        if is_shown {
            anstream::eprintln!("Clusters to read: {total}");
        }
        Self {
            done: Cell::new(0),
            total,
            is_shown,
        }
    }

    fn one_is_done(&self, context: &EksContext) {
        self.done.set(self.done.get() + 1);
        if self.is_shown {
            anstream::eprintln!(
                "{} of {}: {}",
                self.done.get(),
                self.total,
                printable(&context.name)
            );
        }
    }
}
