//! Reads and writes the API server: policies, states, nodes, the priority ConfigMap and the Lease.

pub mod calls;
pub mod client;
pub mod lease;
pub mod nodes;
pub mod policies;
pub mod priorities;
pub mod states;
