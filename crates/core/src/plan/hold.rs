//! The answer to a new spec under `--max-changed-groups`, and what users are told of a held one.

use std::collections::BTreeMap;

use crate::{
    api::APPROVE,
    report::{Change, Problem, Reason, ShellCommand, clip, counted, some_of},
};

const MOST_EXAMPLES: usize = 3;
/// These keep a message short enough for an Event to hold its command too.
const LONGEST_EXAMPLE: usize = 130;
const LONGEST_WRONG_CODE: usize = 40;

#[derive(Clone, Debug, PartialEq)]
pub enum Approval {
    /// The spec is enforced once its code is stored in the policy's status.
    LetThrough,
    Held(Hold),
    /// A later pass will know, once every group has been read.
    Undecided,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub policy: String,
    pub code: String,
    /// The value of the policy's annotation, which is not the spec's code.
    pub(super) wrong_code: Option<String>,
    pub(super) limit: usize,
    /// How many groups the spec would change. That includes those that could not be read.
    pub node_groups: usize,
    pub(super) examples: Vec<String>,
    pub(super) unreadable: Vec<String>,
    pub(super) lacks_self_managed_groups: bool,
}

impl Hold {
    /// `changes` has one change for each node group.
    pub(super) fn first_examples(changes: &BTreeMap<String, Change>) -> Vec<String> {
        let first = changes.iter().take(MOST_EXAMPLES);
        first
            .map(|(node_group, change)| example(node_group, change))
            .collect()
    }

    /// What the spec would do, in whole sentences.
    pub fn explanation(&self) -> String {
        let mut text = format!(
            "This spec would change or remove existing tags on {}, and --max-changed-groups is {}.",
            counted(self.node_groups, "node group"),
            self.limit
        );
        if !self.examples.is_empty() {
            text += &format!(" For example: {}.", self.examples.join("; "));
        }
        if !self.unreadable.is_empty() {
            let names = clip(&some_of(&self.unreadable), LONGEST_EXAMPLE);
            text += &format!(" Groups that cannot be read count too: {names}.");
        }
        if self.lacks_self_managed_groups {
            text += " The self-managed groups cannot be listed, so more groups may be affected.";
        }
        if let Some(wrong_code) = &self.wrong_code {
            let wrong_code = clip(wrong_code, LONGEST_WRONG_CODE);
            text += &format!(" The approval code {wrong_code:?} does not match this spec.");
        }
        text
    }

    pub(super) fn problem(&self) -> Problem {
        let message = format!(
            "{} The policy writes nothing until the spec is approved or changed. \
             To approve it, run",
            self.explanation()
        );
        let annotation = format!("{APPROVE}={}", self.code);
        let words = [
            "kubectl",
            "annotate",
            "--overwrite",
            "ngtp",
            &self.policy,
            &annotation,
        ];
        Problem::new(Reason::NeedsApproval, message).with_command(ShellCommand::new(words))
    }
}

fn example(node_group: &str, change: &Change) -> String {
    let key = &change.key;
    let what = match (&change.found, &change.want) {
        (Some(found), Some(want)) if found.value != want.value => {
            format!("{key:?} from {:?} to {:?}", found.value, want.value)
        }
        (_, Some(want)) => format!("PropagateAtLaunch of {key:?} to {}", want.propagate),
        (_, None) => format!("{key:?} removed"),
    };
    let place = match &change.resource {
        Some(resource) => format!("{resource} of {node_group}"),
        None => node_group.to_owned(),
    };
    clip(&format!("on {place}, {what}"), LONGEST_EXAMPLE)
}
