//! What is wrong with an object, and in which of its fields.

use std::fmt;

use crate::{api::limits, report::clip};

/// A status or an Event has room for only a few errors.
const ERRORS_SHOWN: usize = 5;

/// Why an object cannot be accepted. It holds at least one error.
#[derive(Clone, Debug, PartialEq)]
pub struct Invalid(Vec<FieldError>);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {rule}")]
pub struct FieldError {
    pub field: Field,
    pub rule: String,
}

/// The path to a field from the top of the object: field names, map keys and list positions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Field(pub Vec<String>);

impl Invalid {
    /// Fails if there is any error.
    pub fn check(errors: Vec<FieldError>) -> Result<(), Self> {
        if errors.is_empty() {
            return Ok(());
        }
        Err(Self(errors))
    }

    pub fn first(&self) -> &FieldError {
        &self.0[0]
    }

    pub fn errors(&self) -> &[FieldError] {
        &self.0
    }

    /// The same errors, with their paths seen from one map or list further out.
    pub fn inside(mut self, step: impl ToString) -> Self {
        for error in &mut self.0 {
            error.field.0.insert(0, step.to_string());
        }
        self
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.first())?;
        for error in self.0.iter().take(ERRORS_SHOWN).skip(1) {
            write!(f, "; {error}")?;
        }
        if self.0.len() > ERRORS_SHOWN {
            write!(f, "; and {} more", self.0.len() - ERRORS_SHOWN)?;
        }
        Ok(())
    }
}

impl std::error::Error for Invalid {}

impl Field {
    /// A field at the top of an object.
    pub fn named(name: impl ToString) -> Self {
        Self(vec![name.to_string()])
    }

    pub fn spec() -> Self {
        Self::named("spec")
    }

    pub fn at(&self, step: impl ToString) -> Self {
        let mut steps = self.0.clone();
        steps.push(step.to_string());
        Self(steps)
    }

    /// Whether this is `other`, or a field somewhere inside it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    pub fn error(&self, rule: impl ToString) -> FieldError {
        FieldError {
            field: self.clone(),
            rule: rule.to_string(),
        }
    }

    /// Refuses an object for this one error.
    pub fn breaks(&self, rule: impl ToString) -> Invalid {
        Invalid(vec![self.error(rule)])
    }
}

/// Prints as `spec.requiredTags[0].key` or `spec.tags["aws:x"]`.
impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            if step.parse::<usize>().is_ok() {
                write!(f, "[{step}]")?;
            } else if !is_plain_word(step) {
                write!(f, "[{:?}]", clip(step, 2 * limits::KEY))?;
            } else if index == 0 {
                write!(f, "{step}")?;
            } else {
                write!(f, ".{step}")?;
            }
        }
        Ok(())
    }
}

fn is_plain_word(step: &str) -> bool {
    (1..=64).contains(&step.len()) && step.chars().all(|c| c.is_ascii_alphanumeric())
}
