//! The answer for a tired person: the verdict first, then the nearest group and what to paste, then the rest in a line each.

use std::{cmp::Reverse, collections::BTreeMap, fmt};

use nodegroup_tagger_core::{
    explain::{Cause, GroupVerdict, PodVerdicts, Verdict},
    report::{counted, plain_or_quoted, printable},
};

use crate::commands::output::{BOLD, write_notes};

/// Lines about the groups that are not the nearest.
const MOST_FOLDED: usize = 6;

pub struct Answer<'a> {
    pub pods: &'a [PodVerdicts],
    pub notes: &'a [String],
    /// `None` is all of them.
    pub namespace: Option<&'a str>,
}

impl fmt::Display for Answer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.pods.is_empty() {
            return match self.namespace {
                Some(namespace) => writeln!(
                    f,
                    "No pod in the namespace {namespace} is waiting for a node. For all namespaces, add -A."
                ),
                None => writeln!(f, "No pod is waiting for a node."),
            };
        }
        let mut alike = Vec::<(&PodVerdicts, usize)>::new();
        for pod in self.pods {
            match alike.iter_mut().find(|(first, _)| {
                first.namespace == pod.namespace && first.node_groups == pod.node_groups
            }) {
                Some((_, others)) => *others += 1,
                None => alike.push((pod, 0)),
            }
        }
        alike.sort_by_key(|(pod, _)| pod.node_groups.iter().any(GroupVerdict::serves));
        for (n, (pod, others)) in alike.into_iter().enumerate() {
            let others = if others > 0 {
                format!(" and {others} like it")
            } else {
                String::new()
            };
            write!(
                f,
                "{}{BOLD}{}{others}:{BOLD:#} ",
                if n > 0 { "\n" } else { "" },
                printable(&format!("{}/{}", pod.namespace, pod.name))
            )?;
            verdicts(f, &pod.node_groups)?;
        }
        write_notes(f, self.notes)
    }
}

fn names(groups: &[&GroupVerdict]) -> String {
    let shown = groups
        .iter()
        .take(3)
        .map(|group| plain_or_quoted(&group.name))
        .collect::<Vec<_>>()
        .join(", ");
    if groups.len() > 3 {
        format!("{shown} and {} more", groups.len() - 3)
    } else {
        shown
    }
}

fn verdicts(f: &mut fmt::Formatter<'_>, groups: &[GroupVerdict]) -> fmt::Result {
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| {
        (
            group.verdict,
            group.causes.iter().map(Cause::distance).sum::<usize>(),
        )
    });
    let Some((nearest, others)) = groups.split_first() else {
        return writeln!(f, "the cluster has no node group.");
    };
    let (serving, in_vain): (Vec<_>, Vec<_>) = groups
        .iter()
        .copied()
        .filter(|it| it.verdict == Verdict::WouldWake)
        .partition(|it| it.serves());
    if !serving.is_empty() {
        writeln!(f, "{} would wake.", names(&serving))?;
        // The autoscaler may choose one of these instead.
        return in_vain.first().map_or(Ok(()), |it| {
            writeln!(
                f,
                "\n{} could wake in vain. {}",
                names(&in_vain),
                it.causes[0].message
            )
        });
    }
    let (name, causes) = (
        plain_or_quoted(&nearest.name),
        counted(nearest.causes.len(), "cause"),
    );
    match nearest.verdict {
        Verdict::WouldWake => writeln!(
            f,
            "a node would start, but in vain.\n\n{name} would wake, and its node would not take the pod:"
        )?,
        Verdict::Unknown => writeln!(f, "not known.\n\nNothing rules out {name}, but:")?,
        Verdict::WouldNotWake => writeln!(
            f,
            "no node group would wake.\n\n{name} is nearest, with {causes}:"
        )?,
    }
    for cause in &nearest.causes {
        writeln!(f, "  {}", cause.message)?;
        cause
            .remedy
            .lines()
            .try_for_each(|line| writeln!(f, "  {line}"))?;
    }

    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for group in others {
        let main = group
            .causes
            .iter()
            .min_by_key(|cause| Reverse(cause.distance()));
        by_cause
            .entry(main.map_or("", |cause| &cause.brief))
            .or_default()
            .push(*group);
    }
    let mut folded = Vec::from_iter(by_cause);
    folded.sort_by_key(|(_, groups)| Reverse(groups.len()));
    write!(f, "{}", if folded.is_empty() { "" } else { "\n" })?;
    for (brief, groups) in folded.iter().take(MOST_FOLDED) {
        writeln!(
            f,
            "For {} ({}), {brief}.",
            counted(groups.len(), "other group"),
            names(groups)
        )?;
    }
    match folded
        .iter()
        .skip(MOST_FOLDED)
        .map(|(_, groups)| groups.len())
        .sum()
    {
        0 => Ok(()),
        rest => writeln!(f, "For {}, see -o json.", counted(rest, "more group")),
    }
}
