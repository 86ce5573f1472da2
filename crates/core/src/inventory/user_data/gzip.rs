//! Undoes gzip.

use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::budget::{Budget, NotRead};

pub(super) fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0x1f, 0x8b])
}

pub(super) fn inflate(bytes: &[u8], budget: &mut Budget) -> Result<Vec<u8>, NotRead> {
    // One byte more than is left shows that the text does not fit.
    let most_bytes = budget.bytes.left() as u64 + 1;
    let mut inflated = Vec::new();
    let outcome = MultiGzDecoder::new(bytes)
        .take(most_bytes)
        .read_to_end(&mut inflated);
    budget.bytes.spend(inflated.len())?;
    match outcome {
        Ok(_) => Ok(inflated),
        Err(_) => Err(NotRead::UnknownFormat),
    }
}
