//! What was read from AWS and Kubernetes, as plain values.
//! Whatever can fail or be late on its own is a [`Read`](crate::report::Read).

mod asg;
mod group;
pub mod keys;
mod launch_template;
mod node;
mod pairs;
mod priorities;
mod quantity;
mod resources;
mod snapshot;
mod state;

pub use self::{
    asg::*, group::*, keys::Facet, launch_template::*, node::*, pairs::*, priorities::*, quantity::*, resources::*,
    snapshot::*, state::*,
};
