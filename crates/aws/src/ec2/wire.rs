//! The forms that lists, tags and filters take in EC2's requests and replies.

use serde::Deserialize;

/// The name and value of each parameter of a request.
pub type Form = Vec<(String, String)>;

/// EC2 allows this many values in all the filters of one call together.
pub const FILTER_VALUES: usize = 200;

/// An XML element with an `<item>` for each entry.
#[derive(Deserialize)]
pub struct List<T> {
    #[serde(default = "Vec::new")]
    item: Vec<T>,
}

/// EC2 may leave an empty list out of its reply.
pub fn items<T>(list: Option<List<T>>) -> impl Iterator<Item = T> {
    list.into_iter().flat_map(|list| list.item)
}

#[derive(Deserialize)]
pub struct Tag {
    pub key: String,
    #[serde(default)]
    pub value: String,
}

/// Matches the resources whose attribute `name` is exactly one of `values`.
pub struct Filter<'a> {
    pub name: &'a str,
    pub values: &'a [&'a str],
}

/// Asks for one page of the resources that match every filter.
pub fn page_request(filters: &[Filter], page_size: usize, token: Option<String>) -> Form {
    let mut form = vec![("MaxResults".to_owned(), page_size.to_string())];
    if let Some(token) = token {
        form.push(("NextToken".to_owned(), token));
    }
    for (filter, filter_number) in filters.iter().zip(1..) {
        let prefix = format!("Filter.{filter_number}");
        form.push((format!("{prefix}.Name"), filter.name.to_owned()));
        for (value, number) in filter.values.iter().zip(1..) {
            form.push((format!("{prefix}.Value.{number}"), escape_wildcards(value)));
        }
    }
    form
}

fn escape_wildcards(value: &str) -> String {
    value
        .replace('\\', r"\\")
        .replace('*', r"\*")
        .replace('?', r"\?")
}
