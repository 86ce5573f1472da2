//! What a launch template's user data says about the kubelet. Nothing in it is ever run.
//!
//! User data may hold secrets. So only valid labels and taints, a few numbers and a hash leave this
//! folder. A parser's error never does, since it may quote the text.

mod bottlerocket;
mod budget;
mod gzip;
mod kubelet_flags;
mod mime;
mod node_config;
mod script;
mod settings;

use base64::{Engine, engine::general_purpose::STANDARD};

use self::{
    budget::{Budget, NotRead},
    mime::{Multipart, Part},
    script::Scripts,
};
use super::hash::short_hash;

pub use self::settings::UserData;

impl UserData {
    /// Reads user data in the form in which EC2 returns it.
    pub fn from_base64(text: &str) -> Self {
        match STANDARD.decode(text.replace(|c: char| c.is_ascii_whitespace(), "")) {
            Ok(bytes) => Self::parse(&bytes),
            Err(_) => Self::not_understood(text.as_bytes()),
        }
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let mut budget = Budget::full();
        if gzip::is_gzip(bytes) {
            return match gzip::inflate(bytes, &mut budget) {
                Ok(inflated) => Self::parse_inflated(&inflated, budget),
                Err(_) => Self::not_understood(bytes),
            };
        }
        match budget.bytes.spend(bytes.len()) {
            Ok(()) => Self::parse_inflated(bytes, budget),
            Err(_) => Self::not_understood(bytes),
        }
    }

    fn parse_inflated(bytes: &[u8], budget: Budget) -> Self {
        if bytes.trim_ascii().is_empty() {
            return Self::default();
        }
        let read = match Multipart::of(bytes) {
            Some(multipart) => read_multipart(&multipart, budget),
            None => read_single_document(bytes, budget),
        };
        match read {
            Ok(settings) => Self {
                hash: Some(short_hash(bytes)),
                ..settings
            },
            Err(_) => Self::not_understood(bytes),
        }
    }

    fn not_understood(bytes: &[u8]) -> Self {
        Self {
            hash: Some(short_hash(bytes)),
            is_opaque: true,
            ..Self::default()
        }
    }
}

/// Merges the NodeConfig parts in order, as nodeadm does.
fn read_multipart(multipart: &Multipart, mut budget: Budget) -> Result<UserData, NotRead> {
    let mut settings = UserData::default();
    let mut scripts = Scripts::new();
    for part in multipart.parts(&mut budget)? {
        let outcome = match part {
            Part::NodeConfig(text) => node_config::read(&text, &mut settings, &mut budget),
            Part::Script(part) => {
                scripts.read_mime_part(part);
                Err(NotRead::UnknownFormat)
            }
            Part::Other => Err(NotRead::UnknownFormat),
        };
        match outcome {
            Ok(()) => {}
            Err(NotRead::UnknownFormat) => settings.is_opaque = true,
            Err(NotRead::OverBudget) => return Err(NotRead::OverBudget),
        }
    }
    scripts.add_to(&mut settings);
    Ok(settings)
}

fn read_single_document(bytes: &[u8], budget: Budget) -> Result<UserData, NotRead> {
    let declarative = read_toml_or_node_config(bytes, budget);
    let text = String::from_utf8_lossy(bytes);
    if declarative.is_ok() || !script::may_be_a_script(&text) {
        return declarative;
    }
    let mut settings = UserData {
        is_opaque: true,
        ..UserData::default()
    };
    let mut scripts = Scripts::new();
    scripts.read(&text);
    scripts.add_to(&mut settings);
    Ok(settings)
}

fn read_toml_or_node_config(bytes: &[u8], mut budget: Budget) -> Result<UserData, NotRead> {
    let text = str::from_utf8(bytes).map_err(|_| NotRead::UnknownFormat)?;
    // Trying a NodeConfig as TOML must not use up the budget for reading it as YAML.
    if let Ok(settings) = bottlerocket::read(text, &mut budget.clone()) {
        return Ok(settings);
    }
    let mut settings = UserData::default();
    node_config::read(text, &mut settings, &mut budget)?;
    Ok(settings)
}
