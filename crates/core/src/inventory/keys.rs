//! Tag keys that mean something to AWS, EKS or Cluster Autoscaler.

use std::sync::LazyLock;

use regex::Regex;

use crate::api::limits::{self, AUTOSCALER_PREFIX};

pub const NODE_GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";
pub const CAPACITY_TYPE_LABEL: &str = "eks.amazonaws.com/capacityType";

/// The tag that lists the CSI drivers of a group's nodes, and its name in an `exclude` list.
pub const CSI_DRIVER: &str = "k8s.io/cluster-autoscaler/node-template/csi-driver";
pub const CSI_DRIVER_NAME: &str = "csi-driver";

/// The tag in which eksctl keeps the name of a self-managed group.
pub const EKSCTL_NAME: &str = "alpha.eksctl.io/nodegroup-name";

/// The key that marks an ASG as the cluster's, when its value is `owned`.
pub fn ownership(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

/// Compiles one of this project's own constant patterns.
pub(crate) fn pattern(constant: &str) -> Regex {
    Regex::new(constant).expect("a constant pattern compiles")
}

/// Whether the key belongs to AWS or EKS.
pub fn is_reserved(key: &str) -> bool {
    static RESERVED: LazyLock<Regex> = LazyLock::new(|| pattern(limits::RESERVED_KEY_PATTERN));
    RESERVED.is_match(key)
}

/// Whether Cluster Autoscaler may find ASGs by this key, in any cluster.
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

/// Whether the key counts towards an ASG's limit of 50 tags. AWS's own keys do not.
pub fn uses_a_slot(key: &str) -> bool {
    !key.starts_with("aws:")
}

/// Whether an instance that exposes its tags as metadata can launch with this key.
pub fn fits_instance_metadata(key: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-=.,_:@".contains(c);
    key.chars().all(is_allowed) && !matches!(key, "." | ".." | "_index")
}

/// Whether the text has the form of the name of a label, a taint or a resource, at any length.
pub fn is_qualified_name(name: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| pattern(limits::QUALIFIED_NAME_PATTERN));
    PATTERN.is_match(name)
}

/// Whether Kubernetes accepts the text as the value of a label or a taint.
pub fn is_label_value(value: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| pattern(limits::LABEL_VALUE_PATTERN));
    value.len() <= limits::LABEL_VALUE && PATTERN.is_match(value)
}

/// Why AWS would refuse this tag, and with it the whole call.
pub fn refusal(key: &str, value: &str) -> Option<String> {
    let key_length = key.chars().count();
    if !(1..=limits::KEY).contains(&key_length) {
        return Some(format!(
            "its key has {key_length} characters, and AWS allows 1 to {}",
            limits::KEY
        ));
    }
    let value_length = value.chars().count();
    if value_length > limits::VALUE {
        return Some(format!(
            "its value has {value_length} characters, and AWS allows {}",
            limits::VALUE
        ));
    }
    if key.contains(is_forbidden_in_xml) || value.contains(is_forbidden_in_xml) {
        return Some("it has a control character, which AWS does not allow".to_owned());
    }
    if is_reserved(key) {
        return Some("its key is reserved for AWS or EKS".to_owned());
    }
    None
}

/// Auto Scaling answers in XML, so it accepts only the characters that XML can hold.
fn is_forbidden_in_xml(character: char) -> bool {
    match character {
        '\t' | '\n' | '\r' => false,
        '\u{fffe}' | '\u{ffff}' => true,
        other => other < ' ',
    }
}

/// The part of Cluster Autoscaler's template node that a node-template tag describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateTagKind {
    Label,
    Taint,
    Resource,
}

impl TemplateTagKind {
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

    /// The tag_kind and the name in a node-template key.
    ///
    /// Other node-template keys, such as autoscaling options, give `None`: they say nothing about
    /// a node, so the controller cannot judge them.
    pub fn of(key: &str) -> Option<(Self, &str)> {
        for tag_kind in [Self::Label, Self::Taint, Self::Resource] {
            if let Some(name) = key.strip_prefix(tag_kind.prefix()) {
                return Some((tag_kind, name));
            }
        }
        None
    }
}
