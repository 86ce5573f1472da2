//! A pod's requests, as the scheduler sums them.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::inventory::Amount;

pub type Amounts = BTreeMap<String, Amount>;

fn parse(quantities: Option<&BTreeMap<String, Quantity>>) -> Amounts {
    quantities
        .into_iter()
        .flatten()
        .filter_map(|(name, it)| Some((name.clone(), Amount::parse(&it.0)?)))
        .collect()
}

/// A limit without a request is the request too.
fn of(resources: Option<&ResourceRequirements>) -> Amounts {
    let mut amounts = parse(resources.and_then(|it| it.limits.as_ref()));
    amounts.extend(parse(resources.and_then(|it| it.requests.as_ref())));
    amounts
}

fn combine(into: &mut Amounts, other: &Amounts, with: fn(Amount, Amount) -> Amount) {
    for (name, amount) in other {
        into.entry(name.clone())
            .and_modify(|it| *it = with(*it, *amount))
            .or_insert(*amount);
    }
}

pub(super) fn add(into: &mut Amounts, other: &Amounts) {
    combine(into, other, Amount::plus);
}

/// Without zeros, and with the one place that a pod takes.
pub(super) fn of_pod(spec: &PodSpec) -> Amounts {
    let (mut running, mut while_starting) = (Amounts::new(), Amounts::new());
    for container in spec.init_containers.iter().flatten() {
        let mut own = of(container.resources.as_ref());
        if container.restart_policy.as_deref() == Some("Always") {
            add(&mut running, &own);
        } else {
            // It runs beside the sidecars that were started before it.
            add(&mut own, &running);
            combine(&mut while_starting, &own, Amount::max);
        }
    }
    for container in &spec.containers {
        add(&mut running, &of(container.resources.as_ref()));
    }
    combine(&mut running, &while_starting, Amount::max);

    // The pod's own request beats its containers', and its own limit stands in only where they ask for nothing.
    let of_pod = spec.resources.as_ref();
    for (name, limit) in parse(of_pod.and_then(|it| it.limits.as_ref())) {
        running.entry(name).or_insert(limit);
    }
    running.extend(parse(of_pod.and_then(|it| it.requests.as_ref())));
    add(&mut running, &parse(spec.overhead.as_ref()));
    running.insert("pods".to_owned(), Amount::whole(1u32));
    running.retain(|_, amount| !amount.is_zero());
    running
}
