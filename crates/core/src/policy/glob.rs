//! Globs over whole names: `*` is any text, `?` any one character, and nothing else is special.

use wildmatch::WildMatch;

/// Matching takes at most the name's length times the pattern's, which the schema bounds.
#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<WildMatch>);

impl Globs {
    pub fn new(patterns: &[impl AsRef<str>]) -> Self {
        Self(
            patterns
                .iter()
                .map(|pattern| WildMatch::new(pattern.as_ref()))
                .collect(),
        )
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.matches(name))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
