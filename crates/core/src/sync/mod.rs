//! The rules for writing.

mod pacing;

pub use self::pacing::*;
