//! Reading and writing the `NodeGroupTagState` objects.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams, PostParams, Preconditions},
};
use nodegroup_tagger_core::{
    api::{NodeGroupTagState, StateSpec, StateStatus},
    inventory::{
        AsgId, Cluster, EntryPool, States, StatusDigest, StoredSpec, StoredState, UnusableState,
        asg_of_state, index_states,
    },
    report::{Problem, Read, Reason, ShellCommand, clip},
    sync::StateListing,
};
use serde::Deserialize;
use serde_json::Value;

use super::calls::{self, CONTROLLER, limited};

/// A state with a full report takes a third of a megabyte while it is parsed.
const STATES_PER_PAGE: u32 = 20;

/// A state that is in `known` at the same version is shared rather than held twice.
pub async fn list(client: &Client, cluster: &Cluster, known: &States) -> Read<StateListing> {
    let began = Instant::now();
    let mut pool = EntryPool::default();
    let states = list_objects(client, |object| {
        match known.get(&asg_of_state(&object.metadata)) {
            Some(state) if is_same_version(&state.metadata, &object.metadata) => state.clone(),
            _ => Arc::new(parse(object, cluster, &mut pool)),
        }
    })
    .await?;
    Ok(StateListing {
        states: index_states(states),
        began,
    })
}

/// The policies that own something in any state, whichever cluster that state is of.
pub async fn list_owners(client: &Client) -> Read<BTreeSet<String>> {
    let owners = list_objects(client, |object| owners_named_in(&object.data["spec"])).await?;
    Ok(owners.into_iter().flatten().collect())
}

async fn list_objects<T>(client: &Client, keep: impl FnMut(DynamicObject) -> T) -> Read<Vec<T>> {
    let api = calls::untyped::<NodeGroupTagState>(client);
    match calls::list(&api, ListParams::default().limit(STATES_PER_PAGE), keep).await {
        Ok(kept) => Ok(kept),
        // Without the CRD there is no record, and so nothing to release.
        Err(failure) if failure.is_not_found() => Ok(Vec::new()),
        Err(failure) => Err(failure.problem("list NodeGroupTagStates")),
    }
}

fn is_same_version(one: &ObjectMeta, other: &ObjectMeta) -> bool {
    one.uid == other.uid && one.resource_version == other.resource_version
}

fn parse(object: DynamicObject, cluster: &Cluster, pool: &mut EntryPool) -> StoredState {
    let spec = parse_spec(&object.name_any(), &object.data["spec"], cluster);
    let status = StateStatus::deserialize(&object.data["status"]).ok();
    StoredState {
        metadata: without_managed_fields(object.metadata),
        spec: spec.map(|spec| StoredSpec::new(spec, pool)),
        status: status.as_ref().map(StatusDigest::of),
    }
}

fn parse_spec(name: &str, spec: &Value, cluster: &Cluster) -> Result<StateSpec, UnusableState> {
    if let Some(arn) = spec["clusterArn"].as_str()
        && arn != cluster.arn
    {
        let cause = format!("belongs to another cluster ({:?})", clip(arn, 300));
        return Err(unusable(name, &cause, BTreeSet::new()));
    }
    match serde_path_to_error::deserialize::<_, StateSpec>(spec) {
        Ok(parsed) if AsgId::of_arn(&parsed.asg_arn) == AsgId::of_state(name) => Ok(parsed),
        Ok(_) => Err(unusable(
            name,
            "is not named after its ASG",
            BTreeSet::new(),
        )),
        Err(error) => {
            let error = clip(&error.to_string(), 300);
            let cause = format!("cannot be read ({error}); a newer release may have written it");
            Err(unusable(name, &cause, owners_named_in(spec)))
        }
    }
}

fn unusable(name: &str, cause: &str, owners: BTreeSet<String>) -> UnusableState {
    let message = format!(
        "NodeGroupTagState {name} {cause}, so this ASG is left alone. If you delete this state, \
         the controller starts again from the ASG's present tags, and can no longer put back the \
         values that it overwrote. To delete it, run"
    );
    let command = ShellCommand::new(["kubectl", "delete", "ngts", name]);
    UnusableState {
        problem: Problem::new(Reason::UnreadableState, message).with_command(command),
        owners,
    }
}

/// The policies that a spec names as owners, as far as that can be told without parsing all of it.
/// What a policy left behind under `Retain` does not count.
fn owners_named_in(spec: &Value) -> BTreeSet<String> {
    let mut owners = vec![&spec["priorityOwner"]];
    if let Some(ledger) = spec["ledger"].as_object() {
        owners.extend(ledger.values().map(|entry| &entry["owner"]));
    }
    owners
        .into_iter()
        .filter(|owner| owner["dormant"] != true)
        .filter_map(|owner| owner["policy"].as_str())
        .map(str::to_owned)
        .collect()
}

/// `managedFields` are large, and an update that lacks them leaves them as they are.
fn without_managed_fields(metadata: ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        managed_fields: None,
        ..metadata
    }
}

/// Creates the state, or replaces the version that it names. Returns the new version's metadata.
pub async fn store(client: &Client, state: &NodeGroupTagState) -> Result<ObjectMeta, Problem> {
    let api = Api::<NodeGroupTagState>::all(client.clone());
    let name = state.name_any();
    let parameters = PostParams {
        field_manager: Some(CONTROLLER.to_owned()),
        ..PostParams::default()
    };
    let reply = match state.metadata.resource_version {
        None => limited(api.create(&parameters, state)).await,
        Some(_) => limited(api.replace(&name, &parameters, state)).await,
    };
    let stored = reply.map_err(|it| it.problem(&format!("write NodeGroupTagState {name}")))?;
    // An older CRD silently drops the fields that it does not know.
    if stored.spec != state.spec {
        let message = format!(
            "the API server did not store NodeGroupTagState {name} as it was sent. Upgrade the \
             CRDs to those of this release."
        );
        return Err(Problem::new(Reason::KubernetesError, message));
    }
    Ok(without_managed_fields(stored.metadata))
}

/// Deletes the version that `state` names, and no other.
pub async fn delete(client: &Client, state: &ObjectMeta) -> Result<(), Problem> {
    let api = Api::<NodeGroupTagState>::all(client.clone());
    let name = state.name.as_deref().unwrap_or_default();
    let parameters = DeleteParams::default().preconditions(Preconditions {
        uid: state.uid.clone(),
        resource_version: state.resource_version.clone(),
    });
    match limited(api.delete(name, &parameters)).await {
        Err(failure) if !failure.is_not_found() => {
            Err(failure.problem(&format!("delete NodeGroupTagState {name}")))
        }
        _ => Ok(()),
    }
}
