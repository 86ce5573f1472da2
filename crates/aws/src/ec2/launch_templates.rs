//! Reads launch templates.

use nodegroup_tagger_core::{
    inventory::{CpuOptions, LaunchTemplate, UserData},
    report::{Problem, Reason},
};
use serde::Deserialize;

use super::{
    client::Ec2,
    wire::{Form, List, Tag, items},
};
use crate::action::Action;

/// One version of a launch template, as a group names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TemplateVersion {
    /// The request's parameter that takes `template`, which is either an id or a name.
    parameter: &'static str,
    template: String,
    version: String,
}

impl TemplateVersion {
    /// Returns `None` if there is neither an id nor a name.
    pub fn new(id: Option<String>, name: Option<String>, version: Option<String>) -> Option<Self> {
        let (parameter, template) = match id {
            Some(id) => ("LaunchTemplateId", id),
            None => ("LaunchTemplateName", name?),
        };
        Some(Self {
            parameter,
            template,
            version: version.unwrap_or_else(|| "$Default".to_owned()),
        })
    }

    /// A numbered version never changes, whereas `$Latest` and `$Default` can move to another.
    pub fn is_numbered(&self) -> bool {
        !self.version.starts_with('$')
    }

    pub(super) fn request(&self) -> Form {
        vec![
            (self.parameter.to_owned(), self.template.clone()),
            ("LaunchTemplateVersion.1".to_owned(), self.version.clone()),
        ]
    }

    fn problem(&self, reason: Reason, cause: &str) -> Problem {
        let template = &self.template;
        let version = &self.version;
        let message = format!("launch template {template}, version {version}: {cause}");
        Problem::new(reason, message)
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
    block_device_mapping_set: Option<List<BlockDevice>>,
    tag_specification_set: Option<List<TagSpecification>>,
    metadata_options: Option<MetadataOptions>,
    network_interface_set: Option<List<Interface>>,
    #[serde(default)]
    cpu_options: Cpus,
    user_data: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cpus {
    core_count: Option<u32>,
    threads_per_core: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interface {
    interface_type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockDevice {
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
        let action = Action::DescribeLaunchTemplateVersions;
        let send = || self.send::<Reply>(action, wanted.request());
        let reply = match self.gate.call(action, send).await {
            Ok(reply) => reply,
            Err(error) => return Err(wanted.problem(error.fault.reason(), &error.to_string())),
        };
        match items(reply.launch_template_version_set).next() {
            Some(version) => Ok(version.launch_template_data.into()),
            None => Err(wanted.problem(Reason::AwsError, "EC2 has no such version.")),
        }
    }
}

impl From<Data> for LaunchTemplate {
    fn from(data: Data) -> Self {
        let instance_tags = items(data.tag_specification_set)
            .filter(TagSpecification::is_for_instances)
            .flat_map(|specification| items(specification.tag_set))
            .map(|tag| (tag.key, tag.value))
            .collect();
        let disks = items(data.block_device_mapping_set)
            .filter_map(BlockDevice::name_and_size)
            .collect();
        let efa_interfaces = items(data.network_interface_set).filter(Interface::is_efa);
        let user_data = match &data.user_data {
            Some(encoded) => UserData::from_base64(encoded),
            None => UserData::default(),
        };
        Self {
            instance_tags,
            disks,
            instance_type: data.instance_type,
            efa_interfaces: efa_interfaces.count() as u32,
            cpu_options: CpuOptions {
                cores: data.cpu_options.core_count,
                threads_per_core: data.cpu_options.threads_per_core,
            },
            user_data,
            metadata_tags: data.metadata_options.is_some_and(|it| it.exposes_tags()),
        }
    }
}

impl TagSpecification {
    fn is_for_instances(&self) -> bool {
        self.resource_type.as_deref() == Some("instance")
    }
}

impl BlockDevice {
    /// Returns `None` unless the device is an EBS volume. The size is in GiB, if it is set.
    fn name_and_size(self) -> Option<(String, Option<u32>)> {
        Some((self.device_name?, self.ebs?.volume_size))
    }
}

impl Interface {
    fn is_efa(&self) -> bool {
        matches!(self.interface_type.as_deref(), Some("efa" | "efa-only"))
    }
}

impl MetadataOptions {
    fn exposes_tags(&self) -> bool {
        self.instance_metadata_tags.as_deref() == Some("enabled")
    }
}
