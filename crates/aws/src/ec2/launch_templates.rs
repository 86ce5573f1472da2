//! Launch templates.

use nodegroup_tagger_core::{
    inventory::{LaunchTemplate, UserData},
    report::{Problem, Reason},
};
use serde::Deserialize;

use super::{
    client::Ec2,
    wire::{List, Tag, items},
};
use crate::action::Action;

/// One version of a launch template, as a group names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TemplateVersion {
    parameter: &'static str,
    template: String,
    version: String,
}

impl TemplateVersion {
    pub fn new(id: Option<String>, name: Option<String>, version: Option<String>) -> Option<Self> {
        let (parameter, template) = id
            .map(|id| ("LaunchTemplateId", id))
            .or(name.map(|n| ("LaunchTemplateName", n)))?;
        Some(Self {
            parameter,
            template,
            version: version.unwrap_or_else(|| "$Default".to_owned()),
        })
    }

    /// `$Latest` and `$Default` move; a numbered version never changes.
    pub fn is_numbered(&self) -> bool {
        !self.version.starts_with('$')
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    launch_template_version_set: Option<List<Version>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    #[serde(default)]
    launch_template_data: Data,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    instance_type: Option<String>,
    block_device_mapping_set: Option<List<Mapping>>,
    tag_specification_set: Option<List<TagSpecification>>,
    metadata_options: Option<MetadataOptions>,
    network_interface_set: Option<List<Interface>>,
    user_data: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interface {
    interface_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mapping {
    device_name: Option<String>,
    ebs: Option<Ebs>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ebs {
    volume_size: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TagSpecification {
    resource_type: Option<String>,
    tag_set: Option<List<Tag>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MetadataOptions {
    instance_metadata_tags: Option<String>,
}

impl Ec2 {
    pub async fn describe_launch_template(
        &self,
        wanted: &TemplateVersion,
    ) -> Result<LaunchTemplate, Problem> {
        let TemplateVersion {
            parameter,
            template,
            version,
        } = wanted;
        let problem = |reason, cause| {
            Problem::new(
                reason,
                format!("launch template {template}, version {version}: {cause}"),
            )
        };
        let form = vec![
            (parameter.to_string(), template.clone()),
            ("LaunchTemplateVersion.1".to_owned(), version.clone()),
        ];
        let action = Action::DescribeLaunchTemplateVersions;
        let reply = self
            .gate
            .call(action, || self.send::<Reply>(action, form.clone()))
            .await;
        let reply = reply.map_err(|error| problem(error.fault.reason(), error.to_string()))?;
        let found = items(reply.launch_template_version_set).next();
        let found = found
            .ok_or_else(|| problem(Reason::AwsError, "EC2 has no such version.".to_owned()))?;
        Ok(found.launch_template_data.into())
    }
}

impl From<Data> for LaunchTemplate {
    fn from(data: Data) -> Self {
        let for_instances = items(data.tag_specification_set)
            .filter(|s| s.resource_type.as_deref() == Some("instance"));
        Self {
            instance_tags: for_instances
                .flat_map(|spec| items(spec.tag_set))
                .map(|tag| (tag.key, tag.value))
                .collect(),
            disks: items(data.block_device_mapping_set)
                .filter_map(|mapping| Some((mapping.device_name?, mapping.ebs?.volume_size)))
                .collect(),
            instance_type: data.instance_type,
            efa_interfaces: items(data.network_interface_set)
                .filter(|it| matches!(it.interface_type.as_deref(), Some("efa" | "efa-only")))
                .count() as u32,
            user_data: data
                .user_data
                .as_deref()
                .map(UserData::from_base64)
                .unwrap_or_default(),
            metadata_tags: data
                .metadata_options
                .and_then(|o| o.instance_metadata_tags)
                .is_some_and(|s| s == "enabled"),
        }
    }
}
