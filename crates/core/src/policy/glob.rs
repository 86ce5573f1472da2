//! Globs over whole names: `*` is any text, `?` any one character, and nothing else is special.

use wildmatch::WildMatch;

/// A list of globs, which matches a name if any one of them does.
///
/// The time for a match is at most the name's length times the glob's. The schema limits both.
#[derive(Clone, Debug, Default)]
pub struct Globs(Vec<WildMatch>);

impl Globs {
    pub fn new(patterns: &[impl AsRef<str>]) -> Self {
        let globs = patterns.iter().map(|glob| WildMatch::new(glob.as_ref()));
        Self(globs.collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|glob| glob.matches(name))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
