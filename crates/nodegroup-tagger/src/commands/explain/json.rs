//! The answer as JSON, whose fields keep their names and meaning.
//!
//! Each pod is judged as it is printed, because all the verdicts together can take gigabytes.

use std::{
    cell::{Cell, RefCell},
    process::ExitCode,
};

use anyhow::Result;
use nodegroup_tagger_core::explain::{GroupVerdict, Judge, Workload};
use serde::{
    Serialize, Serializer,
    ser::{SerializeSeq, SerializeStruct},
};

use crate::commands::output::print_json;

/// Returns whether every pod would get a node that takes it.
pub fn print(judge: &mut Judge, pods: &[Workload], notes: Vec<String>) -> Result<bool> {
    let view = View {
        pods: Pods {
            judge: RefCell::new(judge),
            pods,
            are_all_served: Cell::new(true),
        },
        notes,
    };
    print_json(&view, ExitCode::SUCCESS)?;
    Ok(view.pods.are_all_served.get())
}

struct View<'a, 'j> {
    pods: Pods<'a, 'j>,
    notes: Vec<String>,
}

impl Serialize for View<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut view = serializer.serialize_struct("View", 3)?;
        view.serialize_field("formatVersion", &1)?;
        view.serialize_field("pods", &self.pods)?;
        // Some notes are known only once the pods are judged.
        let mut notes = self.pods.judge.borrow().notes();
        notes.extend_from_slice(&self.notes);
        view.serialize_field("notes", &notes)?;
        view.end()
    }
}

struct Pods<'a, 'j> {
    judge: RefCell<&'a mut Judge<'j>>,
    pods: &'a [Workload],
    are_all_served: Cell<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodView<'a> {
    namespace: &'a str,
    name: &'a str,
    node_groups: &'a [GroupVerdict],
}

impl Serialize for Pods<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.pods.len()))?;
        for pod in self.pods {
            let verdicts = self.judge.borrow_mut().verdicts(pod);
            if !verdicts.iter().any(GroupVerdict::serves) {
                self.are_all_served.set(false);
            }
            list.serialize_element(&PodView {
                namespace: &pod.namespace,
                name: &pod.name,
                node_groups: &verdicts,
            })?;
        }
        list.end()
    }
}
