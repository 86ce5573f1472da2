//! A plan as a pull request comment.

use anstream::adapter::strip_str;
use nodegroup_tagger_core::report::counted;

use super::{summary, text, view::View};
use crate::commands::markdown;

/// GitHub's limit is this many characters. A text never has fewer bytes than characters.
const MOST_BYTES: usize = 65_536;
/// Above the whole diff, the summary takes at most this much.
const MOST_BYTES_OF_SUMMARY: usize = 8_192;
/// This much is kept free for the words and the HTML around a block of lines.
const BYTES_AROUND_BLOCK: usize = 256;
/// A longer diff is folded.
const MOST_UNFOLDED_LINES: usize = 30;

pub fn comment(view: &View, is_summary_only: bool) -> String {
    let mut comment = format!("**{}**\n", strip_str(&text::total_line(view)));
    // Notes and approvals are about the whole plan, so they come first, where they are not cut.
    let mut about_whole_plan: Vec<_> = view.notes.iter().map(|it| text::note_line(it)).collect();
    about_whole_plan.extend(view.needs_approval.iter().flat_map(text::approval_lines));

    if is_summary_only {
        let lines = [about_whole_plan, summary::lines(view)].concat();
        comment += &Block::new(&lines, MOST_BYTES - comment.len()).shown("summary", "--summary");
        return comment;
    }
    comment +=
        &Block::new(&summary::lines(view), MOST_BYTES_OF_SUMMARY).shown("summary", "--summary");
    let lines = [about_whole_plan, diff_lines(view)].concat();
    let mut diff = Block::new(&lines, MOST_BYTES - comment.len());
    if lines.len() > MOST_UNFOLDED_LINES {
        diff.fold();
    }
    comment + &diff.shown("plan", "-o text")
}

/// Lines in a code block, cut to fit.
struct Block {
    markdown: String,
    lines_shown: usize,
    lines_cut: usize,
}

impl Block {
    fn new(lines: &[String], most_bytes: usize) -> Self {
        let lines: Vec<_> = lines.iter().map(|it| strip_str(it).to_string()).collect();
        // The fence of a code block has at least three backticks.
        let fence = format!("``{}", markdown::fence(&lines.join("\n")));
        let room = most_bytes.saturating_sub(2 * fence.len() + BYTES_AROUND_BLOCK);
        let shown = lines_that_fit(&lines, room);
        let markdown = match shown {
            [] => String::new(),
            _ => format!("\n{fence}diff\n{}\n{fence}\n", shown.join("\n")),
        };
        Self {
            markdown,
            lines_shown: shown.len(),
            lines_cut: lines.len() - shown.len(),
        }
    }

    fn fold(&mut self) {
        let label = counted(self.lines_shown, "line");
        self.markdown = format!(
            "\n<details><summary>{label}</summary>\n{}\n</details>\n",
            self.markdown
        );
    }

    /// `what` names the block, and `flag` is what prints all of it.
    fn shown(self, what: &str, flag: &str) -> String {
        if self.lines_cut == 0 {
            return self.markdown;
        }
        let cut = counted(self.lines_cut, "line");
        format!(
            "\nThe {what} is cut by {cut} to fit in a comment. `{flag}` prints it all.\n{}",
            self.markdown
        )
    }
}

fn diff_lines(view: &View) -> Vec<String> {
    let mut lines = Vec::new();
    for group in &view.node_groups {
        for mut line in text::group_lines(group) {
            // GitHub colours a line only if its + or - is in the first column.
            line.depth = line.depth.saturating_sub(1);
            lines.push(line.to_string());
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
