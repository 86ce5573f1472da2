//! What was read from AWS and Kubernetes, as plain values.
//! Whatever can fail or be late on its own is a [`Read`](crate::report::Read).

mod asg;
mod group;
mod hash;
mod instance_type;
pub mod keys;
mod launch_template;
mod node;
mod pairs;
pub mod pod;
mod priorities;
mod quantity;
mod resources;
mod shared_map;
mod snapshot;
mod state;
mod taint;
mod user_data;
pub mod yaml;

pub use self::{
    asg::*, group::*, hash::short_hash, instance_type::*, keys::TemplateTagKind,
    launch_template::*, node::*, pairs::*, priorities::*, quantity::*, resources::*, shared_map::*,
    snapshot::*, state::*, taint::*, user_data::UserData,
};
