//! What each release stored, printed and was installed with keeps working.
//!
//! The folders `tests/fixtures/release-*` hold the releases' own output. Never edit them.

mod compare;
mod installed;
mod printed;
mod release;
mod stored;
