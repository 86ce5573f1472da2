//! The pods that `explain` is asked about.

use kube::{Api, Client, ResourceExt, api::ListParams};
use nodegroup_tagger_core::{
    explain::Workload,
    report::{Problem, Read, Reason, near, some_of},
};

use super::{
    calls::{self, LARGE_PAGE, limited},
    refusals::Refusals,
    wire_pod::WirePod,
};

/// The pods that wait for a node, in one namespace or else in all.
pub async fn waiting(
    client: &Client,
    namespace: Option<&str>,
    refusals: &Refusals,
) -> Read<Vec<Workload>> {
    let parameters = ListParams::default()
        .fields("spec.nodeName=,status.phase!=Succeeded,status.phase!=Failed")
        .limit(LARGE_PAGE);
    let keep = |pod: WirePod| is_waiting(&pod).then(|| workload(pod, refusals));
    match calls::list(
        &calls::within_namespace(client, namespace),
        parameters,
        keep,
    )
    .await
    {
        Ok(pods) => Ok(pods.into_iter().flatten().collect()),
        Err(failure) => Err(failure.problem("list pods")),
    }
}

/// A DaemonSet's pod is meant for a node that exists, and waits only if it did not fit there.
fn is_waiting(pod: &WirePod) -> bool {
    !pod.is_being_deleted() && (!pod.is_of_a_daemon_set() || pod.unschedulable_since().is_some())
}

fn workload(pod: WirePod, refusals: &Refusals) -> Workload {
    let refusal = refusals.of(&pod.metadata);
    let mut workload = pod.into_workload();
    workload.state.refusal = refusal;
    workload
}

pub async fn named(
    client: &Client,
    namespace: &str,
    name: &str,
    refusals: &Refusals,
) -> Read<Workload> {
    let api = Api::<WirePod>::namespaced(client.clone(), namespace);
    match limited(api.get_opt(name)).await {
        Ok(Some(pod)) => Ok(workload(pod, refusals)),
        Ok(None) => {
            let hint = hint_for_missing_pod(&api, name).await;
            let message = format!("the namespace {namespace} has no pod {name:?}. {hint}");
            Err(Problem::new(Reason::KubernetesError, message))
        }
        Err(failure) => Err(failure.problem("read the pod")),
    }
}

async fn hint_for_missing_pod(api: &Api<WirePod>, name: &str) -> String {
    let listed = calls::list(api, ListParams::default(), |pod| pod.name_any()).await;
    let names = listed.unwrap_or_default();
    let candidates = near(name, names.iter().map(String::as_str));
    if candidates.is_empty() {
        "Name another namespace with -n.".to_owned()
    } else {
        format!("Did you mean {}?", some_of(candidates))
    }
}
