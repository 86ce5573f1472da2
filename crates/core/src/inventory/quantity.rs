//! Kubernetes quantities, such as `500m` or `2Gi`. k8s-openapi keeps them as text.

use std::sync::LazyLock;

use regex::Regex;

use super::keys::pattern;
use crate::api::limits;

/// An amount in thousandths, rounded down. Amounts too large to hold saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(u128);

const MEBIBYTE: u128 = 1000 << 20;
const GIBIBYTE: u128 = 1000 << 30;

/// What a quantity's suffix multiplies its number by.
enum Scale {
    PowerOfTwo(u32),
    PowerOfTen(i32),
}

impl Scale {
    fn of_suffix(suffix: &str) -> Option<Self> {
        let scale = match suffix {
            "Ki" => Self::PowerOfTwo(10),
            "Mi" => Self::PowerOfTwo(20),
            "Gi" => Self::PowerOfTwo(30),
            "Ti" => Self::PowerOfTwo(40),
            "Pi" => Self::PowerOfTwo(50),
            "Ei" => Self::PowerOfTwo(60),
            "n" => Self::PowerOfTen(-9),
            "u" => Self::PowerOfTen(-6),
            "m" => Self::PowerOfTen(-3),
            "" => Self::PowerOfTen(0),
            "k" => Self::PowerOfTen(3),
            "M" => Self::PowerOfTen(6),
            "G" => Self::PowerOfTen(9),
            "T" => Self::PowerOfTen(12),
            "P" => Self::PowerOfTen(15),
            "E" => Self::PowerOfTen(18),
            _ => Self::PowerOfTen(suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
        };
        Some(scale)
    }
}

fn is_counted_in_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

impl Amount {
    /// Accepts exactly the quantities that the policy's schema accepts.
    pub fn parse(text: &str) -> Option<Self> {
        static QUANTITY: LazyLock<Regex> = LazyLock::new(|| pattern(limits::QUANTITY_PATTERN));
        if text.len() > limits::QUANTITY || !QUANTITY.is_match(text) {
            return None;
        }
        let (amount, _) = Self::parse_valid(text)?;
        Some(amount)
    }

    /// Accepts what the API server accepts in a pod, such as `+1`, `.5` or `1e003`. An amount
    /// between two thousandths is rounded up, as the scheduler does.
    pub fn parse_in_pod(text: &str) -> Option<Self> {
        const MOST_DIGITS: usize = 20;
        static QUANTITY: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"^\+?([0-9]*)(?:\.([0-9]*))?([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,4})?$")
        });
        let parts = QUANTITY.captures(text.trim())?;
        let part = |index| parts.get(index).map_or("", |found| found.as_str());
        if part(1).is_empty() && part(2).is_empty() {
            return None;
        }
        let whole = part(1).trim_start_matches('0');
        if whole.len() > MOST_DIGITS {
            return Some(Self(u128::MAX));
        }
        let fraction = &part(2)[..part(2).len().min(12)];
        let (amount, is_exact) = Self::parse_valid(&format!("0{whole}.{fraction}{}", part(3)))?;
        Some(if is_exact { amount } else { Self(amount.0 + 1) })
    }

    /// Returns the amount rounded down, and whether that lost nothing.
    fn parse_valid(text: &str) -> Option<(Self, bool)> {
        let suffix_start = text.find(char::is_alphabetic).unwrap_or(text.len());
        let (number, suffix) = text.split_at(suffix_start);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));

        // The amount in thousandths is `digits` times ten to the power of `exponent`.
        let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let mut exponent = 3 - fraction.len() as i32;
        match Scale::of_suffix(suffix)? {
            Scale::PowerOfTwo(power) => digits = digits.saturating_mul(1 << power),
            Scale::PowerOfTen(power) => exponent += power,
        }
        let factor = 10u128.saturating_pow(exponent.unsigned_abs());
        if exponent < 0 {
            Some((Self(digits / factor), digits.is_multiple_of(factor)))
        } else {
            Some((Self(digits.saturating_mul(factor)), true))
        }
    }

    pub fn thousandths(count: u64) -> Self {
        Self(count.into())
    }

    pub fn whole(count: impl Into<u64>) -> Self {
        Self(u128::from(count.into()) * 1000)
    }

    pub fn mebibytes(count: u64) -> Self {
        Self(u128::from(count) * MEBIBYTE)
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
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

    /// The amount as a tag's value for `resource`. Bytes are rounded down to MiB.
    pub fn format(self, resource: &str) -> String {
        if is_counted_in_bytes(resource) {
            format!("{}Mi", self.0 / MEBIBYTE)
        } else {
            self.as_plain_number()
        }
    }

    /// The amount for a message. It is exact, and bytes are in the largest unit that divides them.
    pub fn show(self, resource: &str) -> String {
        if self.is_zero() || !is_counted_in_bytes(resource) {
            self.as_plain_number()
        } else if self.0.is_multiple_of(GIBIBYTE) {
            format!("{}Gi", self.0 / GIBIBYTE)
        } else if self.0.is_multiple_of(MEBIBYTE) {
            self.format(resource)
        } else {
            self.as_plain_number()
        }
    }

    fn as_plain_number(self) -> String {
        if self.0.is_multiple_of(1000) {
            (self.0 / 1000).to_string()
        } else {
            format!("{}m", self.0)
        }
    }
}
