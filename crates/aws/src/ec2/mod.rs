//! The few EC2 calls that are needed, signed and parsed here. aws-sdk-ec2 takes over 8 GB of memory to build.

mod client;
mod instance_types;
mod launch_templates;
mod resources;
mod tagging;
mod wire;

pub use self::{
    client::{Ec2, default_endpoint},
    instance_types::TYPES_PER_CALL,
    launch_templates::TemplateVersion,
    resources::ResourcesByAsg,
};
