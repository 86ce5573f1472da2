//! The help of each command, as the binary prints it.

use std::process::Command;

use anyhow::{Result, ensure};
use sandbox::{binary, output};

/// The commands that read a cluster all have this paragraph of flags. It is shown once.
const SHARED_HEADING: &str = "What to read:\n";
const IN_PLACE_OF_SHARED: &str = "What to read:\n      The shared flags, at the end of this page.";

pub fn sections() -> Result<String> {
    let overview = help(&[]);
    let mut text = format!("\n```text\n{overview}```\n");
    let mut shared_flags = Vec::new();
    for command in command_names(&overview) {
        let help = help(&[command]);
        ensure!(
            help.contains("\nExample"),
            "{command} --help has no example"
        );
        let mut paragraphs = Vec::new();
        for paragraph in help.split("\n\n") {
            if paragraph.starts_with(SHARED_HEADING) {
                shared_flags.push(paragraph.to_owned());
                paragraphs.push(IN_PLACE_OF_SHARED);
            } else {
                paragraphs.push(paragraph);
            }
        }
        text += &format!(
            "\n## {command}\n\n```text\n{}```\n",
            paragraphs.join("\n\n")
        );
    }

    shared_flags.dedup();
    ensure!(
        shared_flags.len() == 1,
        "the commands differ in their flags under {SHARED_HEADING:?}"
    );
    text += &format!("\n## Shared flags\n\n```text\n{}\n```\n", shared_flags[0]);
    Ok(text)
}

/// The environment is cleared, because the help shows the values of the variables that are set.
fn help(command: &[&str]) -> String {
    output(
        Command::new(binary())
            .env_clear()
            .args(command)
            .arg("--help"),
    )
}

fn command_names(overview: &str) -> Vec<&str> {
    let lines = overview.lines().skip_while(|line| *line != "Commands:");
    let mut names = Vec::new();
    for line in lines.skip(1).take_while(|line| !line.is_empty()) {
        // A line with a deeper indent continues the description above it.
        let name = line.strip_prefix("  ").and_then(|it| it.split(' ').next());
        names.extend(name.filter(|name| !name.is_empty() && *name != "help"));
    }
    names
}
