//! Picks the policies out of Kubernetes manifests, and refuses what the API server would.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail, ensure};
use kube::{Resource, api::ObjectMeta};
use nodegroup_tagger_core::{
    api::{NodeGroupTagPolicy, NodeGroupTagState, RELEASE_RETAINED},
    policy::{Field, Invalid, Policy},
};
use serde_json::{Value, json};

use super::{
    files::Text,
    objects::{self, Object},
};
use crate::{commands::values, kubernetes::policies};

pub struct Found {
    pub policy: Arc<Policy>,
    pub notes: Vec<String>,
    pub releases_retained: bool,
    place: String,
}

pub fn policies(files: impl Iterator<Item = Result<Text>>) -> Result<Vec<Found>> {
    let (mut found, mut names) = (BTreeMap::new(), Vec::new());
    for file in files {
        let file = file?;
        objects::each(&file, |object| collect(&object?, &mut found))?;
        names.push(file.name);
    }
    ensure!(
        names.is_empty() || !found.is_empty(),
        "there is no NodeGroupTagPolicy in {}",
        names.join(", ")
    );
    Ok(found.into_values().collect())
}

/// Adds the object to `found` if it is a policy.
pub fn collect(object: &Object, found: &mut BTreeMap<String, Found>) -> Result<()> {
    let Object {
        file,
        line,
        kind,
        tree,
    } = *object;
    if kind != NodeGroupTagPolicy::kind(&()) {
        let is_of_our_group = tree.text("apiVersion").and_then(|it| it.split('/').next())
            == Some(&NodeGroupTagPolicy::group(&()));
        ensure!(
            !is_of_our_group || kind == NodeGroupTagState::kind(&()),
            object.locate(
                &Field::default()
                    .at("kind")
                    .breaks("must be NodeGroupTagPolicy")
            )
        );
        return Ok(());
    }
    let (place, policy) = (
        format!("{file}:{line}"),
        policy(&tree.value()).map_err(|invalid| object.locate(&invalid))?,
    );
    if let Some(Found { place: other, .. }) = found
        .get(&policy.name)
        .filter(|it| it.policy.spec != policy.spec)
    {
        bail!(
            "{place}: policy {} is also at {other}, and differs: keep one of the two",
            policy.name
        );
    }
    // The API server drops these too. In a selector, that matches more groups than were meant.
    let blanks = tree
        .child("spec")
        .map(|(_, spec)| spec.blanks(&Field::spec()))
        .unwrap_or_default();
    let notes = blanks.iter().map(|(line, field)| {
        format!("{file}:{line}: {field} is blank, which is the same as leaving it out.")
    });
    let annotations = tree
        .child("metadata")
        .and_then(|(_, metadata)| metadata.child("annotations"));
    let releases_retained =
        annotations.and_then(|(_, it)| it.text(RELEASE_RETAINED)) == Some("true");
    found.insert(
        policy.name.clone(),
        Found {
            notes: notes.collect(),
            releases_retained,
            policy: Arc::new(policy),
            place,
        },
    );
    Ok(())
}

/// Stops at the first fault.
pub fn policy(object: &Value) -> Result<Policy, Invalid> {
    let (top, version) = (Field::default(), NodeGroupTagPolicy::api_version(&()));
    if object["apiVersion"] != *version {
        return Err(top.at("apiVersion").breaks(format!("must be {version}")));
    }
    only_fields(&top, object, |key| {
        ["apiVersion", "kind", "metadata", "spec", "status"].contains(&key)
    })?;

    let field = top.at("metadata");
    let metadata: ObjectMeta =
        policies::deserialize(&field, object.get("metadata").unwrap_or(&json!({})))?;
    let known = json!(metadata);
    only_fields(&field, &object["metadata"], |key| known.get(key).is_some())?;
    let name = values::object_name(&metadata.name.unwrap_or_default())
        .map_err(|rule| field.at("name").breaks(rule))?;
    policies::parse(
        &name,
        object
            .get("spec")
            .ok_or_else(|| Field::spec().breaks("is required"))?,
    )
}

fn only_fields(
    field: &Field,
    object: &Value,
    is_known: impl Fn(&str) -> bool,
) -> Result<(), Invalid> {
    let unknown = object
        .as_object()
        .into_iter()
        .flat_map(|map| map.keys())
        .find(|key| !is_known(key));
    unknown.map_or(Ok(()), |key| Err(field.at(key).breaks("unknown field")))
}
