//! Puts users' text into messages so that it stays text.

use std::collections::BTreeSet;

/// Whether `c` could move a terminal's cursor, break a line, or hide or reorder the text around it.
fn is_unprintable(c: char) -> bool {
    match c {
        // These set the direction of text, or have no width.
        '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}' | '\u{feff}' => true,
        // These separate lines and paragraphs, or override the direction of text.
        '\u{2028}'..='\u{202e}' => true,
        _ => c.is_control(),
    }
}

fn is_printable_ascii(text: &str) -> bool {
    // The loop has no early return, so that the compiler can check many bytes at once.
    let mut is_printable = true;
    for byte in text.bytes() {
        is_printable &= matches!(byte, b' '..=b'~');
    }
    is_printable
}

fn escape_unprintable(text: &str, escape: impl Fn(char) -> String) -> String {
    if is_printable_ascii(text) {
        return text.to_owned();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            escaped += &escape(c);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// The same text, safe to print on one line.
pub fn printable(text: &str) -> String {
    escape_unprintable(text, |c| c.escape_default().to_string())
}

/// The same JSON, safe to print and to paste.
pub fn printable_json(json: &str) -> String {
    escape_unprintable(json, escape_for_json)
}

fn escape_for_json(c: char) -> String {
    // A line break inside a string is escaped already, so this one belongs to the layout.
    if c == '\n' {
        return c.to_string();
    }
    format!("\\u{:04x}", u32::from(c))
}

/// Quotes `text` unless it is plain, so that no name can pass for another part of the output.
pub fn plain_or_quoted(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@+".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        format!("{text:?}")
    }
}

/// At most `most_bytes` of `text`, with the cut marked.
pub fn clip(text: &str, most_bytes: usize) -> String {
    const MARK: &str = "...";
    if text.len() <= most_bytes {
        return text.to_owned();
    }
    let end = text.floor_char_boundary(most_bytes.saturating_sub(MARK.len()));
    format!("{}{MARK}", &text[..end])
}

/// The first few of `names`, quoted, for a message.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.into_iter();
    let mut shown = Vec::new();
    for name in names.by_ref().take(SHOWN) {
        shown.push(format!("{:?}", name.as_ref()));
    }
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// For example, `a, b and c`. Only a name that is not plain is quoted.
pub fn listed<T: AsRef<str>>(names: &[T], conjunction: &str) -> String {
    const SHOWN: usize = 8;
    let shown = names.iter().take(SHOWN);
    let mut items: Vec<_> = shown.map(|name| plain_or_quoted(name.as_ref())).collect();
    if names.len() > SHOWN {
        items.push(format!("{} more", names.len() - SHOWN));
    }
    match items.split_last() {
        None => String::new(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} {conjunction} {last}", others.join(", ")),
    }
}

/// For example, `tag "A"` or `tags "A", "B"`.
pub fn named<T: AsRef<str>>(noun: &str, names: &[T]) -> String {
    format!("{noun}{} {}", plural_ending(names.len()), some_of(names))
}

/// For example, "1 tag" or "2 tags".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", plural_ending(count))
}

fn plural_ending(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// A sentence that names what someone who wrote `typed` may have meant, or else some of `names`.
pub fn suggestion(typed: &str, names: &[&str]) -> String {
    let meant = near(typed, names.iter().copied());
    if !meant.is_empty() {
        format!("Did you mean {}?", some_of(meant))
    } else if names.is_empty() {
        "There is none.".to_owned()
    } else {
        format!("The names are {}.", some_of(names))
    }
}

/// The few of `names` that someone who wrote `typed` may have meant, the nearest first.
pub fn near<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const SHOWN: usize = 5;
    // A longer word may have more typos: one for every four letters, and three at most.
    let most_typos = typed.len().div_ceil(4).min(3);
    let typed_in_lowercase = typed.to_lowercase();

    let mut by_typos = BTreeSet::new();
    for name in names {
        if name == typed {
            continue;
        }
        let typos = strsim::damerau_levenshtein(&typed_in_lowercase, &name.to_lowercase());
        let is_cut_short = typed.len() > 2 && name.starts_with(typed);
        if typos <= most_typos || is_cut_short {
            by_typos.insert((typos, name));
        }
    }
    let nearest = by_typos.into_iter().take(SHOWN);
    nearest.map(|(_, name)| name).collect()
}
