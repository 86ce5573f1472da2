//! What a launch template's user data says of the kubelet. Shell is never interpreted.
//!
//! It may hold secrets. Only valid labels and taints, a few numbers and a hash leave this folder, and no parser's error.

mod bottlerocket;
mod node_config;
mod parts;
mod settings;

use base64::{Engine, engine::general_purpose::STANDARD};

use self::parts::Unpacker;
use super::hash::short_hash;

pub use self::settings::UserData;

impl UserData {
    /// From the text that EC2 gives.
    pub fn from_base64(text: &str) -> Self {
        match STANDARD.decode(text.replace(|c: char| c.is_ascii_whitespace(), "")) {
            Ok(bytes) => Self::parse(&bytes),
            Err(_) => Self {
                hash: Some(short_hash(text)),
                is_opaque: true,
                ..Self::default()
            },
        }
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let mut unpacker = Unpacker::default();
        let Some(bytes) = unpacker.inflate(bytes) else {
            return Self {
                hash: Some(short_hash(bytes)),
                is_opaque: true,
                ..Self::default()
            };
        };
        if bytes.trim_ascii().is_empty() {
            return Self::default();
        }
        let mut data = Self {
            hash: Some(short_hash(&bytes)),
            ..Self::default()
        };
        let is_understood = match unpacker.mime_parts(&bytes) {
            Some(parts) => {
                let read = parts.iter().map(|part| {
                    part.as_ref()
                        .and_then(|text| node_config::read(text, &mut data))
                });
                read.filter(Option::is_none).count() == 0
            }
            None => str::from_utf8(&bytes).is_ok_and(|text| {
                bottlerocket::read(text, &mut data)
                    .or_else(|| node_config::read(text, &mut data))
                    .is_some()
            }),
        };
        data.is_opaque |= !is_understood;
        data
    }
}
