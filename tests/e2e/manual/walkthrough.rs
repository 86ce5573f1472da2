//! Follows a page of the manual as a user would, and compares the output with what the page shows.
//!
//! A `yaml` block whose first line is a comment with a file's name is saved under that name. In a
//! `console` block, each line that starts with `$ ` is run, and the lines after it are its output.
//! In that output, `…` stands for any part of a line, and a line of only `…` for any lines.

use std::{collections::VecDeque, fs, path::PathBuf, process::Command};

use regex::Regex;
use sandbox::{Sandbox, binary, output, repository, tool, wait_for_equal};
use serde_json::json;
use tempfile::TempDir;

use crate::choosing_a_cluster::kubeconfig;

/// These commands change nothing, so they are repeated until the controller has caught up.
const READS: [&str; 3] = ["nodegroup-tagger ", "kubectl get ", "kubectl describe "];

enum Step {
    Heading(String),
    File { name: String, content: String },
    Command { line: String, shown: Shown },
}

/// The output that the page shows for a command.
#[derive(Default)]
struct Shown(String);

// A failed comparison prints both texts with their line breaks, so that they are easy to compare.
impl std::fmt::Debug for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

/// What a command really printed.
struct Printed(String);

impl std::fmt::Debug for Printed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

impl PartialEq<Shown> for Printed {
    fn eq(&self, shown: &Shown) -> bool {
        let mut pattern = String::from(r"\A");
        for line in shown.0.lines() {
            if line.trim() == "…" {
                pattern += r"(?:.*\n)+";
            } else {
                pattern += &regex::escape(line).replace('…', ".*");
                pattern += r" *\n";
            }
        }
        pattern += r"\n*\z";
        Regex::new(&pattern).unwrap().is_match(&self.0)
    }
}

fn steps(page: &str) -> VecDeque<Step> {
    let file_name = Regex::new(r"\A# (\S+\.yaml)\n").unwrap();
    let mut steps = VecDeque::new();
    for (index, part) in page.split("```").enumerate() {
        let is_prose = index % 2 == 0;
        if is_prose {
            let headings = part.lines().filter_map(|line| line.strip_prefix("## "));
            steps.extend(headings.map(|heading| Step::Heading(heading.to_owned())));
        } else if let Some(content) = part.strip_prefix("yaml\n")
            && let Some(found) = file_name.captures(content)
        {
            steps.push_back(Step::File {
                name: found[1].to_owned(),
                content: content.to_owned(),
            });
        } else if let Some(block) = part.strip_prefix("console") {
            for command in block.split("\n$ ").skip(1) {
                let (line, shown) = command.split_once('\n').unwrap_or((command, ""));
                steps.push_back(Step::Command {
                    line: line.to_owned(),
                    shown: Shown(shown.to_owned()),
                });
            }
        }
    }
    steps
}

/// The commands in a page's `console` blocks, as a script.
pub fn commands_of(page: &str) -> String {
    let mut script = String::new();
    for step in steps(page) {
        if let Step::Command { line, .. } = step {
            script += &format!("{line}\n");
        }
    }
    script
}

pub struct Walkthrough<'a> {
    it: &'a Sandbox,
    steps: VecDeque<Step>,
    folder: TempDir,
    /// Its context names the EKS cluster, as one from `aws eks update-kubeconfig` does.
    kubeconfig: PathBuf,
    path: String,
}

impl<'a> Walkthrough<'a> {
    pub fn of(page: &str, it: &'a Sandbox) -> Self {
        let cluster = "arn:aws:eks:us-east-1:111122223333:cluster/prod";
        let programs = [binary(), tool("kubectl"), "/bin/sh".into()];
        let folders = programs.map(|program| program.parent().unwrap().display().to_string());
        Self {
            it,
            steps: steps(&fs::read_to_string(repository().join(page)).unwrap()),
            folder: tempfile::tempdir().unwrap(),
            kubeconfig: kubeconfig(it, cluster, json!({"command": "aws"})),
            path: folders.join(":"),
        }
    }

    #[track_caller]
    pub fn follow_until(&mut self, heading: &str) {
        while let Some(step) = self.steps.pop_front() {
            if matches!(&step, Step::Heading(found) if found == heading) {
                return;
            }
            self.take(step);
        }
        panic!("the rest of the page has no heading {heading:?}");
    }

    #[track_caller]
    pub fn follow_to_the_end(&mut self) {
        while let Some(step) = self.steps.pop_front() {
            self.take(step);
        }
    }

    /// Runs a command that must succeed, and that the page describes only in words.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        output(&mut self.shell(line))
    }

    #[track_caller]
    fn take(&self, step: Step) {
        match step {
            Step::Heading(_) => {}
            Step::File { name, content } => {
                let file = self.folder.path().join(name);
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, content).unwrap();
            }
            Step::Command { line, shown } => {
                println!("$ {line}");
                if READS.iter().any(|read| line.starts_with(read)) {
                    wait_for_equal(|| self.printed_by(&line), shown);
                } else {
                    assert_eq!(self.printed_by(&line), shown);
                }
            }
        }
    }

    fn printed_by(&self, line: &str) -> Printed {
        let ran = self.shell(&format!("exec 2>&1; {line}")).output().unwrap();
        let text = String::from_utf8(ran.stdout).unwrap();
        // A slow machine makes a command print its progress.
        let lines = text.lines().filter(|it| !it.starts_with("Still reading"));
        Printed(lines.map(|line| format!("{line}\n")).collect())
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = self.it.command("bash");
        shell.current_dir(self.folder.path()).args(["-c", script]);
        shell.env("PATH", &self.path);
        shell.env("KUBECONFIG", &self.kubeconfig);
        shell
    }
}

#[test]
fn output_may_differ_from_the_page_only_where_the_page_has_an_ellipsis() {
    let matches = |printed: &str, shown: &str| Printed(printed.into()) == Shown(shown.into());
    assert!(matches("a\nb\nc\nd\n", "a\n  …\nd\n"));
    assert!(matches("eks-web-1f (2)\n", "eks-web-… (2)"));
    assert!(!matches("a\nb\n", "a\n"));
    assert!(!matches("a\nb\n", "b\n"));
    assert!(!matches("a\nb\n", "a…b\n"));
    assert!(!matches("abc\n", "a.c\n"));
    assert!(!matches("error\n", ""));
}
