//! How large a text may become once it is parsed.

use std::ops::{AddAssign, Sub};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How deeply maps and lists may be nested.
    pub depth: usize,
    /// The values in one document, or in one item of a Kubernetes `List`.
    pub values_per_object: usize,
    /// What all the aliases of the text may repeat together.
    pub repeated: Size,
}

/// An amount of YAML, with its aliases expanded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    /// Each key, scalar, list and map counts as one value.
    pub values: usize,
    /// The length of the keys and scalars.
    pub bytes: usize,
}

impl Size {
    pub(super) fn exceeds(self, limit: Self) -> bool {
        self.values > limit.values || self.bytes > limit.bytes
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.values += other.values;
        self.bytes += other.bytes;
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            values: self.values - other.values,
            bytes: self.bytes - other.bytes,
        }
    }
}
