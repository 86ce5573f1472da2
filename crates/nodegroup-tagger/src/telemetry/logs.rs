//! Log lines.

use std::io::IsTerminal;

use clap::ValueEnum;
use nodegroup_tagger_core::report::Problem;
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

pub fn start(format: LogFormat) {
    // The libraries log what the controller reports itself, and would do so at every retry.
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new("off,nodegroup_tagger=info"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    match format {
        LogFormat::Json => logs
            .json()
            .flatten_event(true)
            .with_current_span(false)
            .with_span_list(false)
            .init(),
        LogFormat::Text => {
            logs.with_ansi(
                std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
            )
            .init();
        }
    }
}

/// Logs a problem when it is new, and not again while it lasts.
#[derive(Default)]
pub struct LoggedProblem(Option<Problem>);

impl LoggedProblem {
    pub fn raise(&mut self, problem: &Problem) {
        if self.0.as_ref() != Some(problem) {
            tracing::warn!(reason = %problem.reason, problem = problem.message(), "cannot go on");
            self.0 = Some(problem.clone());
        }
    }

    pub fn clear(&mut self) {
        if let Some(problem) = self.0.take() {
            tracing::info!(reason = %problem.reason, "recovered");
        }
    }

    pub fn set(&mut self, problem: Option<&Problem>) {
        match problem {
            Some(problem) => self.raise(problem),
            None => self.clear(),
        }
    }
}
