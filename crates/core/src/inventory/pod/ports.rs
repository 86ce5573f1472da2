//! The ports that a pod takes on its node.

use std::fmt;

use k8s_openapi::api::core::v1::PodSpec;

use super::requests::is_sidecar;
use crate::report::plain_or_quoted;

const EVERY_ADDRESS: &str = "0.0.0.0";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HostPort {
    number: i32,
    protocol: String,
    address: String,
}

impl HostPort {
    /// For a pod on the host's network, the API server makes every port a host port.
    pub fn all_of(spec: &PodSpec) -> Vec<Self> {
        Self::collect(spec, spec.host_network == Some(true))
    }

    /// The same for a template that the API server has not made a pod of.
    pub fn as_written(spec: &PodSpec) -> Vec<Self> {
        Self::collect(spec, false)
    }

    fn collect(spec: &PodSpec, takes_every_port: bool) -> Vec<Self> {
        let or_default = |text: &Option<String>, default: &str| match text.as_deref() {
            None | Some("") => default.to_owned(),
            Some(text) => text.to_owned(),
        };
        let sidecars = spec
            .init_containers
            .iter()
            .flatten()
            .filter(|it| is_sidecar(it));
        let mut ports = Vec::new();
        for container in spec.containers.iter().chain(sidecars) {
            for port in container.ports.iter().flatten() {
                let number = match port.host_port {
                    Some(number) if number > 0 => number,
                    _ if takes_every_port => port.container_port,
                    _ => continue,
                };
                ports.push(Self {
                    number,
                    protocol: or_default(&port.protocol, "TCP"),
                    address: or_default(&port.host_ip, EVERY_ADDRESS),
                });
            }
        }
        ports
    }

    pub fn conflicts_with(&self, other: &Self) -> bool {
        let share_an_address = self.address == other.address
            || self.address == EVERY_ADDRESS
            || other.address == EVERY_ADDRESS;
        self.number == other.number && self.protocol == other.protocol && share_an_address
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, plain_or_quoted(&self.protocol))
    }
}
