//! The few EC2 calls that are needed, signed and parsed here. aws-sdk-ec2 takes over 8 GB of memory to build.

mod client;
mod resources;
mod tagging;
mod templates;

use serde::Deserialize;

pub use self::{
    client::{Client, default_endpoint},
    templates::TemplateVersion,
};

/// How EC2 writes a list.
#[derive(Deserialize)]
struct List<T> {
    #[serde(default = "Vec::new")]
    item: Vec<T>,
}

fn items<T>(list: Option<List<T>>) -> impl Iterator<Item = T> {
    list.into_iter().flat_map(|list| list.item)
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    #[serde(default)]
    value: String,
}
