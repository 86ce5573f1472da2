//! The `report` command: the verdict on each group's required tags.

mod formats;

use std::{collections::BTreeSet, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use nodegroup_tagger_core::{
    api::Source,
    plan::RecentWrites,
    report::{Compliance, Report},
};
use serde::{Serialize, Serializer};

use super::{
    flags::ReadFlags,
    fleet::{Connection, Fleet, Scope},
    input::{files, manifest},
    output::{ERROR, print, print_json},
};

pub const EXAMPLES: &str = "\
Needs only read access, and writes nothing. Exits with 0 if all comply, 1 if not and 2 for an error.

Examples:
  nodegroup-tagger report --cluster-name prod
  nodegroup-tagger report --cluster-name prod -f policy.yaml --no-cluster -o csv > tags.csv";

#[derive(Args)]
pub struct Options {
    /// A file or folder of policies to report on instead of the cluster's, or - for standard input. Repeatable
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The format of the report
    #[arg(short, long, default_value = "table", value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    read: ReadFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    Markdown,
}

/// Serialized, this is `-o json`, whose fields keep their names and meaning.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View {
    format_version: u32,
    cluster: String,
    /// False if a group could not be judged.
    complete: bool,
    rows: Vec<Row>,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    node_group: String,
    asg: String,
    instances: usize,
    key: String,
    #[serde(serialize_with = "as_text")]
    verdict: Compliance,
    value: Option<String>,
    want: Option<String>,
    source: Option<Source>,
    policy: String,
}

fn as_text<S: Serializer>(verdict: &Compliance, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(verdict)
}

pub async fn run(options: Options) -> Result<ExitCode> {
    let from_files = manifest::policies(files::read(&options.files))?;
    ensure!(!options.read.no_cluster || !from_files.is_empty(), "with --no-cluster, --filename is required");
    let in_files = BTreeSet::from_iter(from_files.iter().map(|found| found.policy.name.clone()));
    let fleet = Connection::open(&options.read).await?.read(Scope::Policies(from_files)).await?;
    let view = view(&fleet, |name| in_files.is_empty() || in_files.contains(name))?;
    let code = if view.complete { u8::from(view.rows.iter().any(|row| !row.verdict.is_met())) } else { ERROR };
    match options.output {
        Format::Table => print(&formats::table(&view)?, code.into()),
        Format::Markdown => print(&formats::markdown(&view), code.into()),
        Format::Json => print_json(&view, code.into()),
        Format::Csv => {
            let mut notes = String::new();
            super::output::write_notes(&mut notes, &view.notes)?;
            anstream::eprint!("{}", notes.trim_start());
            print(&formats::csv(&view)?, code.into())
        }
    }
}

fn view(fleet: &Fleet, is_asked_for: impl Fn(&str) -> bool) -> Result<View> {
    let requiring = fleet.policies.active().filter(|it| is_asked_for(&it.name) && !it.spec.required_tags.is_empty());
    let requiring = Vec::from_iter(requiring);
    let invalid = fleet.policies.0.iter().filter(|(name, _)| is_asked_for(name));
    let invalid =
        invalid.filter_map(|(name, it)| Some(format!("Policy {name} is invalid: {}", it.policy.as_ref().err()?)));
    let mut gaps = BTreeSet::from_iter(invalid);
    ensure!(!requiring.is_empty() || !gaps.is_empty(), "no policy has requiredTags, so there is nothing to report");
    let unlisted =
        fleet.snapshot.self_managed_problem.iter().filter(|_| requiring.iter().any(|it| it.selects_self_managed()));
    gaps.extend(unlisted.map(|problem| format!("Self-managed groups are left out: {problem}")));

    let mut rows = Vec::new();
    let mut add = |report: Report, instances| {
        for (policy, part) in requiring.iter().filter_map(|it| report.parts.get_key_value(&it.name)) {
            let faults = part.problems.iter().filter(|it| it.reason.is_fault() && part.required.is_empty());
            gaps.extend(faults.map(|problem| format!("Node group {} is left out: {problem}", report.node_group)));
            rows.extend(part.required.iter().cloned().map(|it| Row {
                node_group: report.node_group.clone(),
                asg: report.asg.clone().unwrap_or_default(),
                instances,
                key: it.key,
                verdict: it.verdict,
                value: it.value,
                want: it.want,
                source: it.source,
                policy: policy.clone(),
            }));
        }
    };
    let plan = fleet.plan();
    for (_, group, asg) in plan.asgs() {
        add(plan.for_asg(group, asg, &RecentWrites::default()).report, asg.instance_ids.len());
    }
    plan.unplanned().into_iter().for_each(|unplanned| add(unplanned.report, 0));
    rows.sort_by_cached_key(|row| (row.verdict, std::cmp::Reverse(row.instances), row.node_group.clone()));
    Ok(View {
        format_version: 1,
        cluster: fleet.snapshot.cluster.name.clone(),
        complete: gaps.is_empty(),
        rows,
        notes: gaps.into_iter().chain(fleet.notes.iter().cloned()).collect(),
    })
}
