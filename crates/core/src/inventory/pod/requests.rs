//! A pod's requests, as the scheduler sums them.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::inventory::quantity::Amount;

/// Amounts by resource name.
pub(crate) type Amounts = BTreeMap<String, Amount>;

/// All that the pod takes of a node, which includes one of the node's `pods`. No amount is zero.
pub(crate) fn of_pod(spec: &PodSpec) -> Amounts {
    sum(spec, Limits::StandInForRequests)
}

/// The same for a template that the API server has not made a pod of, so that a limit is no
/// request yet.
pub(crate) fn as_written(spec: &PodSpec) -> Amounts {
    sum(spec, Limits::AreIgnored)
}

#[derive(Clone, Copy)]
enum Limits {
    /// A limit without a request is the request too.
    StandInForRequests,
    AreIgnored,
}

impl Limits {
    fn of(self, resources: &ResourceRequirements) -> Amounts {
        match self {
            Self::StandInForRequests => parse(resources.limits.as_ref()),
            Self::AreIgnored => Amounts::new(),
        }
    }
}

fn sum(spec: &PodSpec, limits: Limits) -> Amounts {
    let mut total = of_all_containers(spec, limits);
    if let Some(pod_level) = &spec.resources {
        // The pod's own limit counts only where its containers ask for nothing.
        for (name, limit) in limits.of(pod_level) {
            total.entry(name).or_insert(limit);
        }
        // The pod's own request replaces those of its containers.
        total.extend(parse(pod_level.requests.as_ref()));
    }
    add(&mut total, &parse(spec.overhead.as_ref()));
    total.insert("pods".to_owned(), Amount::whole(1u32));
    total.retain(|_, amount| !amount.is_zero());
    total
}

/// The most that the containers need at any one time.
fn of_all_containers(spec: &PodSpec, limits: Limits) -> Amounts {
    let mut running = Amounts::new();
    let mut peak = Amounts::new();
    for container in spec.init_containers.iter().flatten() {
        let mut requests = of_container(container, limits);
        if is_sidecar(container) {
            add(&mut running, &requests);
        } else {
            // An init container runs beside the sidecars that were started before it.
            add(&mut requests, &running);
            raise_to(&mut peak, &requests);
        }
    }
    for container in &spec.containers {
        add(&mut running, &of_container(container, limits));
    }
    raise_to(&mut peak, &running);
    peak
}

fn of_container(container: &Container, limits: Limits) -> Amounts {
    let Some(resources) = &container.resources else {
        return Amounts::new();
    };
    let mut amounts = limits.of(resources);
    amounts.extend(parse(resources.requests.as_ref()));
    amounts
}

pub(crate) fn parse(quantities: Option<&BTreeMap<String, Quantity>>) -> Amounts {
    let mut amounts = Amounts::new();
    for (name, Quantity(text)) in quantities.into_iter().flatten() {
        if let Some(amount) = Amount::parse_in_pod(text) {
            amounts.insert(name.clone(), amount);
        }
    }
    amounts
}

pub(crate) fn add(amounts: &mut Amounts, others: &Amounts) {
    for (name, other) in others {
        let amount = amounts.entry(name.clone()).or_default();
        *amount = amount.plus(*other);
    }
}

fn raise_to(amounts: &mut Amounts, others: &Amounts) {
    for (name, other) in others {
        let amount = amounts.entry(name.clone()).or_default();
        *amount = Amount::max(*amount, *other);
    }
}

/// A sidecar is an init container that keeps running.
pub(super) fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// Whether a device plugin or an operator adds this resource, and not Kubernetes itself.
pub(crate) fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}
