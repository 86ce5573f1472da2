//! Sets up the log, and keeps a lasting problem from filling it.

use std::io::IsTerminal;

use clap::ValueEnum;
use nodegroup_tagger_core::report::Problem;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// The libraries are silenced, because they would log at every retry what we report ourselves.
const DEFAULT_FILTER: &str = "off,nodegroup_tagger=info";

pub fn start(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_FILTER.into());
    let subscriber = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    match format {
        LogFormat::Json => subscriber
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .init(),
        LogFormat::Text => subscriber.with_ansi(wants_colour()).init(),
    }
}

fn wants_colour() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

/// Logs a problem when it is new, and not again while it lasts.
#[derive(Default)]
pub struct LoggedProblem(Option<Problem>);

impl LoggedProblem {
    /// Logs the problem, unless it is the one that was logged last.
    pub fn log_if_new(&mut self, problem: &Problem) {
        if self.0.as_ref() != Some(problem) {
            tracing::warn!(reason = %problem.reason, problem = problem.message(), "cannot go on");
            self.0 = Some(problem.clone());
        }
    }

    /// Logs a recovery, if there was a problem.
    pub fn clear(&mut self) {
        if let Some(problem) = self.0.take() {
            tracing::info!(reason = %problem.reason, "recovered");
        }
    }

    pub fn set(&mut self, problem: Option<&Problem>) {
        match problem {
            Some(problem) => self.log_if_new(problem),
            None => self.clear(),
        }
    }
}
