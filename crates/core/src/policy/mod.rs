//! A policy's spec, checked and parsed once: what it selects, and the form in which it asks for a tag.

mod claim;
mod glob;
mod parsed;
mod placeholder;
mod selector;
mod validate;

pub use self::{claim::*, glob::*, parsed::*, placeholder::*, validate::*};
