//! Measures the release binary in the sandbox, and prints each target as met or missed. `docs/performance.md` has the
//! method.

mod bounds;
mod explain;
mod fleet;
mod footprint;
mod rivals;
mod speed;
mod usage;

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    Speed,
    Latency,
    Rest,
    Nodes,
    Scale,
    Instances,
    Conflicts,
    LongTags,
    File,
    Explain,
    Churn,
}

fn row(what: &str, measured: String, target: &str, met: bool) {
    println!(
        "| {what} | {measured} | {target} | {} |",
        if met { "met" } else { "MISSED" }
    );
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn run(binary: &Path, parts: &[Part]) -> Result<()> {
    println!("| What | Measured | Target | |\n|---|---|---|---|");
    for part in Part::value_variants()
        .iter()
        .filter(|part| parts.is_empty() || parts.contains(part))
    {
        match part {
            Part::Speed => speed::to_tag_everything(binary)?,
            Part::Latency => speed::from_apply_to_tag(binary),
            Part::Rest => footprint::at_rest(binary)?,
            Part::Nodes => footprint::with_many_nodes(binary)?,
            Part::Scale => footprint::at_ten_times_the_size(binary)?,
            Part::Instances => bounds::many_instances(binary)?,
            Part::Conflicts => bounds::many_conflicts(binary)?,
            Part::LongTags => bounds::long_tags(binary)?,
            Part::File => bounds::large_file(binary)?,
            Part::Explain => explain::many_pods(binary)?,
            Part::Churn => footprint::under_churn(binary)?,
        }
    }
    Ok(())
}
