//! The cost and compliance tags that one policy wants of one group: those that it sets, those that
//! it requires, and those that it inherits.

mod compliance;
mod explicit;
mod inherited;
mod required;
mod required_value;

pub(crate) use self::{
    compliance::{judge, report_compliance},
    required_value::{Origin, ValueSearch, has_our_default, our_value},
};

use crate::{
    policy::{Policy, Wants},
    report::Report,
};

pub(crate) fn wants(policy: &Policy, search: ValueSearch, report: &mut Report) -> Wants {
    let facts = search.facts;
    let mut wants = explicit::wants(policy, facts, report);
    wants.extend(required::wants(policy, search, report));
    wants.extend(inherited::wants(policy, facts));
    wants
}

pub use self::compliance::judge_resource;
