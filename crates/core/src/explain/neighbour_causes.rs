//! Causes that lie in the pods around a new node: affinity, anti-affinity and topology spread.

use super::{
    cause::{AtFault, Cause, CauseReason},
    daemon_sets::Residents,
    group::GroupModel,
    neighbourhood::{Neighbourhood, PodsByDomain, SpreadCount},
};
use crate::{
    autoscaler::{HOSTNAME, ZONE_LABELS},
    report::{counted, plain_or_quoted, some_of},
};

/// A node that does not exist yet.
pub(super) struct NewNode<'a> {
    /// Gives the node's value for a label's name.
    pub label: &'a dyn Fn(&str) -> Option<&'a str>,
    pub residents: &'a Residents<'a>,
}

impl Neighbourhood {
    /// The labels that a node must have at all, each with the kind of rule that needs it.
    pub fn required_keys(&self) -> Vec<(CauseReason, &str)> {
        let mut keys = Vec::new();
        for wanted in &self.wanted {
            keys.push((CauseReason::Affinity, wanted.topology_key.as_str()));
        }
        for spread in &self.spreads {
            keys.push((CauseReason::Spread, spread.rule.topology_key.as_str()));
        }
        keys
    }

    /// A cause for each rule that the node would break. A rule is left out if the node lacks its
    /// topology key.
    pub fn causes(&self, node: &NewNode) -> Vec<Cause> {
        let mut causes = Vec::new();
        if !self.may_be_first {
            for wanted in &self.wanted {
                causes.extend(too_far(wanted, node));
            }
        }
        for avoided in &self.avoided {
            let cause = too_near(avoided, node);
            // Pods of one workload have the same rule, so it is often met from both sides.
            let is_known = |new: &Cause| {
                causes
                    .iter()
                    .any(|it: &Cause| it.name == new.name && it.remedy == new.remedy)
            };
            causes.extend(cause.filter(|new| !is_known(new)));
        }
        for spread in &self.spreads {
            causes.extend(too_uneven(spread, node));
        }
        causes
    }
}

impl GroupModel<'_> {
    /// The causes for the template node. If another of the group's zones would do, they say so.
    pub(super) fn neighbour_causes(&self, around: &Neighbourhood, node: &NewNode) -> Vec<Cause> {
        let causes = around.causes(node);
        if causes.is_empty() {
            return causes;
        }
        let Some(zone) = self.zone_without_causes(around, node) else {
            return causes;
        };
        let blame_the_first_zone = |cause: Cause| {
            let mut blamed = Cause::new(cause.reason, &cause.name, AtFault::Autoscaler);
            blamed.message = cause.message;
            blamed
                .saying(format!(
                    "The group also has the zone {zone}, which would do, but the autoscaler assumes \
                     one zone for all of a group's nodes."
                ))
                .advising("Use a node group for each zone.")
        };
        causes.into_iter().map(blame_the_first_zone).collect()
    }

    /// One of the group's zones in which the node would break no rule.
    pub(super) fn zone_without_causes(
        &self,
        around: &Neighbourhood,
        node: &NewNode,
    ) -> Option<&str> {
        let mut zones = self.facts.asg.zones.iter().map(String::as_str);
        zones.find(|zone| {
            let label = |name: &str| {
                if ZONE_LABELS.contains(&name) {
                    Some(*zone)
                } else {
                    (node.label)(name)
                }
            };
            let moved = NewNode {
                label: &label,
                residents: node.residents,
            };
            around.causes(&moved).is_empty()
        })
    }
}

fn shares_domain(pods: &PodsByDomain, domain: &str, node: &NewNode) -> bool {
    pods.domains.contains(domain) || node.residents.count_among(&pods.daemon_sets) > 0
}

fn too_far(wanted: &PodsByDomain, node: &NewNode) -> Option<Cause> {
    let key = &wanted.topology_key;
    let domain = (node.label)(key)?;
    if shares_domain(wanted, domain, node) {
        return None;
    }
    let cause = Cause::new(CauseReason::Affinity, key, AtFault::Pod).saying(format!(
        "The pod must be {} as {}.",
        in_the_same(key),
        wanted.pods
    ));
    let cause = if wanted.domains.is_empty() {
        cause
            .saying("No such pod is running.")
            .advising("Start that pod first, or make the affinity preferred.")
    } else if key == HOSTNAME {
        cause
            .saying("No such pod would be on a new node.")
            .advising("Make room on that pod's node, or make the affinity preferred.")
    } else {
        cause
            .saying(format!(
                "Such pods are in {}, and a new node would be in {domain:?}.",
                some_of(&wanted.domains)
            ))
            .advising("Use a node group there, or make the affinity preferred.")
    };
    Some(cause)
}

fn too_near(avoided: &PodsByDomain, node: &NewNode) -> Option<Cause> {
    let key = &avoided.topology_key;
    let domain = (node.label)(key)?;
    if !shares_domain(avoided, domain, node) {
        return None;
    }
    let (fact, advice) = if avoided.domains.contains(domain) {
        let fact = format!("A new node would be in {domain:?}, where one of those runs.");
        (
            fact,
            "Use a node group elsewhere, or make the anti-affinity preferred.",
        )
    } else {
        let fact = "A DaemonSet would put one of those on a new node.".to_owned();
        (
            fact,
            "Narrow the anti-affinity, or keep the DaemonSet off the group.",
        )
    };
    let cause = Cause::new(CauseReason::Affinity, key, AtFault::Pod)
        .saying(format!(
            "The pod must not be {} as {}.",
            in_the_same(key),
            avoided.pods
        ))
        .saying(fact)
        .advising(advice);
    Some(cause)
}

fn too_uneven(spread: &SpreadCount, node: &NewNode) -> Option<Cause> {
    let rule = &spread.rule;
    let domain = (node.label)(&rule.topology_key)?;
    let placed_here = spread
        .pods_by_domain
        .get(domain)
        .copied()
        .unwrap_or_default();
    let here = placed_here + node.residents.count_among(&spread.daemon_sets);
    let others = || {
        spread
            .pods_by_domain
            .iter()
            .filter(|(name, _)| *name != domain)
    };
    let emptiest = others().min_by_key(|(_, pods)| **pods);

    let domains = others().count() + 1;
    let has_too_few_domains = domains < rule.min_domains;
    let fewest = match emptiest {
        _ if has_too_few_domains => 0,
        Some((_, pods)) => here.min(*pods),
        None => here,
    };
    let with_the_pod = here + usize::from(spread.counts_itself);
    if with_the_pod - fewest <= rule.max_skew {
        return None;
    }

    let comparison = match emptiest {
        Some((name, pods)) if !has_too_few_domains => format!("{name:?} has {pods}"),
        _ => format!(
            "there are nodes in only {domains} of the {} domains that minDomains asks for",
            rule.min_domains
        ),
    };
    let cause = Cause::new(CauseReason::Spread, &rule.topology_key, AtFault::Pod)
        .saying(format!(
            "The pod must spread over {}, with a maxSkew of {}.",
            plain_or_quoted(&rule.topology_key),
            rule.max_skew
        ))
        .saying(format!(
            "With the pod on a new node, {domain:?} would have {}, while {comparison}.",
            counted(with_the_pod, "matching pod")
        ))
        .advising(
            "Use a node group where fewer such pods run, or set whenUnsatisfiable: \
             ScheduleAnyway.",
        );
    Some(cause)
}

fn in_the_same(topology_key: &str) -> String {
    if topology_key == HOSTNAME {
        "on the same node".to_owned()
    } else if ZONE_LABELS.contains(&topology_key) {
        "in the same zone".to_owned()
    } else {
        format!("in the same {}", plain_or_quoted(topology_key))
    }
}
