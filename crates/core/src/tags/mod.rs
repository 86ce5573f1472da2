//! The cost and compliance tags that one policy wants of one group:
//! those that it spells out, those that it requires, and those that it inherits.

mod inherited;
mod required;
mod spelled_out;

pub(crate) use self::required::{judge, report_compliance};

use crate::{
    inventory::GroupFacts,
    policy::{Policy, Wants},
    report::Report,
};

pub(crate) fn wants(policy: &Policy, facts: GroupFacts, report: &mut Report) -> Wants {
    let mut wants = spelled_out::wants(policy, facts, report);
    wants.extend(required::wants(policy, facts, report));
    wants.extend(inherited::wants(policy, facts));
    wants
}
