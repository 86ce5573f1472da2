//! A real kube-apiserver and moto on loopback, and the real controller against them. The end-to-end
//! tests, the demo and the benchmark share this. `sandbox/` has the Python that starts the servers.
//!
//! Everything here panics when it fails, with the cause.

mod aws;
mod controller;
mod kubernetes;
mod nodes;
mod pods;
mod proxy;
mod servers;
mod tools;
mod wait;

pub use crate::{
    aws::{Aws, Call, Tags},
    controller::{Controller, Launch},
    kubernetes::{Kubernetes, condition},
    nodes::node,
    proxy::Proxy,
    servers::{CLUSTER, Sandbox, Shared},
    tools::{binary, launcher, output, repository, tool},
    wait::{wait_for, wait_for_equal, wait_until},
};
