//! Reads instances, and the volumes and network interfaces that die with them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use nodegroup_tagger_core::{
    api::ResourceKind,
    inventory::{Pairs, Resource, Texts},
    report::{Problem, Read},
};
use serde::Deserialize;

use super::{
    client::Ec2,
    wire::{FILTER_VALUES, List, Tag, filtered, items},
};
use crate::{action::Action, error::CallError};

/// A page of a thousand instances with many tags is tens of megabytes.
const INSTANCES_PER_PAGE: usize = 200;
const TAGS_PER_PAGE: usize = 1000;
const LIVE_STATES: [&str; 4] = ["pending", "running", "stopping", "stopped"];
const ASG_TAG: &str = "aws:autoscaling:groupName";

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
    block_device_mapping: Option<List<Mapping>>,
    network_interface_set: Option<List<Interface>>,
}

#[derive(Deserialize)]
struct Mapping {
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TagPage {
    tag_set: Option<List<ResourceTag>>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ResourceTag {
    resource_id: String,
    key: String,
    #[serde(default)]
    value: String,
}

/// By the ASG's name and the kind.
pub type ResourcesByAsg = BTreeMap<String, BTreeMap<ResourceKind, Read<Arc<Vec<Resource>>>>>;

impl Instance {
    /// Itself and what dies with it, each with its ASG's name. Only its own tags are known here.
    fn resources(self, texts: &mut Texts) -> Vec<((String, ResourceKind), Resource)> {
        let tags: BTreeMap<_, _> = items(self.tag_set)
            .map(|tag| (tag.key, tag.value))
            .collect();
        let Some(asg) = tags.get(ASG_TAG) else {
            return Vec::new();
        };
        let volumes = items(self.block_device_mapping)
            .filter_map(|it| it.ebs.filter(|ebs| ebs.delete_on_termination)?.volume_id);
        let interfaces = items(self.network_interface_set).filter_map(|it| {
            it.network_interface_id
                .filter(|_| it.attachment.is_some_and(|it| it.delete_on_termination))
        });
        let attached = volumes
            .map(|id| (ResourceKind::Volumes, id, Pairs::default()))
            .chain(interfaces.map(|id| (ResourceKind::NetworkInterfaces, id, Pairs::default())));
        let all = attached.chain([(
            ResourceKind::Instances,
            self.instance_id,
            texts.pairs(&tags),
        )]);
        all.map(|(kind, id, tags)| ((asg.clone(), kind), Resource { id, tags }))
            .collect()
    }
}

impl Ec2 {
    /// The resources of the kinds that each ASG name asks for.
    pub async fn describe_resources(
        &self,
        wanted: &BTreeMap<String, BTreeSet<ResourceKind>>,
    ) -> ResourcesByAsg {
        let (texts, mut all) = (RefCell::new(Texts::default()), ResourcesByAsg::new());
        for asgs in wanted
            .keys()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .chunks(FILTER_VALUES - LIVE_STATES.len())
        {
            let (mut found, instances_read) = match self.describe_instances(asgs, &texts).await {
                Ok(found) => (found, Ok(())),
                Err(error) => (BTreeMap::new(), Err(Problem::from(error))),
            };
            found
                .retain(|(asg, kind), _| wanted.get(asg).is_some_and(|kinds| kinds.contains(kind)));
            let attached = found
                .iter_mut()
                .filter(|((_, kind), _)| *kind != ResourceKind::Instances);
            let mut attached = attached
                .flat_map(|(_, resources)| resources)
                .collect::<Vec<_>>();
            let filling = stream::iter(attached.chunks_mut(FILTER_VALUES))
                .map(|some| self.fill_in_tags(some, &texts));
            let filled = filling
                .buffer_unordered(Action::DescribeTags.most_in_flight())
                .try_collect::<()>()
                .await;
            let attached_read = instances_read.clone().and(filled.map_err(Problem::from));

            for (asg, kind) in asgs
                .iter()
                .flat_map(|asg| wanted[*asg].iter().map(|kind| ((*asg).to_owned(), *kind)))
            {
                let read = if kind == ResourceKind::Instances {
                    &instances_read
                } else {
                    &attached_read
                };
                let resources = found.remove(&(asg.clone(), kind)).unwrap_or_default();
                all.entry(asg)
                    .or_default()
                    .insert(kind, read.clone().map(|()| Arc::new(resources)));
            }
        }
        all
    }

    async fn describe_instances(
        &self,
        asgs: &[&str],
        texts: &RefCell<Texts>,
    ) -> Result<BTreeMap<(String, ResourceKind), Vec<Resource>>, CallError> {
        let page = |token| {
            let filters = [
                (&*format!("tag:{ASG_TAG}"), asgs),
                ("instance-state-name", &LIVE_STATES),
            ];
            self.send(
                Action::DescribeInstances,
                filtered(&filters, INSTANCES_PER_PAGE, token),
            )
            .map_ok(|page: InstancePage| {
                let instances = items(page.reservation_set)
                    .flat_map(|reservation| items(reservation.instances_set));
                (
                    instances
                        .flat_map(|it| it.resources(&mut texts.borrow_mut()))
                        .collect(),
                    page.next_token,
                )
            })
        };
        let mut found = BTreeMap::<_, Vec<Resource>>::new();
        for (place, resource) in self.gate.pages(Action::DescribeInstances, page).await? {
            found.entry(place).or_default().push(resource);
        }
        // EC2 promises no order, and the status must rest.
        for resources in found.values_mut() {
            resources.sort_by(|a, b| a.id.cmp(&b.id));
        }
        Ok(found)
    }

    async fn fill_in_tags(
        &self,
        resources: &mut [&mut Resource],
        texts: &RefCell<Texts>,
    ) -> Result<(), CallError> {
        let ids: Vec<_> = resources
            .iter()
            .map(|resource| resource.id.as_str())
            .collect();
        let page = |token| {
            let reply = self.send(
                Action::DescribeTags,
                filtered(&[("resource-id", &ids)], TAGS_PER_PAGE, token),
            );
            reply.map_ok(|page: TagPage| (items(page.tag_set).collect(), page.next_token))
        };
        let mut by_id = HashMap::<_, BTreeMap<_, _>>::new();
        for ResourceTag {
            resource_id,
            key,
            value,
        } in self.gate.pages(Action::DescribeTags, page).await?
        {
            by_id.entry(resource_id).or_default().insert(key, value);
        }
        for resource in resources {
            resource.tags = texts
                .borrow_mut()
                .pairs(&by_id.remove(&resource.id).unwrap_or_default());
        }
        Ok(())
    }
}
