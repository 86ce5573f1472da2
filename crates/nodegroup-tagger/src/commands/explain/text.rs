//! The answers as text. Pods that get the same answer are shown together.

use std::{collections::BTreeMap, fmt};

use nodegroup_tagger_core::{
    explain::{Answer, Judge, Workload},
    report::{counted, printable},
};

use crate::commands::output::{BOLD, write_notes};

pub struct Answers<'a> {
    sets: Vec<(Answer, PodSet<'a>)>,
    pub notes: Vec<String>,
    /// The namespace that was searched for pods, or `None` if all were.
    pub namespace: Option<&'a str>,
}

/// Pods of one namespace that get the same answer.
struct PodSet<'a> {
    first: &'a Workload,
    /// The first pod's place among all the pods.
    position: usize,
    others: usize,
}

impl<'a> Answers<'a> {
    pub fn new(judge: &mut Judge, pods: &'a [Workload], joins_similar_pods: bool) -> Self {
        let mut by_answer = BTreeMap::new();
        for (position, pod) in pods.iter().enumerate() {
            let answer = Answer::new(&judge.verdicts(pod));
            let own_place = (!joins_similar_pods).then_some(position);
            by_answer
                .entry((&pod.namespace, own_place, answer))
                .and_modify(|set: &mut PodSet| set.others += 1)
                .or_insert(PodSet {
                    first: pod,
                    position,
                    others: 0,
                });
        }
        let mut sets = Vec::new();
        for ((_, _, answer), set) in by_answer {
            sets.push((answer, set));
        }
        // The pods that get no node matter most, so they come first.
        sets.sort_by_key(|(answer, set)| (answer.is_served, set.position));
        Self {
            sets,
            notes: judge.notes(),
            namespace: None,
        }
    }

    pub fn are_all_served(&self) -> bool {
        self.sets.iter().all(|(answer, _)| answer.is_served)
    }

    fn write_no_pods(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            Some(namespace) => writeln!(
                f,
                "No pod in the namespace {namespace} is waiting for a node. \
                 For all namespaces, add -A."
            ),
            None => writeln!(f, "No pod is waiting for a node."),
        }
    }
}

impl fmt::Display for Answers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.sets.is_empty() {
            return self.write_no_pods(f);
        }
        for (position, (answer, set)) in self.sets.iter().enumerate() {
            if position > 0 {
                writeln!(f)?;
            }
            write!(f, "{BOLD}{}:{BOLD:#} ", set.title())?;
            if let Some(node) = &set.first.state.node {
                write!(
                    f,
                    "it is on the node {} already. If it needed a new node: ",
                    printable(node)
                )?;
            }
            write!(f, "{answer}")?;
        }
        write_notes(f, &self.notes)
    }
}

impl PodSet<'_> {
    fn title(&self) -> String {
        let name = printable(&format!("{}/{}", self.first.namespace, self.first.name));
        match self.others {
            0 => name,
            others => format!("{name} and {}", counted(others, "similar pod")),
        }
    }
}
