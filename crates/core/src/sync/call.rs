//! The writes that the loop asks for, and how one can end.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{
    api::{NodeGroupTagState, ResourceKind},
    inventory::{AsgId, PriorityLines},
    report::{Change, Problem, Reason},
};

#[derive(Clone, Debug)]
pub enum Call {
    /// Creates the state, or replaces the version that it names.
    StoreState(Box<NodeGroupTagState>),
    /// Deletes the version of a state that this names.
    DeleteState(Box<ObjectMeta>),
    WriteTags {
        asg: AsgId,
        asg_name: String,
        /// Either all of these are deletions, or none is.
        changes: Vec<Change>,
        /// An urgent call goes ahead of those that wait for the rate limit.
        urgent: bool,
    },
    /// Gives each of `ids` the same keys and values.
    TagResources {
        asg: AsgId,
        kind: ResourceKind,
        ids: Vec<String>,
        tags: BTreeMap<String, String>,
    },
    /// Creates the priority ConfigMap, or replaces this version of it.
    WritePriorities {
        lines: PriorityLines,
        version: Option<String>,
    },
}

/// What tags are written to. IAM can allow or deny each of these separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Asg,
    Resources(ResourceKind),
}

/// Tells one write to AWS from the others that are in flight.
#[derive(Clone, Debug)]
pub struct AwsWriteId {
    pub(super) asg: AsgId,
    pub(super) target: Target,
}

impl Call {
    /// `None` for a call to the API server.
    pub fn aws_write_id(&self) -> Option<AwsWriteId> {
        let (asg, target) = match self {
            Self::WriteTags { asg, .. } => (asg.clone(), Target::Asg),
            Self::TagResources { asg, kind, .. } => (asg.clone(), Target::Resources(*kind)),
            Self::StoreState(_) | Self::DeleteState(_) | Self::WritePriorities { .. } => {
                return None;
            }
        };
        Some(AwsWriteId { asg, target })
    }
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// Nothing was written, and one of the keys may be the reason.
    Refused(Problem),
    /// Nothing was written because of one of the resources. It is gone, or else it is full and the
    /// problem says so.
    BadResource(Option<Problem>),
    /// The write may have arrived all the same.
    Failed(Problem),
}

impl Failure {
    pub fn problem(self) -> Problem {
        match self {
            Self::Refused(problem) | Self::Failed(problem) => problem,
            Self::BadResource(Some(problem)) => problem,
            Self::BadResource(None) => Problem::new(Reason::AwsError, "it is gone."),
        }
    }
}

/// How a call ended. A call that stores an object in the API server returns its new metadata.
pub type Outcome = Result<Option<ObjectMeta>, Failure>;

/// The changes that one call made for one group.
#[derive(Clone, Debug)]
pub struct MadeChanges {
    pub node_group: String,
    pub changes: Vec<Change>,
    /// How many more changes to resources there were than `changes` lists, by policy.
    pub unnamed: BTreeMap<String, usize>,
}

impl MadeChanges {
    pub(super) fn new(node_group: &str, changes: Vec<Change>) -> Self {
        Self {
            node_group: node_group.to_owned(),
            changes,
            unnamed: BTreeMap::new(),
        }
    }
}
