//! The work that one launch template's user data may cause, over all its parts and layers.
//!
//! EC2 limits user data to 16 KB, but gzip, MIME and YAML aliases each multiply that. The reader
//! runs in the controller's loop, where a few slow seconds cost the Lease.
//! docs/internals/node-formulas.md states these numbers.

/// The text, with everything inflated and every alias expanded.
///
/// The stored hash is of the inflated text only up to this size. Changing the number would change
/// some hashes, and those groups would forget what they learned.
const BYTES: usize = 1 << 20;
/// Gzip inside MIME parts. Inflating can be slow even when it gives no text.
const GZIP_BYTES_IN_PARTS: usize = 16 << 10;
const MIME_PARTS: usize = 100;
/// YAML keys and values, TOML tokens, and the words and list items of kubelet flags.
const VALUES: usize = 10_000;

/// The headers of one MIME part.
pub(super) const HEADER_BYTES: usize = 4 << 10;
/// Multiparts inside each other. Each level is searched for its own boundary.
pub(super) const MIME_DEPTH: usize = 4;
/// Maps and lists inside each other, in YAML or TOML.
pub(super) const DEPTH: usize = 32;

/// Why a piece of user data was not read.
#[derive(Debug)]
pub(super) enum NotRead {
    /// The piece is malformed, or is something else, such as a script. Other pieces still count.
    UnknownFormat,
    /// Nothing of the user data counts.
    OverBudget,
}

#[derive(Clone)]
pub(super) struct Budget {
    pub bytes: Allowance,
    pub gzip_bytes_in_parts: Allowance,
    pub mime_parts: Allowance,
    pub values: Allowance,
}

impl Budget {
    pub fn full() -> Self {
        Self {
            bytes: Allowance(BYTES),
            gzip_bytes_in_parts: Allowance(GZIP_BYTES_IN_PARTS),
            mime_parts: Allowance(MIME_PARTS),
            values: Allowance(VALUES),
        }
    }
}

#[derive(Clone)]
pub(super) struct Allowance(usize);

impl Allowance {
    pub fn left(&self) -> usize {
        self.0
    }

    pub fn spend(&mut self, amount: usize) -> Result<(), NotRead> {
        self.0 = self.0.checked_sub(amount).ok_or(NotRead::OverBudget)?;
        Ok(())
    }
}
