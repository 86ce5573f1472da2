//! One key that one policy requires of one ASG, instance or volume.

use std::rc::Rc;

use nodegroup_tagger_core::{
    api::Source,
    inventory::Cluster,
    report::{Compliance, Judgement},
};
use serde::{Serialize, Serializer};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Asg,
    Instance,
    Volume,
    /// A volume that outlives its instance.
    PersistentVolume,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Asg => "ASG",
            Self::Instance => "Instance",
            Self::Volume => "Volume",
            Self::PersistentVolume => "PersistentVolume",
        }
    }
}

/// What the row of an ASG shares with the rows of its resources, of which there can be thousands.
pub struct Requirement {
    pub cluster: Rc<Cluster>,
    pub node_group: String,
    pub asg: String,
    pub instances: usize,
    pub policy: String,
    pub on_asg: Judgement,
}

pub struct Row {
    pub requirement: Rc<Requirement>,
    pub kind: Kind,
    /// The EC2 id. The row of an ASG has none.
    pub resource: Option<Rc<str>>,
    pub verdict: Compliance,
    /// The value that the ASG or the resource has now.
    pub value: Option<String>,
}

/// A row as `-o json` has it. These fields keep their names and meaning.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fields<'a> {
    pub node_group: &'a str,
    pub asg: &'a str,
    pub instances: usize,
    pub key: &'a str,
    pub verdict: &'static str,
    pub value: Option<&'a str>,
    /// The value that was found for the key, whether or not it is allowed.
    pub want: Option<&'a str>,
    pub source: Option<Source>,
    pub policy: &'a str,
    pub resource: Option<&'a str>,
    pub resource_kind: &'static str,
    pub cluster: &'a str,
    pub region: &'a str,
    pub account: &'a str,
}

impl Row {
    pub fn fields(&self) -> Fields<'_> {
        let Requirement {
            cluster,
            node_group,
            asg,
            instances,
            policy,
            on_asg,
        } = &*self.requirement;
        Fields {
            node_group,
            asg,
            instances: *instances,
            key: &on_asg.key,
            verdict: self.verdict.into(),
            value: self.value.as_deref(),
            want: on_asg.want.as_deref(),
            source: on_asg.source,
            policy,
            resource: self.resource.as_deref(),
            resource_kind: self.kind.name(),
            cluster: &cluster.name,
            region: cluster.region(),
            account: cluster.account(),
        }
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.fields().serialize(serializer)
    }
}
