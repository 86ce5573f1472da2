//! One read of the whole cluster.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use jiff::Timestamp;

use super::{
    asg::{Asg, Tags},
    group::Group,
    instance_type::InstanceTypes,
    node::{Node, Nodes},
    pod::PendingPods,
    priorities::Priorities,
};
use crate::{
    api::StateSpec,
    report::{OptionalRead, Problem, Read},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Cluster {
    pub name: String,
    pub arn: String,
    /// The issuer of the cluster's service account tokens.
    pub issuer: Option<String>,
    /// The minor version of Kubernetes, such as 35 for 1.35.
    pub minor: Option<u32>,
}

/// The id that ends an EKS issuer. One cluster's issuer may go by more than one host name.
fn eks_id(issuer: &str) -> Option<&str> {
    let (host, id) = issuer.strip_prefix("https://")?.split_once("/id/")?;
    if !host.starts_with("oidc.eks.") && !host.starts_with("oidc-eks.") {
        return None;
    }
    Some(id.trim_end_matches('/'))
}

impl Cluster {
    /// Whether an API server with this issuer is known to be another EKS cluster's.
    pub fn is_other_than(&self, issuer: &str) -> bool {
        let ours = self.issuer.as_deref().and_then(eks_id);
        match (ours, eks_id(issuer)) {
            (Some(ours), Some(theirs)) => ours != theirs,
            _ => false,
        }
    }

    /// Whether this version's autoscaler may need to be told the CSI drivers of an empty group.
    pub fn needs_csi_driver_tag(&self) -> bool {
        self.minor.is_some_and(|minor| minor >= 35)
    }

    pub fn region(&self) -> &str {
        self.arn.split(':').nth(3).unwrap_or_default()
    }

    pub fn account(&self) -> &str {
        self.arn.split(':').nth(4).unwrap_or_default()
    }
}

/// What a pass knows of one group. Only `Read` can be planned, so a failed read cannot look like
/// an ASG without tags.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every group is `Read`")]
pub enum Observed {
    Read {
        group: Arc<Group>,
        asg: Asg,
    },
    NoAsgYet(Arc<Group>),
    Unreadable {
        name: String,
        last_known: Option<Arc<Group>>,
        problem: Problem,
    },
}

/// The ASG that now has a given name. An earlier ASG may have had the same name.
#[derive(Clone, Debug)]
pub struct NamedAsg {
    pub arn: String,
    /// Whether the ASG's own tags say that it belongs to the cluster.
    pub is_in_cluster: bool,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub cluster: Cluster,
    pub groups: Vec<Observed>,
    /// Why `groups` may lack self-managed ones.
    pub self_managed_problem: Option<Problem>,
    /// The ASG of each state, by name. `Ok(None)` means that no ASG has that name.
    pub asgs_of_states: BTreeMap<String, Read<Option<NamedAsg>>>,
    pub asgs_read_began: Instant,
    pub instance_types: InstanceTypes,
    pub nodes: OptionalRead<Nodes>,
    pub pending_pods: OptionalRead<PendingPods>,
    /// The names of the cluster's CSIDriver objects.
    pub csi_drivers: OptionalRead<Vec<String>>,
    /// False if the states were not listed, so that a missing state proves nothing.
    pub knows_states: bool,
    pub priorities: Read<Priorities>,
    pub priorities_read_began: Option<Instant>,
    pub now: Timestamp,
}

/// All that one group's tags can be drawn from.
#[derive(Clone, Copy)]
pub struct GroupFacts<'a> {
    pub snapshot: &'a Snapshot,
    pub group: &'a Group,
    pub asg: &'a Asg,
    /// The ASG's tags: as read, or as assumed while a write settles.
    pub tags: &'a Tags,
    /// The ASG's tags as they would be had the controller never run.
    pub foreign_tags: &'a Tags,
    /// The nodes whose instances are in the ASG. `None` if nodes or instances were not read.
    pub nodes: Option<&'a [&'a Node]>,
    pub state: &'a StateSpec,
}

impl Observed {
    pub fn name(&self) -> &str {
        match self {
            Self::Read { group, .. } | Self::NoAsgYet(group) => &group.name,
            Self::Unreadable { name, .. } => name,
        }
    }
}
