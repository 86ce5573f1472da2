//! The outcome of a read. These types keep "not read" from being mistaken for "nothing there".

use super::problem::Problem;

/// One read, which can fail or be late without affecting any other.
pub type Read<T> = Result<T, Problem>;

/// A read that is made only when something asks for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum OptionalRead<T> {
    /// It was not tried. That is no error, but nothing is known.
    #[default]
    Skipped,
    Failed(Problem),
    Done(T),
}

impl<T> OptionalRead<T> {
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Done(value) => Some(value),
            Self::Skipped | Self::Failed(_) => None,
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Failed(problem) => Some(problem),
            Self::Skipped | Self::Done(_) => None,
        }
    }
}

impl<T> From<Read<T>> for OptionalRead<T> {
    fn from(read: Read<T>) -> Self {
        match read {
            Ok(value) => Self::Done(value),
            Err(problem) => Self::Failed(problem),
        }
    }
}
