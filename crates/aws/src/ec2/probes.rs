//! Calls that show whether IAM allows an action, and change nothing.

use std::{cell::RefCell, collections::BTreeMap};

use nodegroup_tagger_core::{api::ResourceKind, report::Read};
use serde::Deserialize;

use super::{
    client::Ec2,
    instances::ASGS_PER_CALL,
    launch_templates::TemplateVersion,
    wire::{Filter, Form, page_request},
};
use crate::{action::Action, error::Fault};

/// The smallest page that EC2 allows.
const SMALLEST_PAGE: usize = 5;
/// A name that no launch template and no resource is expected to have.
const NO_SUCH_NAME: &str = "nodegroup-tagger-check";

/// Only whether a call succeeds matters here.
#[derive(Deserialize)]
struct AnyReply {}

impl Ec2 {
    /// Without a template it asks for one that does not exist. IAM decides before EC2 looks.
    pub async fn probe_launch_templates(&self, template: Option<&TemplateVersion>) -> Read<()> {
        let made_up = TemplateVersion::new(None, Some(NO_SUCH_NAME.to_owned()), None);
        let form = template.or(made_up.as_ref()).map(TemplateVersion::request);
        self.probe(
            Action::DescribeLaunchTemplateVersions,
            form.unwrap_or_default(),
        )
        .await
    }

    pub async fn probe_tags(&self) -> Read<()> {
        let filter = Filter {
            name: "resource-id",
            values: &[NO_SUCH_NAME],
        };
        self.probe(
            Action::DescribeTags,
            page_request(&[filter], SMALLEST_PAGE, None),
        )
        .await
    }

    /// The id of one resource of each kind that `alsoTag` would tag under these ASGs.
    pub async fn sample_resources(&self, asgs: &[&str]) -> Read<BTreeMap<ResourceKind, String>> {
        let asgs = if asgs.is_empty() {
            &[NO_SUCH_NAME]
        } else {
            asgs
        };
        let texts = RefCell::default();
        let mut samples = BTreeMap::new();
        for asgs in asgs.chunks(ASGS_PER_CALL) {
            for found in self.describe_instances(asgs, &texts).await? {
                if !found.is_persistent {
                    samples.entry(found.kind).or_insert(found.resource.id);
                }
            }
            if !samples.is_empty() {
                break;
            }
        }
        Ok(samples)
    }

    /// A dry run of setting these keys on the resource.
    pub async fn probe_tagging(&self, id: &str, keys: &[String]) -> Read<()> {
        let mut form = vec![
            ("DryRun".to_owned(), "true".to_owned()),
            ("ResourceId.1".to_owned(), id.to_owned()),
        ];
        for (key, number) in keys.iter().zip(1..) {
            form.push((format!("Tag.{number}.Key"), key.clone()));
            form.push((format!("Tag.{number}.Value"), "check".to_owned()));
        }
        self.probe(Action::CreateTags, form).await
    }

    async fn probe(&self, action: Action, form: Form) -> Read<()> {
        let send = || async {
            match self.send::<AnyReply>(action, form.clone()).await {
                Ok(_) => Ok(()),
                Err(Fault::Refused(quote)) if quote.starts_with("DryRunOperation") => Ok(()),
                Err(Fault::NotFound(_)) if action != Action::CreateTags => Ok(()),
                Err(fault) => Err(fault),
            }
        };
        Ok(self.gate.call(action, send).await?)
    }
}
