//! The `NodeGroupTagState` objects.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions},
};
use nodegroup_tagger_core::{
    api::{NodeGroupTagState, StateSpec, StateStatus},
    inventory::{AsgId, Cluster, States, StatusDigest, StoredState, UnusableState, index_states},
    report::{Problem, Read, Reason, clip},
    sync::StateListing,
};
use serde::Deserialize;
use serde_json::Value;

use super::calls::{self, CONTROLLER, limited};

/// One with a full report takes a third of a megabyte while it is parsed.
const STATES_PER_PAGE: u32 = 20;

/// A state that is in `known` at the same version is shared rather than held twice.
pub async fn list(client: &Client, cluster: &Cluster, known: &States) -> Read<StateListing> {
    let (api, began) = (calls::untyped::<NodeGroupTagState>(client), Instant::now());
    let keep = |object: DynamicObject| {
        let is_same = |it: &&Arc<StoredState>| {
            (&it.metadata.uid, &it.metadata.resource_version)
                == (&object.metadata.uid, &object.metadata.resource_version)
        };
        let known = known
            .get(&AsgId::of_state(&object.name_any()))
            .filter(is_same)
            .cloned();
        known.unwrap_or_else(|| Arc::new(read(object, cluster)))
    };
    match calls::list(&api, ListParams::default().limit(STATES_PER_PAGE), keep).await {
        Ok(states) => Ok(StateListing {
            states: index_states(states),
            began,
        }),
        // Without the CRD there is no record, and so nothing to release.
        Err(failure) if failure.is_not_found() => Ok(StateListing {
            states: States::new(),
            began,
        }),
        Err(failure) => Err(failure.problem("list NodeGroupTagStates")),
    }
}

fn read(object: DynamicObject, cluster: &Cluster) -> StoredState {
    let spec = read_spec(&object.name_any(), &object.data["spec"], cluster);
    let status = StateStatus::deserialize(&object.data["status"]).ok();
    StoredState {
        metadata: slim(object.metadata),
        spec,
        status: status.as_ref().map(StatusDigest::of),
    }
}

fn read_spec(name: &str, spec: &Value, cluster: &Cluster) -> Result<StateSpec, UnusableState> {
    let unusable = |cause: String, owners| {
        let message = format!(
            "NodeGroupTagState {name} {cause}, so this ASG is left alone. \
             To go on with the live tags taken as found, run: kubectl delete ngts {name}"
        );
        Err(UnusableState {
            problem: Problem::new(Reason::UnreadableState, message),
            owners,
        })
    };
    if let Some(other) = spec["clusterArn"]
        .as_str()
        .filter(|arn| *arn != cluster.arn)
    {
        return unusable(
            format!("belongs to another cluster ({:?})", clip(other, 300)),
            BTreeSet::new(),
        );
    }
    match serde_path_to_error::deserialize::<_, StateSpec>(spec) {
        Ok(spec) if AsgId::of_arn(&spec.asg_arn) != AsgId::of_state(name) => {
            unusable("is not named after its ASG".to_owned(), BTreeSet::new())
        }
        Ok(spec) => Ok(spec),
        Err(error) => {
            let entries = spec["ledger"]
                .as_object()
                .into_iter()
                .flat_map(|ledger| ledger.values());
            let owners = entries
                .map(|entry| &entry["owner"])
                .chain([&spec["priorityOwner"]]);
            let owners = owners
                .filter_map(|owner: &Value| Some(owner["policy"].as_str()?.to_owned()))
                .collect();
            let cause = clip(&error.to_string(), 300);
            unusable(
                format!("cannot be read ({cause}); a newer release may have written it"),
                owners,
            )
        }
    }
}

/// An update without `managedFields` leaves them as they are.
fn slim(metadata: ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        managed_fields: None,
        ..metadata
    }
}

pub async fn store(client: &Client, state: &NodeGroupTagState) -> Result<ObjectMeta, Problem> {
    let (api, name) = (
        Api::<NodeGroupTagState>::all(client.clone()),
        state.name_any(),
    );
    let parameters = PostParams {
        field_manager: Some(CONTROLLER.to_owned()),
        ..PostParams::default()
    };
    let reply = match state.metadata.resource_version {
        None => limited(api.create(&parameters, state)).await,
        Some(_) => limited(api.replace(&name, &parameters, state)).await,
    };
    let reply =
        reply.map_err(|failure| failure.problem(&format!("write NodeGroupTagState {name}")))?;
    if reply.spec != state.spec {
        let message = format!(
            "the API server changed NodeGroupTagState {name} as it stored it. Upgrade the CRDs to this release's."
        );
        return Err(Problem::new(Reason::KubernetesError, message));
    }
    Ok(slim(reply.metadata))
}

pub async fn delete(client: &Client, state: &ObjectMeta) -> Result<(), Problem> {
    let (api, name) = (
        Api::<NodeGroupTagState>::all(client.clone()),
        state.name.as_deref().unwrap_or_default(),
    );
    let preconditions = Preconditions {
        uid: state.uid.clone(),
        resource_version: state.resource_version.clone(),
    };
    match limited(api.delete(name, &DeleteParams::default().preconditions(preconditions))).await {
        Err(failure) if !failure.is_not_found() => {
            Err(failure.problem(&format!("delete NodeGroupTagState {name}")))
        }
        _ => Ok(()),
    }
}
