//! The type that kubectl gives to a scalar: `no` is false, `0X1F` is 31, and `8e73412` is text.

use std::rc::Rc;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use serde_saphyr::granit_parser::{ScalarStyle, Tag};

const MERGE_KEY: &str = "<<";

#[derive(Clone, Debug)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Rc<str>),
    /// An unquoted `<<`. As a key, it copies the members of other maps.
    Merge,
    /// A value that kubectl refuses, with the reason. That matters only if the value is used.
    Unreadable(&'static str),
}

impl Scalar {
    pub fn new(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Self {
        match tag {
            Some(tag) => Self::tagged(text, tag),
            None if style == ScalarStyle::Plain => Self::unquoted(text),
            None => Self::Text(text.into()),
        }
    }

    fn unquoted(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" => Self::Bool(false),
            "true" | "True" | "TRUE" | "on" | "On" | "ON" => Self::Bool(true),
            "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Self::Bool(false),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            MERGE_KEY => Self::Merge,
            _ => number(text).unwrap_or_else(|| Self::Text(text.into())),
        }
    }

    fn tagged(text: &str, tag: &Tag) -> Self {
        let type_name = tag.suffix_in_namespace("tag:yaml.org,2002:");
        match (type_name.as_deref(), Self::unquoted(text)) {
            (Some("null"), value @ Self::Null)
            | (Some("bool"), value @ Self::Bool(_))
            | (Some("int" | "float"), value @ Self::Integer(_))
            | (Some("float"), value @ Self::Float(_))
            | (Some("merge"), value @ Self::Merge) => value,
            (Some("null" | "bool" | "int" | "float"), _) => {
                Self::Unreadable("does not have the type that its !! tag names")
            }
            (Some("binary"), _) => match STANDARD.decode(text.replace(['\r', '\n'], "")) {
                Ok(bytes) => Self::Text(String::from_utf8_lossy(&bytes).into()),
                Err(_) => Self::Unreadable("has the tag !!binary, and is not base64"),
            },
            _ => Self::Text(text.into()),
        }
    }

    /// The error is the reason why kubectl refuses the value.
    pub fn to_json(&self) -> Result<Value, &'static str> {
        match self {
            Self::Null => Ok(Value::Null),
            Self::Bool(value) => Ok(Value::from(*value)),
            Self::Integer(value) => Ok(Value::from(*value)),
            Self::Float(value) => float_to_json(*value),
            Self::Text(text) => Ok(Value::from(&**text)),
            Self::Merge => Ok(Value::from(MERGE_KEY)),
            Self::Unreadable(reason) => Err(reason),
        }
    }

    /// JSON has only text as keys, so kubectl turns the key `yes` into "true".
    pub fn to_key(&self) -> Result<Rc<str>, &'static str> {
        match self {
            Self::Null => Err("the key is read as null: add quotes"),
            Self::Bool(value) => Ok(value.to_string().into()),
            Self::Integer(value) => Ok(value.to_string().into()),
            Self::Float(value) => float_to_key(*value),
            Self::Text(text) => Ok(text.clone()),
            Self::Merge => Ok(MERGE_KEY.into()),
            Self::Unreadable(reason) => Err(reason),
        }
    }
}

fn number(text: &str) -> Option<Scalar> {
    let may_be_number = match text.chars().next()? {
        '0'..='9' | '+' | '-' => true,
        '.' => has_underscores_only_between_digits(text),
        _ => false,
    };
    if !may_be_number {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(integer) = integer(&text) {
        return Some(integer);
    }
    // A number that overflows, such as the short commit hash 8e73412, stays text.
    let float: f64 = text.parse().ok()?;
    float.is_finite().then_some(Scalar::Float(float))
}

fn has_underscores_only_between_digits(text: &str) -> bool {
    text.match_indices('_').all(|(position, _)| {
        text[..position].ends_with(|c: char| c.is_ascii_digit())
            && text[position + 1..].starts_with(|c: char| c.is_ascii_digit())
    })
}

fn integer(text: &str) -> Option<Scalar> {
    // Only after this prefix may a sign follow, as in 0b-1.
    if let Some(binary) = text.strip_prefix("0b")
        && let Ok(value) = i64::from_str_radix(binary, 2)
    {
        return Some(Scalar::Integer(value));
    }

    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') {
        return 0_i64.checked_sub_unsigned(magnitude).map(Scalar::Integer);
    }
    match i64::try_from(magnitude) {
        Ok(value) => Some(Scalar::Integer(value)),
        Err(_) if text.starts_with('+') => None,
        Err(_) => Some(Scalar::Float(magnitude as f64)),
    }
}

fn float_to_json(value: f64) -> Result<Value, &'static str> {
    if !value.is_finite() {
        return Err("is read as a number that JSON cannot hold: add quotes");
    }
    // kubectl sends 1.0 as 1, so the API server accepts it where an integer belongs.
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        return Ok(Value::from(value as i64));
    }
    Ok(Value::from(value))
}

/// kubectl rounds such a key to 32 bits. It rewrites a very large or small one with an exponent,
/// which nobody means, so that one is refused.
fn float_to_key(value: f64) -> Result<Rc<str>, &'static str> {
    let rounded = value as f32;
    if rounded != 0.0 && !(1e-4..1e6).contains(&rounded.abs()) {
        return Err("the key is read as a number: add quotes");
    }
    Ok(rounded.to_string().into())
}
