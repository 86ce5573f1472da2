//! The answer as text. It gives the verdict first, then the nearest group with what to paste, and
//! then the other groups in a line for each cause.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use nodegroup_tagger_core::{
    explain::{GroupVerdict, PodVerdicts, Verdict},
    report::{counted, plain_or_quoted, printable},
};

use crate::commands::output::{BOLD, write_notes};

const MOST_LINES_ON_OTHER_GROUPS: usize = 6;
const MOST_NAMES_IN_A_LINE: usize = 3;

pub struct Answer<'a> {
    pub pods: &'a [PodVerdicts],
    pub notes: &'a [String],
    /// The namespace that was searched for pods, or `None` if all were.
    pub namespace: Option<&'a str>,
}

impl fmt::Display for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.pods.is_empty() {
            return self.write_no_pods(f);
        }
        let mut sets = pods_by_answer(self.pods);
        // The pods that get no node matter most, so they come first.
        sets.sort_by_key(|set| set.first.is_served());
        for (position, set) in sets.iter().enumerate() {
            if position > 0 {
                writeln!(f)?;
            }
            write!(f, "{BOLD}{}:{BOLD:#} ", set.title())?;
            write_verdicts(f, &set.first.node_groups)?;
        }
        write_notes(f, self.notes)
    }
}

impl Answer<'_> {
    fn write_no_pods(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace {
            Some(namespace) => writeln!(
                f,
                "No pod in the namespace {namespace} is waiting for a node. \
                 For all namespaces, add -A."
            ),
            None => writeln!(f, "No pod is waiting for a node."),
        }
    }
}

/// The pods of one namespace that get the same answer.
struct PodSet<'a> {
    first: &'a PodVerdicts,
    others: usize,
}

impl PodSet<'_> {
    fn takes(&self, pod: &PodVerdicts) -> bool {
        self.first.namespace == pod.namespace && self.first.node_groups == pod.node_groups
    }

    fn title(&self) -> String {
        let name = printable(&format!("{}/{}", self.first.namespace, self.first.name));
        match self.others {
            0 => name,
            others => format!("{name} and {others} like it"),
        }
    }
}

fn pods_by_answer(pods: &[PodVerdicts]) -> Vec<PodSet<'_>> {
    let mut sets: Vec<PodSet> = Vec::new();
    for pod in pods {
        match sets.iter_mut().find(|set| set.takes(pod)) {
            Some(set) => set.others += 1,
            None => sets.push(PodSet {
                first: pod,
                others: 0,
            }),
        }
    }
    sets
}

fn write_verdicts(f: &mut fmt::Formatter<'_>, groups: &[GroupVerdict]) -> fmt::Result {
    let mut groups: Vec<_> = groups.iter().collect();
    groups.sort_by_key(|group| (group.verdict, group.distance()));
    let Some((nearest, others)) = groups.split_first() else {
        return writeln!(f, "the cluster has no node group.");
    };
    if nearest.serves() {
        return write_serving_groups(f, &groups);
    }
    write_nearest_group(f, nearest)?;
    write_other_groups(f, others)
}

fn write_serving_groups(f: &mut fmt::Formatter<'_>, groups: &[&GroupVerdict]) -> fmt::Result {
    let mut serving = Vec::new();
    let mut wasting = Vec::new();
    for &group in groups {
        if group.serves() {
            serving.push(group);
        } else if group.verdict == Verdict::WouldWake {
            wasting.push(group);
        }
    }
    writeln!(f, "{} would scale up.", names(&serving))?;
    if let Some(first) = wasting.first() {
        writeln!(
            f,
            "\nThe autoscaler may choose {} instead, and waste that scale-up. {}",
            names(&wasting),
            first.causes[0].message
        )?;
    }
    Ok(())
}

fn write_nearest_group(f: &mut fmt::Formatter<'_>, group: &GroupVerdict) -> fmt::Result {
    let name = plain_or_quoted(&group.name);
    match group.verdict {
        Verdict::WouldWake => {
            writeln!(f, "a scale-up would be wasted.\n")?;
            writeln!(
                f,
                "{name} would scale up, and its node would not take the pod:"
            )?;
        }
        Verdict::Unknown => {
            writeln!(f, "not known.\n")?;
            writeln!(f, "Nothing rules out {name}, but:")?;
        }
        Verdict::WouldNotWake => {
            writeln!(f, "no node group would scale up.\n")?;
            let causes = counted(group.causes.len(), "cause");
            writeln!(f, "{name} is nearest, with {causes}:")?;
        }
    }
    for cause in &group.causes {
        writeln!(f, "  {}", cause.message)?;
        for line in cause.remedy.lines() {
            writeln!(f, "  {line}")?;
        }
    }
    Ok(())
}

/// Writes a line for each of the most common causes.
fn write_other_groups(f: &mut fmt::Formatter<'_>, groups: &[&GroupVerdict]) -> fmt::Result {
    if groups.is_empty() {
        return Ok(());
    }
    let mut by_cause: BTreeMap<&str, Vec<&GroupVerdict>> = BTreeMap::new();
    for &group in groups {
        by_cause.entry(main_cause(group)).or_default().push(group);
    }
    let mut lines: Vec<_> = by_cause.into_iter().collect();
    lines.sort_by_key(|(_, groups)| Reverse(groups.len()));
    lines.truncate(MOST_LINES_ON_OTHER_GROUPS);

    writeln!(f)?;
    let mut left_out = groups.len();
    for (summary, groups) in lines {
        let count = counted(groups.len(), "other group");
        writeln!(f, "For {count} ({}), {summary}.", names(&groups))?;
        left_out -= groups.len();
    }
    if left_out > 0 {
        writeln!(f, "For {}, see -o json.", counted(left_out, "more group"))?;
    }
    Ok(())
}

/// The summary of the cause that most clearly rules the group out. The first of equals is taken.
fn main_cause(group: &GroupVerdict) -> &str {
    let main = group.causes.iter().min_by_key(|it| Reverse(it.distance()));
    main.map_or("", |cause| &cause.summary)
}

fn names(groups: &[&GroupVerdict]) -> String {
    let shown = groups.iter().take(MOST_NAMES_IN_A_LINE);
    let shown: Vec<_> = shown.map(|group| plain_or_quoted(&group.name)).collect();
    match groups.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
