//! A plan as a pull request comment.

use anstream::adapter::strip_str;
use nodegroup_tagger_core::report::counted;

use super::{text, view::View};
use crate::commands::markdown;

/// GitHub's limit is this many characters. A text never has fewer bytes than characters.
const MOST_BYTES: usize = 65_536;
/// This much is kept free for the words and the HTML around the diff.
const BYTES_AROUND_DIFF: usize = 256;
/// A longer diff is folded.
const MOST_UNFOLDED_LINES: usize = 30;

pub fn comment(view: &View) -> String {
    let heading = format!("**{}**\n", strip_str(&text::total_line(view)));
    let lines = diff_lines(view);
    if lines.is_empty() {
        return heading;
    }

    // The fence of a code block has at least three backticks.
    let fence = format!("``{}", markdown::fence(&lines.join("\n")));
    let room = MOST_BYTES.saturating_sub(heading.len() + 2 * fence.len() + BYTES_AROUND_DIFF);
    let shown = lines_that_fit(&lines, room);
    let mut diff = format!("{fence}diff\n{}\n{fence}\n", shown.join("\n"));
    if lines.len() > MOST_UNFOLDED_LINES {
        let summary = counted(shown.len(), "line");
        diff = format!("<details><summary>{summary}</summary>\n\n{diff}\n</details>\n");
    }

    if shown.len() == lines.len() {
        return format!("{heading}\n{diff}");
    }
    let cut = counted(lines.len() - shown.len(), "line");
    format!(
        "{heading}\nThe plan is cut to fit a comment, by {cut}. `-o text` prints it all.\n\n{diff}"
    )
}

fn diff_lines(view: &View) -> Vec<String> {
    // Notes and approvals are about the whole plan, so they come first, where they are not cut.
    let mut lines: Vec<String> = view.notes.iter().map(|it| text::note_line(it)).collect();
    for line in view.needs_approval.iter().flat_map(text::approval_lines) {
        lines.push(strip_str(&line).to_string());
    }
    for group in &view.node_groups {
        for mut line in text::group_lines(group) {
            // GitHub colours a line only if its + or - is in the first column.
            line.depth = line.depth.saturating_sub(1);
            lines.push(strip_str(&line.to_string()).to_string());
        }
    }
    lines
}

/// The first lines that fit in `room` bytes, with a line break after each.
fn lines_that_fit(lines: &[String], room: usize) -> &[String] {
    let mut bytes = 0;
    for (index, line) in lines.iter().enumerate() {
        bytes += line.len() + 1;
        if bytes > room {
            return &lines[..index];
        }
    }
    lines
}
