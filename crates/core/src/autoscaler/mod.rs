//! A group's node, as it really is and as Cluster Autoscaler assumes it to be.
//!
//! - [`RealNode`] is what is known of the node that the group would get. No policy goes into it.
//! - [`TemplateNode`] is what the autoscaler assumes. It scales a group up from zero only for a pod
//!   that fits on that node.
//!
//! Node-template tags bring the second close to the first. The tags, the findings, `prune`,
//! `explain` and `show` are all views of the two.
//!
//! A tag that promises too much costs one wasted scale-up. A tag that promises too little leaves
//! the group stuck at zero for good. So an estimate is a ceiling, and in doubt there is no tag.

pub mod commands;
mod contradictions;
mod csi_drivers;
mod derived_amounts;
mod derived_labels;
mod discovery;
mod disks;
mod evidence;
mod fact;
mod findings;
mod image;
mod label_requests;
mod learn;
mod learned_names;
mod model;
mod names;
pub mod options;
mod plausibility;
mod real_node;
mod rules;
mod settings;
mod similar_groups;
mod sources;
mod status;
mod tag_findings;
mod template_node;
mod template_tags;
mod wasted_scale_ups;

pub use self::{
    discovery::DiscoveryTag,
    fact::{Fact, FactSource, Known},
    real_node::{History, RealNode},
    settings::AutoscalerSettings,
    similar_groups::SimilarGroups,
    template_node::{Assumed, Origin, TemplateNode},
};
pub(crate) use self::{
    evidence::{Evidence, evidence_on_asg_tag},
    label_requests::LabelRequests,
    learn::remember,
    model::{NodeModel, findings_without_policy},
    names::{
        CPU, HOSTNAME, KUBERNETES_ZONE_LABELS, MEMORY, ZONE_ID, ZONE_LABELS, is_derivable,
        is_of_the_size, is_startup_taint, is_windows_label,
    },
    real_node::is_tagged_by_default,
    rules::misleads_autoscaler,
    template_node::UnknownType,
    template_tags::amount_for_tag,
};
