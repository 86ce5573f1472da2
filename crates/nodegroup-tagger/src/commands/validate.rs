//! The `validate` command: every fault in files of policies, with no connection to anything.

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Args;
use kube::Resource;
use nodegroup_tagger_core::{
    api::NodeGroupTagPolicy,
    autoscaler::options::ignored_option,
    policy::{Field, Invalid, Text},
    report::{counted, printable},
};
use serde_json::{Value, json};

use super::{
    input::{
        files, manifest,
        objects::{self, Object},
    },
    output::{ERROR, print},
};

pub const EXAMPLES: &str = "\
Needs no AWS and no cluster. Exits with 0 if all is valid, 1 if not and 2 if a file cannot be read.

Examples:
  nodegroup-tagger validate -f policies/
  kustomize build . | nodegroup-tagger validate -f -";

/// Each takes another pass over the policy.
const MOST_FAULTS: usize = 100;

#[derive(Args)]
pub struct Options {
    /// A file or folder of policies, or - for standard input. Repeatable
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let (mut faults, mut policies, mut found, mut is_complete) =
        (Vec::new(), 0, BTreeMap::new(), true);
    for file in files::read(&options.files) {
        let Ok(file) = file.inspect_err(|error| {
            anstream::eprintln!("error: {}", printable(&format!("{error:#}")));
        }) else {
            is_complete = false;
            continue;
        };
        let parsed = objects::each(&file, |object| {
            match object {
                Err(fault) => faults.push(fault),
                Ok(object) => {
                    let is_policy = object.kind == NodeGroupTagPolicy::kind(&());
                    policies += usize::from(is_policy);
                    if let Err(first) = manifest::collect(&object, &mut found) {
                        let all = if is_policy {
                            refusals(object.tree.value())
                        } else {
                            Vec::new()
                        };
                        faults.extend(
                            all.iter()
                                .map(|it| object.locate(it))
                                .chain(all.is_empty().then_some(first)),
                        );
                    }
                    faults.extend(
                        is_policy
                            .then(|| slips(&object))
                            .iter()
                            .flatten()
                            .map(|it| object.locate(it)),
                    );
                }
            }
            Ok(())
        });
        faults.extend(parsed.err());
    }
    anyhow::ensure!(
        policies + faults.len() > 0 || !is_complete,
        "there is no NodeGroupTagPolicy in the files"
    );
    let lines = faults
        .iter()
        .map(|fault| format!("{}\n", printable(&format!("{fault:#}"))))
        .collect::<String>();
    let total = format!(
        "{} in {policies} {}.\n",
        counted(faults.len(), "fault"),
        if policies == 1 { "policy" } else { "policies" }
    );
    print(
        &(lines + &total),
        ExitCode::from(if is_complete {
            u8::from(!faults.is_empty())
        } else {
            ERROR
        }),
    )
}

/// Takes out the field of each fault in turn, to come to the next.
fn refusals(mut object: Value) -> Vec<Invalid> {
    let (mut all, mut gone_items) = (Vec::<Invalid>::new(), Vec::<(Vec<String>, usize)>::new());
    for _ in 0..MOST_FAULTS {
        let Err(fault) = manifest::policy(&object) else {
            break;
        };
        let mut as_written = fault.clone();
        for (list, index) in gone_items
            .iter()
            .rev()
            .filter(|(list, _)| fault.field.0.len() > list.len())
        {
            let steps = &mut as_written.field.0;
            if let Some(later) = steps[list.len()]
                .parse::<usize>()
                .ok()
                .filter(|it| it >= index && steps.starts_with(list))
            {
                steps[list.len()] = (later + 1).to_string();
            }
        }
        // What lacks a part only because it was taken out is not at fault.
        if !all
            .iter()
            .any(|earlier| earlier.field.0.starts_with(&as_written.field.0))
        {
            all.push(as_written);
        }
        let Some((last, parent)) = fault.field.0.split_last() else {
            break;
        };
        let holder = parent
            .iter()
            .try_fold(&mut object, |value, step| match value {
                Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
                other => other.get_mut(step),
            });
        match (
            holder,
            fault
                .field
                .0
                .iter()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .as_slice(),
            last.parse::<usize>(),
        ) {
            (Some(top), ["apiVersion"], _) => {
                top[last] = json!(NodeGroupTagPolicy::api_version(&()));
            }
            (Some(top), ["metadata"], _) => top[last] = json!({"name": "any"}),
            (_, ["metadata", "name"], _) => object["metadata"] = json!({"name": "any"}),
            (Some(top), ["spec"], _)
                if top[last].is_object() && top[last].get("selector").is_none() =>
            {
                top[last]["selector"] = json!({});
            }
            (Some(Value::Object(map)), ..) if map.contains_key(last) => _ = map.remove(last),
            (Some(Value::Array(items)), _, Ok(index)) if index < items.len() => {
                items.remove(index);
                gone_items.push((parent.to_vec(), index));
            }
            _ => break,
        }
    }
    all
}

/// What the API server would store, but nobody means.
fn slips(object: &Object) -> Vec<Invalid> {
    let Some((_, spec)) = object.tree.child("spec") else {
        return Vec::new();
    };
    let blanks = spec
        .child("selector")
        .map(|(_, it)| it.blanks(&Field::spec().at("selector")))
        .unwrap_or_default();
    let blanks = blanks
        .into_iter()
        .map(|(_, field)| field.breaks("is blank, so it would match every node group"));
    let spec = spec.value();
    let options = spec["groupOnlyTags"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| {
            let literal = value
                .as_str()
                .and_then(|text| Text::parse(text).ok()?.literal());
            let cause = ignored_option(key, literal.as_deref())?;
            Some(
                Field::spec()
                    .at("groupOnlyTags")
                    .at(key)
                    .breaks(format!("Cluster Autoscaler would ignore it: {cause}")),
            )
        });
    blanks.chain(options).collect()
}
