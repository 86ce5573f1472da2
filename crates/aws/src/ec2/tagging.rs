//! Tags instances, volumes and network interfaces in place.

use std::collections::BTreeMap;

use nodegroup_tagger_core::sync::Failure;
use serde::Deserialize;

use super::{client::Ec2, wire::Form};
use crate::action::Action;

#[derive(Deserialize)]
struct Done {}

impl Ec2 {
    pub async fn create_tags(
        &self,
        ids: &[String],
        tags: &BTreeMap<String, String>,
    ) -> Result<(), Failure> {
        let mut form: Form = ids
            .iter()
            .zip(1..)
            .map(|(id, n)| (format!("ResourceId.{n}"), id.clone()))
            .collect();
        for ((key, value), n) in tags.iter().zip(1..) {
            form.extend([
                (format!("Tag.{n}.Key"), key.clone()),
                (format!("Tag.{n}.Value"), value.clone()),
            ]);
        }
        self.gate
            .call(Action::CreateTags, || {
                self.send::<Done>(Action::CreateTags, form.clone())
            })
            .await?;
        Ok(())
    }
}
