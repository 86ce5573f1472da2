//! What a pod asks of a node's labels, taints and resources.

use k8s_openapi::api::core::v1::PodSpec;

use super::{
    requests::{self, Amounts},
    selection::{Constraint, Requirement},
    tolerations::Tolerations,
};

/// About what one name or value takes in memory, besides its text.
pub(super) const BYTES_PER_ITEM: usize = 64;
/// A toleration has a key of at most 317 characters, a value and an effect.
const BYTES_PER_TOLERATION: usize = 512;

/// What a pod's own spec asks of a node. Pods with equal needs are of one **kind**.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodNeeds {
    pub(crate) constraints: Vec<Constraint>,
    pub(crate) tolerations: Tolerations,
    pub(crate) requests: Amounts,
}

impl PodNeeds {
    pub fn of(spec: &PodSpec) -> Self {
        Self {
            constraints: Constraint::all_of(spec),
            tolerations: Tolerations::of(spec),
            requests: requests::of_pod(spec),
        }
    }

    /// Whether a node's labels suit the pod. `label` gives the node's value for a label's name.
    pub(crate) fn accepts_labels<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.constraints.iter().all(|it| it.holds(&label))
    }

    fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.constraints.iter().flat_map(|it| &it.terms).flatten()
    }

    pub(super) fn needs_a_label(&self) -> bool {
        self.requirements().any(Requirement::needs_the_label)
    }

    /// About how much memory this takes.
    pub(super) fn bytes(&self) -> usize {
        let of_requirements = self.requirements();
        let texts = of_requirements.flat_map(|it| it.values.iter().chain([&it.name]));
        let of_texts: usize = texts
            .chain(self.requests.keys())
            .map(|text| BYTES_PER_ITEM + text.len())
            .sum();
        of_texts + BYTES_PER_TOLERATION * self.tolerations.count()
    }
}
