//! Undoes gzip and MIME.

use std::{borrow::Cow, io::Read as _};

use flate2::read::MultiGzDecoder;
use mail_parser::{MessageParser, MimeHeaders};

/// For the whole and its parts together.
const MOST_INFLATED: u64 = 1 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Default)]
pub(super) struct Unpacker {
    inflated: u64,
}

impl Unpacker {
    pub fn inflate<'a>(&mut self, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if !bytes.starts_with(&GZIP_MAGIC) {
            return Some(bytes.into());
        }
        let mut inflated = Vec::new();
        let read = MultiGzDecoder::new(bytes)
            .take(MOST_INFLATED.checked_sub(self.inflated)? + 1)
            .read_to_end(&mut inflated);
        self.inflated += inflated.len() as u64;
        (read.is_ok() && self.inflated <= MOST_INFLATED).then_some(inflated.into())
    }

    /// `None` if it is not MIME. Otherwise each part's text, or `None` for one that is no NodeConfig.
    pub fn mime_parts(&mut self, bytes: &[u8]) -> Option<Vec<Option<String>>> {
        let message = MessageParser::new().parse(bytes.trim_ascii_start())?;
        message
            .content_type()
            .filter(|kind| kind.ctype() == "multipart")?;
        let leaves = message
            .parts
            .iter()
            .filter(|part| !part.is_multipart())
            .map(|part| {
                let is_node_config = part.is_content_type("application", "node.eks.aws")
                    && !part.is_encoding_problem;
                String::from_utf8(
                    self.inflate(is_node_config.then(|| part.contents())?)?
                        .into_owned(),
                )
                .ok()
            });
        Some(leaves.collect()).filter(|parts: &Vec<_>| !parts.is_empty())
    }
}
