//! Labels and taints that a shell script, cloud-config or PowerShell spells out.
//!
//! Nothing is run or expanded, and no branch is followed. So a name counts only if every mention of
//! it, in all the scripts of the user data, gives the same literal value.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

use super::{
    budget::{Budget, NotRead},
    mime,
    settings::{UserData, is_valid},
};
use crate::inventory::{keys::pattern, taint::parse_effect};

/// Stands in for a command substitution or a variable in braces. No valid label has it.
const COMPUTED: char = '$';

/// Whether user data that is neither TOML nor a readable NodeConfig may be run by the node. A
/// broken NodeConfig is not, though it may hold the same flags.
pub(super) fn may_be_a_script(text: &str) -> bool {
    const BEGINNINGS: [&str; 4] = ["#!", "#cloud-", "<powershell>", "<script>"];
    let text = text.trim_start_matches('\u{feff}').trim_start();
    BEGINNINGS.iter().any(|it| text.starts_with(it)) || !text.contains("NodeConfig")
}

/// What is said about one name.
#[derive(PartialEq)]
enum Mentions {
    Always(String),
    /// It is given two values, or one that is not literal.
    Unclear,
}

pub(super) struct Scripts {
    /// Scripts have a budget of their own, so that a large one does not cost a NodeConfig its
    /// labels.
    budget: Budget,
    is_over_budget: bool,
    labels: BTreeMap<String, Mentions>,
    /// Each taint's value is `value:Effect`.
    taints: BTreeMap<String, Mentions>,
}

impl Scripts {
    pub fn new() -> Self {
        Self {
            budget: Budget::full(),
            is_over_budget: false,
            labels: BTreeMap::new(),
            taints: BTreeMap::new(),
        }
    }

    pub fn read_mime_part(&mut self, part: &[u8]) {
        if self.is_over_budget {
            return;
        }
        match mime::decode(part, &mut self.budget) {
            Ok(text) => self.read(&text),
            Err(NotRead::OverBudget) => self.is_over_budget = true,
            Err(NotRead::UnknownFormat) => {}
        }
    }

    pub fn read(&mut self, text: &str) {
        // A comment ends with its line, even if that ends with a backslash.
        static COMMENT: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?m)(?:^|[ \t])#.*|<#(?s:.*?)(?:#>|\z)"));
        static CONTINUATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\\|[ \t]`)\r?\n"));

        let text = COMMENT.replace_all(text, "");
        for line in CONTINUATION.replace_all(&text, "").lines() {
            if self.read_line(line).is_err() {
                self.is_over_budget = true;
                return;
            }
        }
    }

    fn read_line(&mut self, mut line: &str) -> Result<(), NotRead> {
        static LIST_START: LazyLock<Regex> = LazyLock::new(|| {
            pattern(concat!(
                r#"--(?:node-labels|register-with-taints)["']?(?:=|[ \t]+)"#,
                r"|(?:^|[^A-Za-z0-9_]|\\n)NODE_(?:LABELS|TAINTS)="
            ))
        });
        while let Some(start) = LIST_START.find(line) {
            let is_of_labels = start.as_str().to_ascii_lowercase().contains("labels");
            let (list, rest) = split_after_word(&line[start.end()..]);
            for item in list.split(',') {
                self.budget.values.spend(1)?;
                if is_of_labels {
                    self.note_label(item);
                } else {
                    self.note_taint(item);
                }
            }
            line = rest;
        }
        Ok(())
    }

    fn note_label(&mut self, item: &str) {
        if let Some((name, value)) = item.split_once('=') {
            let literal = is_valid(name, value).then(|| value.to_owned());
            note(&mut self.labels, name, literal);
        }
    }

    /// The item has the form `key=value:Effect` or `key:Effect`.
    fn note_taint(&mut self, item: &str) {
        let (key_and_value, effect) = item.rsplit_once(':').unwrap_or((item, ""));
        let (key, value) = key_and_value.split_once('=').unwrap_or((key_and_value, ""));
        let is_literal = is_valid(key, value) && parse_effect(effect).is_some();
        note(
            &mut self.taints,
            key,
            is_literal.then(|| format!("{value}:{effect}")),
        );
    }

    /// Scripts that were not read to their end give nothing, since the rest may say otherwise.
    pub fn add_to(self, settings: &mut UserData) {
        if self.is_over_budget {
            return;
        }
        let mut found = UserData::default();
        for (name, mentions) in self.labels {
            if let Mentions::Always(value) = mentions {
                found.add_label(&name, &value);
            }
        }
        for (key, mentions) in self.taints {
            if let Mentions::Always(text) = mentions
                && let Some((value, effect)) = text.rsplit_once(':')
            {
                found.add_taint(&key, value, effect);
            }
        }
        settings.script_labels = found.labels;
        settings.script_taints = found.taints;
    }
}

fn note(all: &mut BTreeMap<String, Mentions>, name: &str, literal: Option<String>) {
    let mention = literal.map_or(Mentions::Unclear, Mentions::Always);
    let agrees = all.get(name).is_none_or(|earlier| *earlier == mention);
    all.insert(
        name.to_owned(),
        if agrees { mention } else { Mentions::Unclear },
    );
}

/// Returns the first word of `text` without its quotes, and the rest of the text.
fn split_after_word(text: &str) -> (String, &str) {
    let mut word = String::new();
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let starts_with_any = |options: &[&str]| options.iter().any(|it| rest.starts_with(it));
        if next.is_whitespace() || starts_with_any(&[";", "&", "|", ")", "]", ">", "</", "\\n"]) {
            break;
        }
        if starts_with_any(&["\\\"", "\\'", "`\""]) {
            rest = &rest[2..];
        } else if starts_with_any(&["$(", "${", "`"]) {
            word.push(COMPUTED);
            rest = after_substitution(rest);
        } else {
            if next != '"' && next != '\'' {
                word.push(next);
            }
            rest = &rest[next.len_utf8()..];
        }
    }
    // In PowerShell, `"a=b" + $more` goes on with the last value.
    if rest.trim_start().starts_with('+') {
        word.push(COMPUTED);
    }
    (word, rest)
}

/// `text` starts with `$(`, `${` or a backtick.
fn after_substitution(text: &str) -> &str {
    if let Some(inside) = text.strip_prefix('`') {
        return inside.split_once('`').map_or("", |(_, rest)| rest);
    }
    let mut depth = 0;
    for (position, character) in text.char_indices() {
        match character {
            '(' | '{' => depth += 1,
            ')' | '}' if depth == 1 => return &text[position + 1..],
            ')' | '}' => depth -= 1,
            _ => {}
        }
    }
    ""
}
