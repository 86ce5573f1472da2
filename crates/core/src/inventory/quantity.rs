//! Kubernetes quantities. k8s-openapi keeps them as text.

use std::sync::LazyLock;

use regex::Regex;

use super::keys::pattern;
use crate::api::limits;

/// An amount in thousandths, rounded down. Amounts too large to hold saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(u128);

const MEBI: u128 = 1000 << 20;

impl Amount {
    pub fn parse(text: &str) -> Option<Self> {
        static QUANTITY: LazyLock<Regex> = LazyLock::new(|| pattern(limits::QUANTITY_PATTERN));
        if text.len() > limits::QUANTITY {
            return None;
        }
        let parts = QUANTITY.captures(text)?;
        let number = parts.get(1)?.as_str();
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let step = |letter: &str| {
            "KMGTPE"
                .find(&letter.to_ascii_uppercase())
                .map(|index| index as i32 + 1)
        };
        let (twos, tens) = match parts.get(3).map_or("", |suffix| suffix.as_str()) {
            "" => (0, 0),
            "n" => (0, -9),
            "u" => (0, -6),
            "m" => (0, -3),
            letter if letter.len() == 1 => (0, 3 * step(letter)?),
            binary if binary.ends_with('i') => (10 * step(&binary[..1])?, 0),
            exponent => (0, exponent[1..].parse().ok()?),
        };
        let tens = tens + 3 - fraction.len() as i32;
        let (scaled, power) = (
            digits.saturating_mul(1 << twos),
            10u128.saturating_pow(tens.unsigned_abs()),
        );
        Some(Self(if tens < 0 {
            scaled / power
        } else {
            scaled.saturating_mul(power)
        }))
    }

    pub fn thousandths(count: u64) -> Self {
        Self(count.into())
    }

    pub fn whole(count: impl Into<u64>) -> Self {
        Self(u128::from(count.into()) * 1000)
    }

    pub fn mebibytes(count: u64) -> Self {
        Self(u128::from(count) * MEBI)
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// As [`Self::format`], but exact, and in GiB where that is whole.
    pub fn show(self, resource: &str) -> String {
        match self.format(resource) {
            _ if self.is_zero() => "0".to_owned(),
            text if text.ends_with("Mi") && self.0.is_multiple_of(MEBI << 10) => {
                format!("{}Gi", self.0 / (MEBI << 10))
            }
            text if text.ends_with("Mi") && !self.0.is_multiple_of(MEBI) => self.format(""),
            text => text,
        }
    }

    pub fn is_under_percent_of(self, percent: u128, other: Self) -> bool {
        self.0.saturating_mul(100) < other.0.saturating_mul(percent)
    }

    pub fn is_over_percent_of(self, percent: u128, other: Self) -> bool {
        self.0.saturating_mul(100) > other.0.saturating_mul(percent)
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// As a tag's value for `resource`: bytes are rounded down to MiB.
    pub fn format(self, resource: &str) -> String {
        if matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
        {
            format!("{}Mi", self.0 / MEBI)
        } else if self.0.is_multiple_of(1000) {
            (self.0 / 1000).to_string()
        } else {
            format!("{}m", self.0)
        }
    }
}
