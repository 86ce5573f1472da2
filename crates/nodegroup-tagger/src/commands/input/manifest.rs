//! Picks the policies out of Kubernetes manifests, and refuses what the API server would.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, anyhow, bail, ensure};
use kube::{Resource, api::ObjectMeta};
use nodegroup_tagger_core::{
    api::{APPROVE, NodeGroupTagPolicy, NodeGroupTagState, PolicySpec, RELEASE_RETAINED},
    policy::{Field, Invalid, Policy},
};
use serde_json::{Value, json};

use super::{
    blanks::{self, Blank},
    files::Files,
    objects::{self, Object},
};
use crate::{
    commands::{output::after_a_full_stop, values},
    kubernetes::policies,
};

const TOP_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// A valid policy from a file.
#[derive(Clone)]
pub struct Found {
    pub policy: Arc<Policy>,
    pub notes: Vec<String>,
    pub releases_retained: bool,
    pub approved_code: Option<String>,
    /// The policy's file and line.
    place: String,
}

/// The valid policies found so far, by name.
#[derive(Default)]
pub struct FoundPolicies(BTreeMap<String, Found>);

/// Reads the policies of all the files, and stops at the first error.
pub fn policies(files: Files) -> Result<Vec<Found>> {
    let note = files.note();
    let mut found = FoundPolicies::default();
    let mut file_names = Vec::new();
    for file in files.read() {
        let file = file?;
        objects::each(&file, |object| found.read(&object?))?;
        file_names.push(file.name);
    }
    ensure!(
        file_names.is_empty() || !found.0.is_empty(),
        "there is no NodeGroupTagPolicy in {}{}",
        file_names.join(", "),
        after_a_full_stop(note.as_deref())
    );
    Ok(found.0.into_values().collect())
}

impl FoundPolicies {
    fn read(&mut self, object: &Object) -> Result<()> {
        if !is_policy(object)? {
            return Ok(());
        }
        match parse(object) {
            Ok(policy) => self.add(object, policy),
            Err(invalid) => Err(first_error(object, &invalid)),
        }
    }

    /// Fails if another policy has the same name and a different spec.
    pub fn add(&mut self, object: &Object, policy: Policy) -> Result<()> {
        let place = object.place();
        if let Some(other) = self.0.get(&policy.name)
            && other.policy.spec != policy.spec
        {
            bail!(
                "{place}: policy {} is also at {}, and differs: keep one of the two",
                policy.name,
                other.place
            );
        }
        let annotations = object.node.descendant(&["metadata", "annotations"]);
        let found = Found {
            policy: Arc::new(policy),
            notes: notes_on_blanks(object),
            releases_retained: annotations.and_then(|it| it.text(RELEASE_RETAINED)) == Some("true"),
            approved_code: annotations
                .and_then(|it| it.text(APPROVE))
                .map(str::to_owned),
            place,
        };
        self.0.insert(found.policy.name.clone(), found);
        Ok(())
    }
}

/// Fails for an unknown kind in the policies' API group, since that is a mistyped policy.
pub fn is_policy(object: &Object) -> Result<bool> {
    if object.kind == NodeGroupTagPolicy::kind(&()) {
        return Ok(true);
    }
    let api_version = object.node.text("apiVersion").unwrap_or_default();
    let group = api_version.split('/').next().unwrap_or_default();
    if group == NodeGroupTagPolicy::group(&()) && object.kind != NodeGroupTagState::kind(&()) {
        return Err(object.locate(&Field::named("kind").error("must be NodeGroupTagPolicy")));
    }
    Ok(false)
}

fn parse(object: &Object) -> Result<Policy, Invalid> {
    let (name, spec) = name_and_spec(&object.to_json()?)?;
    Policy::new(&name, spec)
}

fn first_error(object: &Object, invalid: &Invalid) -> anyhow::Error {
    let first = object.locate(invalid.first());
    match invalid.errors().len() - 1 {
        0 => first,
        more => anyhow!("{first} (and {more} more: `nodegroup-tagger validate` lists them)"),
    }
}

/// A blank field in a selector matches more groups than its author meant.
fn notes_on_blanks(object: &Object) -> Vec<String> {
    let file = object.file;
    let mut notes = Vec::new();
    for Blank { line, field } in blanks::under(object.node, &["spec"]) {
        notes.push(format!(
            "{file}:{line}: {field} is blank, which is the same as leaving it out."
        ));
    }
    notes
}

/// Checks that a policy has the right fields and types, and stops at the first that is wrong.
pub(super) fn name_and_spec(policy: &Value) -> Result<(String, PolicySpec), Invalid> {
    let api_version = NodeGroupTagPolicy::api_version(&());
    if policy["apiVersion"] != *api_version {
        return Err(Field::named("apiVersion").breaks(format!("must be {api_version}")));
    }
    if let Some(key) = keys_of(policy).find(|key| !TOP_FIELDS.contains(key)) {
        return Err(Field::named(key).breaks("unknown field"));
    }
    let name = name_in(policy.get("metadata").unwrap_or(&json!({})))?;
    let Some(spec) = policy.get("spec") else {
        return Err(Field::spec().breaks("is required"));
    };
    Ok((name, policies::deserialize(&Field::spec(), spec)?))
}

fn name_in(metadata: &Value) -> Result<String, Invalid> {
    let field = Field::named("metadata");
    let parsed: ObjectMeta = policies::deserialize(&field, metadata)?;
    // ObjectMeta ignores unknown fields, so they are the ones that it does not write back.
    let known = json!(parsed);
    if let Some(key) = keys_of(metadata).find(|key| known.get(key).is_none()) {
        return Err(field.at(key).breaks("unknown field"));
    }
    let Some(name) = parsed.name else {
        return Err(field.at("name").breaks("is required"));
    };
    values::object_name(&name).map_err(|rule| field.at("name").breaks(rule))
}

fn keys_of(map: &Value) -> impl Iterator<Item = &str> {
    let members = map.as_object().into_iter().flatten();
    members.map(|(key, _)| key.as_str())
}
