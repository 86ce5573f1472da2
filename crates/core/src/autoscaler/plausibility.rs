//! Nodes that report something impossible. Nothing is learned from them, since a wrong amount in a
//! tag could leave the group stuck at zero.

use super::names::{CPU, MEMORY};
use crate::inventory::{Amount, GroupFacts, Node};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Implausibility {
    ImpossibleTime,
    InvalidAmount,
    LargerThanItsType,
}

pub(super) fn implausibility(facts: GroupFacts, node: &Node) -> Option<Implausibility> {
    if node.has_an_impossible_time(facts.snapshot.now) {
        return Some(Implausibility::ImpossibleTime);
    }
    if node.amounts().any(|(_, it)| Amount::parse(it).is_none()) {
        return Some(Implausibility::InvalidAmount);
    }
    let Ok(Some(instance_type)) = facts.instance_type_named(node.instance_type()?) else {
        return None;
    };
    let is_larger = reports_more_than(node, CPU, Amount::whole(instance_type.cpus))
        || reports_more_than(node, MEMORY, Amount::mebibytes(instance_type.memory_mib));
    is_larger.then_some(Implausibility::LargerThanItsType)
}

fn reports_more_than(node: &Node, resource: &str, most: Amount) -> bool {
    [&node.allocatable, &node.capacity]
        .into_iter()
        .filter_map(|amounts| Amount::parse(amounts.get(resource)?))
        .any(|amount| amount > most)
}
