//! Reads and writes the API server: policies, states, nodes, pods, the priority ConfigMap and the
//! Lease. Each call has a time limit, and each failure says what to do about it.

pub mod autoscaler;
pub mod calls;
pub mod client;
pub mod context;
pub mod csi_drivers;
pub mod issuer;
pub mod lease;
pub mod nodes;
pub mod placed_pods;
pub mod pods;
pub mod policies;
pub mod priorities;
pub mod refusals;
pub mod scheduling;
pub mod states;
pub mod watching;
pub mod wire_pod;
pub mod workloads;
