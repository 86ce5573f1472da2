//! Tag keys that mean something to AWS, EKS or Cluster Autoscaler.

use std::sync::LazyLock;

use regex::Regex;

use crate::api::limits::{self, AUTOSCALER_PREFIX};

pub const NODE_GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";
pub const CAPACITY_TYPE_LABEL: &str = "eks.amazonaws.com/capacityType";

/// Names a self-managed group.
pub const EKSCTL_NAME: &str = "alpha.eksctl.io/nodegroup-name";

/// With the value `owned`, it marks an ASG as the cluster's.
pub fn ownership(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// Compiles one of this project's own constant patterns.
pub(crate) fn pattern(constant: &str) -> Regex {
    Regex::new(constant).expect("a constant pattern compiles")
}

/// Belongs to AWS or EKS.
pub fn is_reserved(key: &str) -> bool {
    static RESERVED: LazyLock<Regex> = LazyLock::new(|| pattern(limits::RESERVED_KEY_PATTERN));
    RESERVED.is_match(key)
}

pub fn is_discovery(key: &str) -> bool {
    key.strip_prefix(AUTOSCALER_PREFIX)
        .is_some_and(|rest| !rest.contains('/'))
}

pub fn is_for_autoscaler(key: &str) -> bool {
    key.starts_with(AUTOSCALER_PREFIX)
}

/// The two discovery keys, each with the value that EKS gives it.
pub fn discovery(cluster: &str) -> [(String, &'static str); 2] {
    [
        (format!("{AUTOSCALER_PREFIX}enabled"), "true"),
        (format!("{AUTOSCALER_PREFIX}{cluster}"), "owned"),
    ]
}

/// AWS's own tags are outside the limit of 50.
pub fn uses_a_slot(key: &str) -> bool {
    !key.starts_with("aws:")
}

/// An instance that exposes its tags as metadata cannot launch with any other key.
pub fn fits_instance_metadata(key: &str) -> bool {
    key.chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-=.,_:@".contains(c))
        && !matches!(key, "." | ".." | "_index")
}

/// Whether Kubernetes accepts the text as the value of a label or a taint.
pub fn is_label_value(value: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| pattern(limits::LABEL_VALUE_PATTERN));
    value.len() <= limits::LABEL_VALUE && PATTERN.is_match(value)
}

/// Why AWS would refuse this tag, and with it the whole call.
pub fn refusal(key: &str, value: &str) -> Option<String> {
    let (key_length, value_length) = (key.chars().count(), value.chars().count());
    let outside_xml =
        |c: char| (c < ' ' && !"\t\n\r".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    if !(1..=limits::KEY).contains(&key_length) {
        Some(format!(
            "its key has {key_length} characters, and AWS allows 1 to {}",
            limits::KEY
        ))
    } else if value_length > limits::VALUE {
        Some(format!(
            "its value has {value_length} characters, and AWS allows {}",
            limits::VALUE
        ))
    } else if key.chars().chain(value.chars()).any(outside_xml) {
        Some("it has a control character, which AWS does not allow".to_owned())
    } else if is_reserved(key) {
        Some("its key is reserved for AWS or EKS".to_owned())
    } else {
        None
    }
}

/// The part of an imagined node that a node-template tag describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Facet {
    Label,
    Taint,
    Resource,
}

impl Facet {
    fn prefix(self) -> &'static str {
        match self {
            Self::Label => "k8s.io/cluster-autoscaler/node-template/label/",
            Self::Taint => "k8s.io/cluster-autoscaler/node-template/taint/",
            Self::Resource => "k8s.io/cluster-autoscaler/node-template/resources/",
        }
    }

    pub fn key(self, name: &str) -> String {
        format!("{}{name}", self.prefix())
    }

    /// The facet and name in a node-template key. Other kinds of template tag are not ours to judge.
    pub fn of(key: &str) -> Option<(Self, &str)> {
        [Self::Label, Self::Taint, Self::Resource]
            .into_iter()
            .find_map(|f| Some((f, key.strip_prefix(f.prefix())?)))
    }
}
