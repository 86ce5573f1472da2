//! How EC2 writes lists, tags and filters.

use serde::Deserialize;

/// A request's parameters.
pub type Form = Vec<(String, String)>;

/// All filters of one call may have this many values together.
pub const FILTER_VALUES: usize = 200;

#[derive(Deserialize)]
pub struct List<T> {
    #[serde(default = "Vec::new")]
    item: Vec<T>,
}

pub fn items<T>(list: Option<List<T>>) -> impl Iterator<Item = T> {
    list.into_iter().flat_map(|list| list.item)
}

#[derive(Deserialize)]
pub struct Tag {
    pub key: String,
    #[serde(default)]
    pub value: String,
}

/// A request for one page.
pub fn filtered(filters: &[(&str, &[&str])], page_size: usize, token: Option<String>) -> Form {
    let mut form = vec![("MaxResults".to_owned(), page_size.to_string())];
    form.extend(token.map(|token| ("NextToken".to_owned(), token)));
    for ((name, values), filter) in filters.iter().zip(1..) {
        form.push((format!("Filter.{filter}.Name"), (*name).to_owned()));
        // These are wildcards to a filter.
        let literal = |value: &str| {
            value
                .replace('\\', r"\\")
                .replace('*', r"\*")
                .replace('?', r"\?")
        };
        form.extend(
            values
                .iter()
                .zip(1..)
                .map(|(value, n)| (format!("Filter.{filter}.Value.{n}"), literal(value))),
        );
    }
    form
}
