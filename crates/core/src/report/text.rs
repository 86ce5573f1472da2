//! Puts users' text into messages so that it stays text.

use std::collections::BTreeSet;

/// Could move a terminal's cursor, break a line, or hide or reorder what is around it.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

fn escaping(text: &str, escape: impl Fn(char) -> String) -> String {
    // Most text is plain, and this form of the check is vectorised.
    if text.bytes().fold(true, |is_plain, byte| {
        is_plain & matches!(byte, b' '..=b'~')
    }) {
        return text.to_owned();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            escaped += &escape(c);
        } else {
            escaped.push(c);
        };
    }
    escaped
}

pub fn printable(text: &str) -> String {
    escaping(text, |c| c.escape_default().to_string())
}

/// The same JSON, safe to print and to paste.
pub fn printable_json(json: &str) -> String {
    // Within a string, a line break is escaped already.
    escaping(json, |c| {
        if c == '\n' {
            c.to_string()
        } else {
            format!("\\u{:04x}", u32::from(c))
        }
    })
}

/// Quoted unless it is plain, so that no name can pass for another part of the output.
pub fn plain_or_quoted(text: &str) -> String {
    let is_plain = !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:@+".contains(c));
    if is_plain {
        text.to_owned()
    } else {
        format!("{text:?}")
    }
}

/// At most `most` bytes of `text`, with the cut marked.
pub fn clip(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    format!(
        "{}...",
        &text[..text.floor_char_boundary(most.saturating_sub(3))]
    )
}

/// As [`clip`], but a suggested command is kept whole or left out.
pub fn clip_advice(text: &str, most: usize) -> String {
    match text.split_once("run: ") {
        Some((advice, _)) if text.len() > most => clip(
            &format!("{advice}run a command too long to show here."),
            most,
        ),
        _ => clip(text, most),
    }
}

/// The first few of `names`, quoted, for a message.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.into_iter();
    let shown: Vec<_> = names
        .by_ref()
        .take(SHOWN)
        .map(|name| format!("{:?}", name.as_ref()))
        .collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `tag "A"`, `tags "A", "B"`.
pub fn named<T: AsRef<str>>(noun: &str, names: &[T]) -> String {
    format!(
        "{noun}{} {}",
        if names.len() == 1 { "" } else { "s" },
        some_of(names)
    )
}

/// "1 tag", "2 tags".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The few of `names` that `typed` may be a slip for, the nearest first.
pub fn near<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let distance =
        |name: &str| strsim::damerau_levenshtein(&typed.to_lowercase(), &name.to_lowercase());
    let is_near = |(distance, name): &(usize, &str)| {
        *distance <= typed.len().div_ceil(4).min(3) || (typed.len() > 2 && name.starts_with(typed))
    };
    let names = names
        .into_iter()
        .filter(|name| *name != typed)
        .map(|name| (distance(name), name));
    names
        .filter(is_near)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .take(5)
        .map(|(_, name)| name)
        .collect()
}
