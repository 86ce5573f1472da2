//! Writes tags to existing instances, volumes and network interfaces.

use std::collections::BTreeMap;

use nodegroup_tagger_core::sync::Failure;
use serde::Deserialize;

use super::{client::Ec2, wire::Form};
use crate::action::Action;

/// A successful reply holds nothing that we need.
#[derive(Deserialize)]
struct Reply {}

impl Ec2 {
    /// `on_sent` is called each time that an attempt has got past the rate limit.
    pub async fn create_tags(
        &self,
        ids: &[String],
        tags: &BTreeMap<String, String>,
        on_sent: &dyn Fn(),
    ) -> Result<(), Failure> {
        let mut form = Form::new();
        for (id, number) in ids.iter().zip(1..) {
            form.push((format!("ResourceId.{number}"), id.clone()));
        }
        for ((key, value), number) in tags.iter().zip(1..) {
            form.push((format!("Tag.{number}.Key"), key.clone()));
            form.push((format!("Tag.{number}.Value"), value.clone()));
        }
        let send = || {
            on_sent();
            self.send::<Reply>(Action::CreateTags, form.clone())
        };
        self.gate.call(Action::CreateTags, send).await?;
        Ok(())
    }
}
