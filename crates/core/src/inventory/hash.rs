//! Short, stable names for long content.

use sha2::{Digest, Sha256};

/// Twelve hexadecimal digits that stand for `content`.
pub fn short_hash(content: impl AsRef<[u8]>) -> String {
    Sha256::digest(content)
        .iter()
        .take(6)
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
