//! The few EC2 calls that the controller needs.
//!
//! They are signed and parsed here, because aws-sdk-ec2 takes over 8 GB of memory to build.

mod asg_resources;
mod client;
mod endpoint;
mod instance_types;
mod instances;
mod launch_templates;
mod probes;
mod resources;
mod tagging;
mod wire;

pub use self::{
    asg_resources::AsgResources, client::Ec2, endpoint::default_endpoint,
    instance_types::TYPES_PER_CALL, launch_templates::TemplateVersion, resources::ResourcesByAsg,
};
