//! Reads instances, and the volumes and network interfaces that die with them.

use std::collections::BTreeMap;

use futures::{TryFutureExt, future::join_all};
use nodegroup_tagger_core::{
    api::ResourceKind,
    inventory::{Resource, Resources},
    report::Problem,
};
use serde::Deserialize;

use super::{List, Tag, client::Form, items};
use crate::{Action, Aws, error::CallError};

/// All filters of one call may have this many values together.
const FILTER_VALUES: usize = 200;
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

impl Instance {
    /// Its ASG's name, and itself with what dies with it. Only its own tags are known here.
    fn resources(self) -> Option<(String, Vec<Resource>)> {
        let tags: BTreeMap<_, _> = items(self.tag_set).map(|tag| (tag.key, tag.value)).collect();
        let asg = tags.get(ASG_TAG)?.clone();
        let volumes =
            items(self.block_device_mapping).filter_map(|it| it.ebs.filter(|ebs| ebs.delete_on_termination)?.volume_id);
        let interfaces = items(self.network_interface_set).filter_map(|it| {
            it.network_interface_id.filter(|_| it.attachment.is_some_and(|it| it.delete_on_termination))
        });
        let attached = volumes
            .map(|id| (id, ResourceKind::Volumes))
            .chain(interfaces.map(|id| (id, ResourceKind::NetworkInterfaces)));
        let attached = attached.map(|(id, kind)| Resource { id, kind, tags: BTreeMap::new() });
        Some((asg, attached.chain([Resource { id: self.instance_id, kind: ResourceKind::Instances, tags }]).collect()))
    }
}

fn filtered(filters: &[(&str, &[&str])], token: Option<String>) -> Form {
    let mut form = vec![("MaxResults".to_owned(), "1000".to_owned())];
    form.extend(token.map(|token| ("NextToken".to_owned(), token)));
    for ((name, values), filter) in filters.iter().zip(1..) {
        form.push((format!("Filter.{filter}.Name"), (*name).to_owned()));
        // These are wildcards to a filter.
        let literal = |value: &str| value.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?");
        form.extend(values.iter().zip(1..).map(|(value, n)| (format!("Filter.{filter}.Value.{n}"), literal(value))));
    }
    form
}

impl Aws {
    /// The resources of the kinds that each ASG name asks for.
    pub(crate) async fn describe_resources(
        &self,
        wanted: &BTreeMap<String, Vec<ResourceKind>>,
    ) -> BTreeMap<String, Resources> {
        let names: Vec<_> = wanted.keys().map(String::as_str).collect();
        let read = async |names: &[&str]| {
            let mut found = self.describe_resources_of(names, wanted).await;
            let resources = |name: &&str| match &mut found {
                Ok(found) => ((*name).to_owned(), Resources::Read(found.remove(*name).unwrap_or_default())),
                Err(problem) => ((*name).to_owned(), Resources::Unreadable(problem.clone())),
            };
            names.iter().map(resources).collect::<Vec<_>>()
        };
        join_all(names.chunks(FILTER_VALUES - LIVE_STATES.len()).map(read)).await.into_iter().flatten().collect()
    }

    async fn describe_resources_of(
        &self,
        asgs: &[&str],
        wanted: &BTreeMap<String, Vec<ResourceKind>>,
    ) -> Result<BTreeMap<String, Vec<Resource>>, Problem> {
        let page = |token| {
            let form = filtered(&[(&format!("tag:{ASG_TAG}"), asgs), ("instance-state-name", &LIVE_STATES)], token);
            self.ec2.send(Action::DescribeInstances, form).map_ok(|page: InstancePage| {
                let instances = items(page.reservation_set).flat_map(|reservation| items(reservation.instances_set));
                (instances.filter_map(Instance::resources).collect(), page.next_token)
            })
        };
        let mut found: BTreeMap<String, Vec<Resource>> = BTreeMap::new();
        for (asg, resources) in self.gate.pages(Action::DescribeInstances, page).await? {
            let Some(kinds) = wanted.get(&asg) else { continue };
            found.entry(asg).or_default().extend(resources.into_iter().filter(|it| kinds.contains(&it.kind)));
        }
        // EC2 promises no order, and the status must rest.
        found.values_mut().for_each(|resources| resources.sort_by(|a, b| (a.kind, &a.id).cmp(&(b.kind, &b.id))));

        let mut attached: Vec<_> =
            found.values_mut().flatten().filter(|it| it.kind != ResourceKind::Instances).collect();
        let filled = join_all(attached.chunks_mut(FILTER_VALUES).map(|batch| self.fill_in_tags(batch))).await;
        filled.into_iter().collect::<Result<(), _>>()?;
        Ok(found)
    }

    async fn fill_in_tags(&self, resources: &mut [&mut Resource]) -> Result<(), CallError> {
        let ids: Vec<_> = resources.iter().map(|resource| resource.id.as_str()).collect();
        let page = |token| {
            let reply = self.ec2.send(Action::DescribeTags, filtered(&[("resource-id", &ids)], token));
            reply.map_ok(|page: TagPage| (items(page.tag_set).collect(), page.next_token))
        };
        let tags = self.gate.pages(Action::DescribeTags, page).await?;
        let mut by_id: BTreeMap<_, _> = resources.iter_mut().map(|it| (it.id.as_str(), &mut it.tags)).collect();
        for ResourceTag { resource_id, key, value } in tags {
            by_id.get_mut(resource_id.as_str()).map(|tags| tags.insert(key, value));
        }
        Ok(())
    }
}
