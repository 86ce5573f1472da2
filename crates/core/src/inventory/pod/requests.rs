//! A pod's requests, as the scheduler sums them.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::inventory::quantity::Amount;

/// Amounts by resource name.
pub(crate) type Amounts = BTreeMap<String, Amount>;

/// All that the pod takes of a node, which includes one of the node's `pods`. No amount is zero.
pub(crate) fn of_pod(spec: &PodSpec) -> Amounts {
    let mut total = of_all_containers(spec);
    if let Some(pod_level) = &spec.resources {
        // The pod's own limit counts only where its containers ask for nothing.
        for (name, limit) in parse(pod_level.limits.as_ref()) {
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
fn of_all_containers(spec: &PodSpec) -> Amounts {
    let mut running = Amounts::new();
    let mut peak = Amounts::new();
    for container in spec.init_containers.iter().flatten() {
        let mut requests = of_container(container);
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        if is_sidecar {
            add(&mut running, &requests);
        } else {
            // An init container runs beside the sidecars that were started before it.
            add(&mut requests, &running);
            raise_to(&mut peak, &requests);
        }
    }
    for container in &spec.containers {
        add(&mut running, &of_container(container));
    }
    raise_to(&mut peak, &running);
    peak
}

/// A limit without a request is the request too.
fn of_container(container: &Container) -> Amounts {
    let Some(resources) = &container.resources else {
        return Amounts::new();
    };
    let mut amounts = parse(resources.limits.as_ref());
    amounts.extend(parse(resources.requests.as_ref()));
    amounts
}

fn parse(quantities: Option<&BTreeMap<String, Quantity>>) -> Amounts {
    let mut amounts = Amounts::new();
    for (name, Quantity(text)) in quantities.into_iter().flatten() {
        if let Some(amount) = Amount::parse(text) {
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
