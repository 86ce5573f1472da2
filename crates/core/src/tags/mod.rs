//! The cost and compliance tags that one policy wants of one group: those that it sets, those that
//! it requires, and those that it inherits.

mod compliance;
mod explicit;
mod inherited;
mod required;

pub(crate) use self::compliance::{judge, report_compliance};

use crate::{
    inventory::GroupFacts,
    policy::{Policy, Wants},
    report::Report,
};

pub(crate) fn wants(policy: &Policy, facts: GroupFacts, report: &mut Report) -> Wants {
    let mut wants = explicit::wants(policy, facts, report);
    wants.extend(required::wants(policy, facts, report));
    wants.extend(inherited::wants(policy, facts));
    wants
}
