//! What the DaemonSets put on a new node of one group.

use super::{
    cause::{AtFault, Cause, CauseReason},
    group::GroupModel,
    objects::DaemonSetPod,
};
use crate::inventory::{
    Amount,
    pod::{
        ports::HostPort,
        requests::{self, Amounts},
    },
};

/// The pods that are on a node before any other pod is.
pub(super) struct Residents<'a> {
    /// For each of the cluster's DaemonSets, in their order, whether it has a pod here.
    has_pod: Vec<bool>,
    requests: Amounts,
    ports: Vec<(&'a HostPort, &'a DaemonSetPod)>,
}

impl<'a> Residents<'a> {
    pub fn of_template_node(group: &GroupModel, daemon_sets: &[&'a DaemonSetPod]) -> Self {
        let node = &group.template;
        let mut residents = Self::taking(node.extra_pod_requests());
        for &pod in daemon_sets {
            let needs = &pod.spec.needs;
            let mut taints = node.taints.iter();
            let runs = needs.accepts_labels(|name| node.label(name))
                && taints.all(|taint| needs.tolerations.allow(&taint.value));
            residents.has_pod.push(runs);
            // A copy of a running node comes with that node's real pods.
            if runs && node.copy_of.is_some() {
                residents.add(pod, &needs.requests, &pod.spec.host_ports);
            } else if runs {
                residents.add(pod, &pod.requests_as_written, &pod.ports_as_written);
            }
        }
        residents
    }

    /// A label that is not known counts as absent here, since leaving a DaemonSet out never calls a
    /// pod too large.
    pub fn of_real_node(group: &GroupModel, daemon_sets: &[&'a DaemonSetPod]) -> Self {
        let node = &group.real;
        let mut residents = Self::taking(Amounts::new());
        for &pod in daemon_sets {
            let needs = &pod.spec.needs;
            let runs = needs.accepts_labels(|name| node.label_value(name))
                && node.taints().all(|taint| needs.tolerations.allow(taint));
            residents.has_pod.push(runs);
            if runs {
                residents.add(pod, &needs.requests, &pod.spec.host_ports);
            }
        }
        residents
    }

    fn taking(requests: Amounts) -> Self {
        Self {
            has_pod: Vec::new(),
            requests,
            ports: Vec::new(),
        }
    }

    fn add(&mut self, pod: &'a DaemonSetPod, requests: &Amounts, ports: &'a [HostPort]) {
        requests::add(&mut self.requests, requests);
        self.ports.extend(ports.iter().map(|port| (port, pod)));
    }

    /// How many of the DaemonSets at these positions have a pod here.
    pub fn count_among(&self, positions: &[usize]) -> usize {
        positions.iter().filter(|it| self.has_pod[**it]).count()
    }

    pub fn take_of(&self, resource: &str) -> Amount {
        self.requests.get(resource).copied().unwrap_or_default()
    }

    /// A cause for each of the pod's host ports that a DaemonSet has taken.
    pub fn port_causes(&self, wanted: &[HostPort]) -> Vec<Cause> {
        let mut causes = Vec::new();
        for port in wanted {
            let mut taken = self.ports.iter();
            let Some((_, holder)) = taken.find(|(other, _)| other.conflicts_with(port)) else {
                continue;
            };
            let cause = Cause::new(CauseReason::Port, &port.to_string(), AtFault::Pod)
                .saying(format!(
                    "The pod needs the host port {port}, and the DaemonSet {}/{} takes that port \
                     on every node of the group.",
                    holder.namespace, holder.name
                ))
                .advising("Give the pod another host port, or none.");
            causes.push(cause);
        }
        causes
    }
}
