//! Tags instances, volumes and network interfaces in place.

use std::collections::BTreeMap;

use nodegroup_tagger_core::report::{Change, Problem};
use serde::Deserialize;

use super::client::Form;
use crate::{
    Action, Aws,
    error::{CallError, Fault},
};

/// EC2 takes 1,000, and advises fewer.
const IDS_PER_WRITE: usize = 250;

#[derive(Deserialize)]
struct Done {}

impl Aws {
    /// Makes changes to EC2 resources, one call for those that need the same. Returns the ids that now hold their
    /// tags, those that no longer exist, and what stopped any others.
    pub async fn tag_resources(&self, changes: &[Change]) -> (Vec<String>, Vec<String>, Result<(), Problem>) {
        // IAM treats each kind apart, so a kind that is denied must not share a call with another.
        let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for changes in changes.chunk_by(|a, b| a.resource == b.resource) {
            let Some(id) = changes[0].resource.as_deref() else { continue };
            let tags: Vec<_> = changes.iter().filter_map(|it| Some((&it.key, &it.want.as_ref()?.value))).collect();
            alike.entry((id.split('-').next(), tags)).or_default().push(id);
        }
        let (mut tagged, mut gone, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
        let mut given_up = None;
        for ((kind, tags), ids) in &alike {
            let mut batches: Vec<_> = ids.chunks(IDS_PER_WRITE).collect();
            while let Some(ids) = batches.pop().filter(|_| given_up != Some(kind)) {
                let Err(error) = self.create_tags(ids, tags).await else {
                    tagged.extend(ids.iter().map(ToString::to_string));
                    continue;
                };
                match (&error.fault, ids) {
                    (Fault::NotFound(_), [id]) => gone.push((*id).to_owned()),
                    (Fault::TooManyTags(_), [id]) => {
                        outcome = Err(Problem::new(error.fault.reason(), format!("{id}: {error}")))
                    }
                    // One such resource fails the whole call.
                    (Fault::NotFound(_) | Fault::TooManyTags(_), _) => {
                        batches.extend(ids.chunks(ids.len().div_ceil(2)))
                    }
                    _ => (outcome, given_up) = (Err(error.into()), Some(kind)),
                }
            }
        }
        (tagged, gone, outcome)
    }

    async fn create_tags(&self, ids: &[&str], tags: &[(&String, &String)]) -> Result<Done, CallError> {
        let mut form: Form = ids.iter().zip(1..).map(|(id, n)| (format!("ResourceId.{n}"), (*id).to_owned())).collect();
        for ((key, value), n) in tags.iter().zip(1..) {
            form.extend([(format!("Tag.{n}.Key"), (*key).clone()), (format!("Tag.{n}.Value"), (*value).clone())]);
        }
        self.gate.call(Action::CreateTags, || self.ec2.send(Action::CreateTags, form.clone())).await
    }
}
