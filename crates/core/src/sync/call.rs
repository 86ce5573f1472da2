//! The writes that the rules ask for, and how one can end.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{
    api::NodeGroupTagState,
    inventory::AsgId,
    report::{Change, Problem, Reason},
};

#[derive(Clone, Debug)]
pub enum Call {
    /// Creates it, or replaces the version that it names.
    StoreState(Box<NodeGroupTagState>),
    /// Deletes the version that it names.
    DeleteState(Box<ObjectMeta>),
    /// All of them deletions, or none. An `urgent` call goes ahead of those that wait for the rate limit.
    WriteTags {
        asg: AsgId,
        asg_name: String,
        changes: Vec<Change>,
        urgent: bool,
    },
    /// Gives each of `ids` the same keys and values.
    TagResources {
        asg: AsgId,
        ids: Vec<String>,
        tags: BTreeMap<String, String>,
    },
    /// Creates the priority ConfigMap, or replaces this version of it.
    WritePriorities {
        text: String,
        version: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// Nothing was written, and one of the keys may be why.
    Refused(Problem),
    /// Nothing was written, because one of the resources is gone, or is full if there is a problem.
    BadResource(Option<Problem>),
    /// It may have arrived all the same.
    Failed(Problem),
}

impl Failure {
    pub fn problem(self) -> Problem {
        match self {
            Self::Refused(problem) | Self::Failed(problem) | Self::BadResource(Some(problem)) => {
                problem
            }
            Self::BadResource(None) => Problem::new(Reason::AwsError, "it is gone."),
        }
    }
}

/// The metadata of what was stored, for a call to the API server.
pub type Outcome = Result<Option<ObjectMeta>, Failure>;

/// Changes that one call made for one group.
#[derive(Clone, Debug)]
pub struct MadeChanges {
    pub node_group: String,
    pub changes: Vec<Change>,
    /// How many more there were, to resources, by policy.
    pub unnamed: BTreeMap<String, usize>,
}
