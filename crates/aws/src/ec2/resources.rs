//! Reads the resources that `alsoTag` applies to, with their tags.
//!
//! One call finds the instances and their attachments: the volumes and network interfaces that are
//! deleted with them. Its reply has only the instances' tags, so further calls read the others.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use nodegroup_tagger_core::{
    api::ResourceKind,
    inventory::{Resource, Texts},
    report::{Problem, Read},
};
use serde::Deserialize;

use super::{
    client::Ec2,
    instances::ASGS_PER_CALL,
    wire::{FILTER_VALUES, Filter, List, items, page_request},
};
use crate::{
    action::Action,
    error::{CallError, Fault},
};

const TAGS_PER_PAGE: usize = 1000;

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

/// The resources, or the reason why they could not be read, by the ASG's name and then by kind.
pub type ResourcesByAsg = BTreeMap<String, BTreeMap<ResourceKind, Read<Arc<Vec<Resource>>>>>;

/// The kinds of resource to read, by the ASG's name.
type WantedKinds = BTreeMap<String, BTreeSet<ResourceKind>>;

/// The result of reading as many ASGs as fit in one call.
#[derive(Default)]
struct Batch {
    /// The resources, by the ASG's name and the kind.
    resources: BTreeMap<(String, ResourceKind), Vec<Resource>>,
    /// If the instances could not be read, no kind of resource is known.
    instances_problem: Option<Problem>,
    /// If only the attachments' tags could not be read, the instances are still known.
    attachments_problem: Option<Problem>,
}

impl Batch {
    fn take(&mut self, asg: &str, kind: ResourceKind) -> Read<Arc<Vec<Resource>>> {
        if let Some(problem) = &self.instances_problem {
            return Err(problem.clone());
        }
        if let Some(problem) = &self.attachments_problem
            && kind != ResourceKind::Instances
        {
            return Err(problem.clone());
        }
        let key = (asg.to_owned(), kind);
        let mut resources = self.resources.remove(&key).unwrap_or_default();
        // EC2 promises no order, and a changing order would keep changing the status.
        resources.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(Arc::new(resources))
    }

    fn attachments(&mut self) -> Vec<&mut Resource> {
        let mut attachments = Vec::new();
        for ((_asg, kind), resources) in &mut self.resources {
            if *kind != ResourceKind::Instances {
                attachments.extend(resources);
            }
        }
        attachments
    }
}

impl Ec2 {
    /// The result has an entry for each ASG and kind that is wanted.
    pub async fn describe_resources(&self, wanted: &WantedKinds) -> ResourcesByAsg {
        // Resources mostly have the same tags, so they share one copy of each text.
        let texts = RefCell::new(Texts::default());
        let asgs: Vec<&str> = wanted.keys().map(String::as_str).collect();
        let mut by_asg = ResourcesByAsg::new();
        for asgs in asgs.chunks(ASGS_PER_CALL) {
            let mut batch = self.read_batch(asgs, wanted, &texts).await;
            for &asg in asgs {
                for &kind in &wanted[asg] {
                    let by_kind = by_asg.entry(asg.to_owned()).or_default();
                    by_kind.insert(kind, batch.take(asg, kind));
                }
            }
        }
        by_asg
    }

    async fn read_batch(
        &self,
        asgs: &[&str],
        wanted: &WantedKinds,
        texts: &RefCell<Texts>,
    ) -> Batch {
        let mut batch = Batch::default();
        let all_found = match self.describe_instances(asgs, texts).await {
            Ok(found) => found,
            Err(error) => {
                batch.instances_problem = Some(error.into());
                return batch;
            }
        };
        for found in all_found {
            let kinds = wanted.get(&found.asg);
            if !found.is_persistent && kinds.is_some_and(|kinds| kinds.contains(&found.kind)) {
                let key = (found.asg, found.kind);
                batch.resources.entry(key).or_default().push(found.resource);
            }
        }
        if let Err(error) = self.fill_in_tags(batch.attachments(), texts).await {
            batch.attachments_problem = Some(error.into());
        }
        batch
    }

    /// Makes several calls at a time, and stops at the first that fails.
    pub(super) async fn fill_in_tags(
        &self,
        mut resources: Vec<&mut Resource>,
        texts: &RefCell<Texts>,
    ) -> Result<(), CallError> {
        stream::iter(resources.chunks_mut(FILTER_VALUES))
            .map(|chunk| self.fill_in_tags_of_chunk(chunk, texts))
            .buffer_unordered(Action::DescribeTags.most_in_flight())
            .try_collect()
            .await
    }

    async fn fill_in_tags_of_chunk(
        &self,
        resources: &mut [&mut Resource],
        texts: &RefCell<Texts>,
    ) -> Result<(), CallError> {
        let ids: Vec<&str> = resources.iter().map(|it| it.id.as_str()).collect();
        let send = |token| self.page_of_tags(&ids, token);
        let mut tags_by_id: HashMap<String, BTreeMap<String, String>> = HashMap::new();
        for tag in self.gate.pages(Action::DescribeTags, send).await? {
            let tags = tags_by_id.entry(tag.resource_id).or_default();
            tags.insert(tag.key, tag.value);
        }
        for resource in resources {
            let tags = tags_by_id.remove(&resource.id).unwrap_or_default();
            resource.tags = texts.borrow_mut().pairs(&tags);
        }
        Ok(())
    }

    /// Returns one page of tags, and the token of the next page.
    async fn page_of_tags(
        &self,
        ids: &[&str],
        token: Option<String>,
    ) -> Result<(Vec<ResourceTag>, Option<String>), Fault> {
        let filter = Filter {
            name: "resource-id",
            values: ids,
        };
        let form = page_request(&[filter], TAGS_PER_PAGE, token);
        let page: TagPage = self.send(Action::DescribeTags, form).await?;
        Ok((items(page.tag_set).collect(), page.next_token))
    }
}
