//! Measures the release binary in the sandbox, and prints each target as met or missed.
//! `docs/internals/performance.md` has the method.

mod bounds;
mod churn;
mod explain;
mod fleet;
mod footprint;
mod pending_pods;
mod report;
mod rivals;
mod scale;
mod speed;
mod usage;

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// The time from start to all tags, against other tools
    Speed,
    /// The time from `kubectl apply` to the last tag
    Latency,
    /// Calls, CPU and memory while nothing changes
    Rest,
    /// Memory with 5,000 nodes
    Nodes,
    /// How the costs grow with ten times the groups and policies
    Scale,
    /// Memory with 3,000 instances under `alsoTag`
    Instances,
    /// Memory and Events with 300 policies that conflict
    Conflicts,
    /// Memory with 1,000 groups of 45 long tags
    LongTags,
    /// What it costs `explain` and the controller to explain 5,000 pods
    Explain,
    /// Memory and calls of `report --resources` on 3,000 instances
    Report,
    /// What pending pods cost, and how soon one gets its label's tag
    Pods,
    /// Memory over 20 minutes of changes
    Churn,
}

fn print_row(what: &str, measured: &str, target: &str, is_met: bool) {
    let result = if is_met { "met" } else { "MISSED" };
    println!("| {what} | {measured} | {target} | {result} |");
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Runs the named parts, or all of them if none is named.
pub fn run(binary: &Path, parts: &[Part]) -> Result<()> {
    println!("| What | Measured | Target | |\n|---|---|---|---|");
    for part in Part::value_variants() {
        if !parts.is_empty() && !parts.contains(part) {
            continue;
        }
        match part {
            Part::Speed => speed::to_tag_everything(binary)?,
            Part::Latency => speed::from_apply_to_tag(binary),
            Part::Rest => footprint::at_rest(binary)?,
            Part::Nodes => footprint::with_many_nodes(binary)?,
            Part::Scale => scale::at_ten_times_the_size(binary)?,
            Part::Instances => bounds::many_instances(binary)?,
            Part::Conflicts => bounds::many_conflicts(binary)?,
            Part::LongTags => bounds::long_tags(binary)?,
            Part::Explain => explain::many_pods(binary)?,
            Part::Report => report::many_instances(binary)?,
            Part::Pods => pending_pods::among_many_nodes(binary)?,
            Part::Churn => churn::memory_over_time(binary)?,
        }
    }
    Ok(())
}
