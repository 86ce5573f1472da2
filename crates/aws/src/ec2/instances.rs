//! Finds the instances of ASGs, their volumes, and the network interfaces that are deleted with
//! them.

use std::{cell::RefCell, collections::BTreeMap};

use nodegroup_tagger_core::{
    api::ResourceKind,
    inventory::{Pairs, Resource, Texts},
};
use serde::Deserialize;

use super::{
    client::Ec2,
    wire::{FILTER_VALUES, Filter, List, Tag, items, page_request},
};
use crate::{
    action::Action,
    error::{CallError, Fault},
};

/// EC2 allows 1,000, but such a page is tens of megabytes if the instances have many tags.
const INSTANCES_PER_PAGE: usize = 200;

const LIVE_STATES: [&str; 4] = ["pending", "running", "stopping", "stopped"];

/// Auto Scaling puts the ASG's name in this tag of each instance.
const ASG_TAG: &str = "aws:autoscaling:groupName";

/// The names of the ASGs and the states share one call's allowance of filter values.
pub const ASGS_PER_CALL: usize = FILTER_VALUES - LIVE_STATES.len();

pub struct FoundResource {
    pub asg: String,
    pub kind: ResourceKind,
    /// A volume that outlives its instance, as those of the EBS CSI driver do. It is never tagged.
    pub is_persistent: bool,
    /// Only an instance has its tags. Those of a volume or a network interface are not read yet.
    pub resource: Resource,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstancePage {
    reservation_set: Option<List<Reservation>>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    instances_set: Option<List<Instance>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    instance_id: String,
    tag_set: Option<List<Tag>>,
    block_device_mapping: Option<List<BlockDevice>>,
    network_interface_set: Option<List<Interface>>,
}

#[derive(Deserialize)]
struct BlockDevice {
    ebs: Option<Attachment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interface {
    network_interface_id: Option<String>,
    attachment: Option<Attachment>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment {
    volume_id: Option<String>,
    #[serde(default)]
    delete_on_termination: bool,
}

impl Ec2 {
    /// `asgs` may have at most [`ASGS_PER_CALL`] names.
    pub(super) async fn describe_instances(
        &self,
        asgs: &[&str],
        texts: &RefCell<Texts>,
    ) -> Result<Vec<FoundResource>, CallError> {
        let send = |token| self.page_of_instances(asgs, texts, token);
        self.gate.pages(Action::DescribeInstances, send).await
    }

    /// Returns the resources of one page of instances, and the token of the next page.
    async fn page_of_instances(
        &self,
        asgs: &[&str],
        texts: &RefCell<Texts>,
        token: Option<String>,
    ) -> Result<(Vec<FoundResource>, Option<String>), Fault> {
        let in_asgs = Filter {
            name: &format!("tag:{ASG_TAG}"),
            values: asgs,
        };
        let is_live = Filter {
            name: "instance-state-name",
            values: &LIVE_STATES,
        };
        let form = page_request(&[in_asgs, is_live], INSTANCES_PER_PAGE, token);
        let page: InstancePage = self.send(Action::DescribeInstances, form).await?;

        let mut found = Vec::new();
        for reservation in items(page.reservation_set) {
            for instance in items(reservation.instances_set) {
                found.extend(instance.into_resources(&mut texts.borrow_mut()));
            }
        }
        Ok((found, page.next_token))
    }
}

impl Instance {
    /// Returns the instance itself, and what is attached to it.
    fn into_resources(self, texts: &mut Texts) -> Vec<FoundResource> {
        let tags: BTreeMap<String, String> = items(self.tag_set)
            .map(|tag| (tag.key, tag.value))
            .collect();
        let Some(asg) = tags.get(ASG_TAG) else {
            return Vec::new();
        };

        let mut found = vec![FoundResource {
            asg: asg.clone(),
            kind: ResourceKind::Instances,
            is_persistent: false,
            resource: Resource {
                id: self.instance_id,
                tags: texts.pairs(&tags),
            },
        }];
        for device in items(self.block_device_mapping) {
            if let Some(attachment) = device.ebs
                && let Some(id) = attachment.volume_id
            {
                found.push(FoundResource {
                    is_persistent: !attachment.delete_on_termination,
                    ..FoundResource::attachment(asg, ResourceKind::Volumes, id)
                });
            }
        }
        for interface in items(self.network_interface_set) {
            if let Some(attachment) = interface.attachment
                && attachment.delete_on_termination
                && let Some(id) = interface.network_interface_id
            {
                let kind = ResourceKind::NetworkInterfaces;
                found.push(FoundResource::attachment(asg, kind, id));
            }
        }
        found
    }
}

impl FoundResource {
    fn attachment(asg: &str, kind: ResourceKind, id: String) -> Self {
        let tags = Pairs::default();
        Self {
            asg: asg.to_owned(),
            kind,
            is_persistent: false,
            resource: Resource { id, tags },
        }
    }
}
