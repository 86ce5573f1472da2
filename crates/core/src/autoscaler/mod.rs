//! What one policy wants Cluster Autoscaler to know of one group.

mod advice;
mod derive;
mod learn;
mod node_template;

pub use self::{advice::*, learn::*, node_template::*};
