//! The `validate` command: every error in files of policies, with no connection to anything.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::Args;
use nodegroup_tagger_core::report::{counted, printable};

use super::{
    input::{
        files::{Files, Text},
        manifest::{self, FoundPolicies},
        objects::{self, Object},
        policy_errors::{self, MOST_PER_POLICY},
    },
    output::{ERROR, after_a_full_stop, note_line, print},
};

pub const EXAMPLES: &str = "\
Needs no AWS and no cluster. Exits with 0 if all is valid, 1 if not and 2 if a file cannot be read.

Examples:
  nodegroup-tagger validate -f policies/
  kustomize build . | nodegroup-tagger validate -f -";

/// Nobody reads more errors than this, and finding them takes time and memory.
const MOST_PER_FILE: usize = 1_000;

#[derive(Args)]
pub struct Options {
    /// A file or folder of policies. Use - for standard input. May be repeated
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Also read the subfolders of each folder
    #[arg(short = 'R', long)]
    recursive: bool,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let mut validation = Validation::default();
    let mut all_were_read = true;
    let mut file_names = Vec::new();
    let files = Files::find(&options.files, options.recursive);
    let note = files.note();
    for file in files.read() {
        match file {
            Ok(file) => {
                validation.check_file(&file);
                file_names.push(file.name);
            }
            Err(error) => {
                anstream::eprintln!("error: {}", printable(&format!("{error:#}")));
                all_were_read = false;
            }
        }
    }

    let code = if !all_were_read {
        ExitCode::from(ERROR)
    } else if !validation.errors.is_empty() {
        ExitCode::FAILURE
    } else {
        ensure!(
            validation.policies > 0,
            "there is no NodeGroupTagPolicy in {}{}",
            file_names.join(", "),
            after_a_full_stop(note.as_deref())
        );
        ExitCode::SUCCESS
    };
    let note = note.map(|note| note_line(&note) + "\n").unwrap_or_default();
    print(&(note + &validation.text()), code)
}

#[derive(Default)]
struct Validation {
    errors: Vec<anyhow::Error>,
    /// How many policies were checked, valid or not.
    policies: usize,
    valid: FoundPolicies,
}

impl Validation {
    fn check_file(&mut self, file: &Text) {
        let most_errors = self.errors.len() + MOST_PER_FILE;
        let outcome = objects::each(file, |object| self.visit(file, object, most_errors));
        if let Err(error) = outcome {
            self.errors.push(error);
        }
    }

    /// Fails, and so ends the file, only once there are `most_errors`.
    fn visit(&mut self, file: &Text, object: Result<Object>, most_errors: usize) -> Result<()> {
        ensure!(
            self.errors.len() < most_errors,
            "{}: the rest is not checked, after {MOST_PER_FILE} errors",
            file.name
        );
        if let Err(error) = object.and_then(|object| self.check_object(&object)) {
            self.errors.push(error);
        }
        Ok(())
    }

    /// Records the errors of a policy's fields, and returns any about the object as a whole.
    fn check_object(&mut self, object: &Object) -> Result<()> {
        if !manifest::is_policy(object)? {
            return Ok(());
        }
        self.policies += 1;
        let mut field_errors = Vec::new();
        let mut outcome = Ok(());
        match policy_errors::parse(object) {
            Ok(policy) => outcome = self.valid.add(object, policy),
            Err(errors) => field_errors = errors,
        }
        field_errors.extend(policy_errors::likely_mistakes(object.node));
        for error in field_errors.iter().take(MOST_PER_POLICY) {
            self.errors.push(object.locate(error));
        }
        outcome
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for error in &self.errors {
            text += &printable(&format!("{error:#}"));
            text.push('\n');
        }
        let errors = counted(self.errors.len(), "error");
        let policies = match self.policies {
            1 => "1 policy".to_owned(),
            count => format!("{count} policies"),
        };
        text + &format!("{errors} in {policies}.\n")
    }
}
