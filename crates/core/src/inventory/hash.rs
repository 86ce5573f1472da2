//! Short, stable names for long content.

use sha2::{Digest, Sha256};

/// Twelve hexadecimal digits that stand for `content`.
pub fn short_hash(content: impl AsRef<[u8]>) -> String {
    let digest = Sha256::digest(content);
    let first_bytes = digest.iter().take(6);
    first_bytes.map(|byte| format!("{byte:02x}")).collect()
}
