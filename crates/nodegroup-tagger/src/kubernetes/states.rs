//! The `NodeGroupTagState` objects, as a list finds them.

use std::collections::{BTreeMap, BTreeSet};

use kube::{
    Client, ResourceExt,
    api::{DynamicObject, ObjectMeta},
};
use nodegroup_tagger_core::{
    api::{NodeGroupTagState, StateSpec, StateStatus},
    inventory::{Cluster, state},
    report::{Problem, Reason, clip},
};
use serde::Deserialize;
use serde_json::Value;

use super::calls::{self, Failure};

pub enum Listed {
    Ours(Box<NodeGroupTagState>),
    /// Never written or deleted, and its ASG is left alone.
    Unusable {
        problem: Problem,
        owners: BTreeSet<String>,
    },
}

impl Listed {
    pub fn spec(&self) -> Option<&StateSpec> {
        match self {
            Self::Ours(object) => Some(&object.spec),
            Self::Unusable { .. } => None,
        }
    }

    /// The policies that may have something left to release here.
    pub fn owners(&self) -> BTreeSet<&str> {
        match self {
            Self::Ours(object) => state::owners(&object.spec).collect(),
            Self::Unusable { owners, .. } => owners.iter().map(String::as_str).collect(),
        }
    }
}

/// By name.
pub type Listing = BTreeMap<String, Listed>;

/// The usable states, by name.
pub fn ours(listing: &Listing) -> impl Iterator<Item = (&String, &StateSpec)> {
    listing.iter().filter_map(|(name, listed)| Some((name, listed.spec()?)))
}

pub async fn list(client: &Client, cluster: &Cluster) -> Result<Listing, Failure> {
    let api = calls::untyped::<NodeGroupTagState>(client);
    Ok(calls::list(&api, |object| (object.name_any(), read(object, cluster))).await?.into_iter().collect())
}

fn read(object: DynamicObject, cluster: &Cluster) -> Listed {
    let (name, spec) = (object.name_any(), &object.data["spec"]);
    let unusable = |cause: String, owners| {
        let message = format!(
            "NodeGroupTagState {name} {cause}, so this ASG is left alone. \
             To go on with the live tags taken as found, run: kubectl delete ngts {name}"
        );
        Listed::Unusable { problem: Problem::new(Reason::UnreadableState, message), owners }
    };
    if let Some(other) = spec["clusterArn"].as_str().filter(|arn| *arn != cluster.arn) {
        return unusable(format!("belongs to another cluster ({:?})", clip(other, 300)), BTreeSet::new());
    }
    match serde_path_to_error::deserialize::<_, StateSpec>(spec) {
        Ok(spec) if state::name(&spec.node_group, &spec.asg_arn) != name => {
            unusable("is not named after its node group and ASG".to_owned(), BTreeSet::new())
        }
        Ok(spec) => {
            let status = StateStatus::deserialize(&object.data["status"]).ok();
            Listed::Ours(Box::new(NodeGroupTagState { metadata: slim(object.metadata), spec, status }))
        }
        Err(error) => {
            let entries = spec["ledger"].as_object().into_iter().flat_map(|ledger| ledger.values());
            let owners = entries.map(|entry| &entry["owner"]).chain([&spec["priorityOwner"]]);
            let owners = owners.filter_map(|owner: &Value| Some(owner["policy"].as_str()?.to_owned())).collect();
            let cause = clip(&error.to_string(), 300);
            unusable(format!("cannot be read ({cause}); a newer release may have written it"), owners)
        }
    }
}

/// An update without `managedFields` leaves them as they are.
pub fn slim(metadata: ObjectMeta) -> ObjectMeta {
    ObjectMeta { managed_fields: None, ..metadata }
}
