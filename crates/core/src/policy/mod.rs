//! A policy's spec, checked and parsed once: what it selects, and the form in which it asks for a
//! tag. Also what the cluster's policies, taken together, need to have read.

mod approval_code;
mod claim;
mod exclusions;
mod glob;
mod invalid;
mod needs;
mod parsed;
mod placeholder;
mod required;
mod selector;
mod set;
mod validate;

pub use self::{
    claim::*, exclusions::*, glob::*, needs::*, parsed::*, placeholder::*, required::*, set::*,
    validate::*,
};
