//! A plan as a pull request comment.

use anstream::adapter::strip_str;
use nodegroup_tagger_core::report::counted;

use super::{text::Diff, view::View};
use crate::commands::markdown;

/// GitHub's limit, in characters. Bytes are counted here, of which there are never fewer.
const LONGEST: usize = 65_536;
/// For the words around the diff.
const SPARE: usize = 256;
const FOLDED_PAST_LINES: usize = 30;

pub fn comment(view: &View) -> String {
    let text = strip_str(&Diff(view).to_string()).to_string();
    let mut lines = text.lines().collect::<Vec<_>>();
    let total = format!("**{}**\n", lines.pop().unwrap_or_default());
    // What qualifies the whole plan must not be what is cut.
    let (notes, lines): (Vec<_>, Vec<_>) = lines
        .into_iter()
        .partition(|line| line.starts_with("Note: "));
    let changes = lines
        .into_iter()
        .filter(|line| !line.is_empty())
        .map(|line| line.strip_prefix("  ").unwrap_or(line));
    let all = notes.into_iter().chain(changes).collect::<Vec<_>>();
    if all.is_empty() {
        return total;
    }
    let fence = format!("``{}", markdown::fence(&text));
    let mut room = LONGEST.saturating_sub(total.len() + 2 * fence.len() + SPARE);
    let fits = |line: &&&str| {
        room.checked_sub(line.len() + 1)
            .inspect(|left| room = *left)
            .is_some()
    };
    let shown = all.iter().take_while(fits).copied().collect::<Vec<_>>();

    let mut diff = format!("{fence}diff\n{}\n{fence}\n", shown.join("\n"));
    if all.len() > FOLDED_PAST_LINES {
        diff = format!(
            "<details><summary>{}</summary>\n\n{diff}\n</details>\n",
            counted(shown.len(), "line")
        );
    }
    match all.len() - shown.len() {
        0 => format!("{total}\n{diff}"),
        cut => format!(
            "{total}\nThe plan is cut to fit a comment, by {}. `-o text` prints it all.\n\n{diff}",
            counted(cut, "line")
        ),
    }
}
