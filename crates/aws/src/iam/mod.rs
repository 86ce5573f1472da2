//! Builds the IAM policies of the controller's role: what it may do, and who may assume it.

mod document;
mod permissions;
mod place;
mod trust;

pub use self::{permissions::Uses, place::Place};
