//! A pod's verdicts in words, for a terminal or for an Event.
//!
//! The headline is the answer. The causes that hold for every group follow, and then those of the
//! closest group. Other groups are mentioned only if that adds something.

use std::fmt;

use super::{
    cause::{AtFault, Cause, CauseReason, Scope, Verdict},
    remedy::Remedy,
    verdict::GroupVerdict,
};
use crate::report::{clip, listed, plain_or_quoted};

const MOST_NEAR_MISSES: usize = 2;
const FOR_THE_REST: &str = "For the rest, run nodegroup-tagger explain.";

/// Pods that are told the same have equal answers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Answer {
    /// Some group would add a node that takes the pod.
    pub is_served: bool,
    /// Some group's verdict is `Unknown`.
    pub is_in_doubt: bool,
    /// The closest group's first cause.
    pub first_reason: Option<CauseReason>,
    /// A sentence that follows the pod's name and a colon.
    pub headline: String,
    sections: Vec<Section>,
    /// Sentences about other groups.
    asides: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Section {
    /// The line that names the group, if the causes are about one.
    title: Option<String>,
    causes: Vec<ShownCause>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ShownCause {
    sentences: Vec<String>,
    remedy: Remedy,
}

impl Answer {
    pub fn new(verdicts: &[GroupVerdict]) -> Self {
        let mut groups: Vec<_> = verdicts.iter().collect();
        groups.sort_by_cached_key(|group| group.rank());
        let closest = groups.first();
        let mut answer = Self {
            is_served: closest.is_some_and(|group| group.serves()),
            is_in_doubt: groups.iter().any(|group| group.verdict == Verdict::Unknown),
            first_reason: closest
                .and_then(|it| it.causes.first())
                .map(|cause| cause.reason),
            headline: "the cluster has no node group.".to_owned(),
            sections: Vec::new(),
            asides: Vec::new(),
        };
        match groups.split_first() {
            Some((closest, _)) if closest.serves() => answer.tell_of_serving(&groups),
            Some((closest, others)) => answer.tell_of_closest(closest, others),
            None => {}
        }
        answer
    }

    fn tell_of_serving(&mut self, groups: &[&GroupVerdict]) {
        let (serving, others): (Vec<_>, Vec<_>) =
            groups.iter().copied().partition(|it| it.serves());
        let best = serving[0];
        if best.causes.is_empty() {
            self.headline = format!("{} will scale up.", names(&serving, "or"));
        } else {
            self.headline = format!(
                "a node is on its way, from {}.",
                plain_or_quoted(&best.name)
            );
            self.add_section(None, best.causes.iter().map(AsRef::as_ref));
        }

        let has_failed = |cause: &Cause| {
            matches!(
                cause.reason,
                CauseReason::LaunchFailed | CauseReason::NotJoined
            )
        };
        if let Some(failed) = others.iter().find(|it| has_failed(&it.causes[0])) {
            let name = plain_or_quoted(&failed.name);
            self.asides.push(format!(
                "The pod also fits {name}, which gets no node. {}",
                failed.causes[0].message
            ));
        }
        let wasting: Vec<_> = others
            .into_iter()
            .filter(|it| it.verdict == Verdict::WouldWake)
            .collect();
        if let Some(first) = wasting.first()
            && let Some(cause) = first
                .causes
                .iter()
                .find(|it| it.reason == CauseReason::InVain)
        {
            self.asides.push(format!(
                "The autoscaler may choose {} instead, and waste that scale-up. {}",
                names(&wasting, "or"),
                cause.message.sentences()[0]
            ));
        }
    }

    fn tell_of_closest(&mut self, closest: &GroupVerdict, others: &[&GroupVerdict]) {
        self.headline = headline(closest);
        let causes = || closest.causes.iter().map(AsRef::as_ref);
        self.add_section(None, causes().filter(|it| it.scope != Scope::OneGroup));
        if causes().any(|it| it.scope == Scope::NoGroupKnown) {
            self.tell_which_may_fit(closest, others);
            return;
        }
        let own = causes()
            .filter(|it| it.scope == Scope::OneGroup && it.reason != CauseReason::NodeRequested);
        if own.clone().next().is_some() {
            let title = format!("Closest: {}", plain_or_quoted(&closest.name));
            self.add_section(Some(title), own);
            self.tell_of_other_groups(closest, others);
        }
    }

    /// Narrows down the groups that may have what no group is known to have.
    fn tell_which_may_fit(&mut self, closest: &GroupVerdict, others: &[&GroupVerdict]) {
        let may_have_it = |group: &&GroupVerdict| {
            let mut lacks = group
                .causes
                .iter()
                .filter(|it| it.scope == Scope::NoGroupKnown);
            lacks.clone().next().is_some() && lacks.all(|it| it.at_fault == AtFault::NotKnown)
        };
        let fits_otherwise = |group: &&GroupVerdict| {
            let mut own = group.causes.iter().filter(|it| it.scope == Scope::OneGroup);
            own.all(|it| is_not_the_pods_fault(it))
        };
        let all = [closest].into_iter().chain(others.iter().copied());
        let (fitting, ruled_out): (Vec<_>, Vec<_>) =
            all.filter(may_have_it).partition(fits_otherwise);
        if !fitting.is_empty()
            && !ruled_out.is_empty()
            && let Some(last) = self.sections.last_mut().and_then(|it| it.causes.last_mut())
        {
            let fitting = names(&fitting, "and");
            last.sentences
                .push(format!("Apart from that, the pod fits only {fitting}."));
        }
    }

    fn tell_of_other_groups(&mut self, closest: &GroupVerdict, others: &[&GroupVerdict]) {
        let (alike, unlike): (Vec<_>, Vec<_>) = others
            .iter()
            .copied()
            .partition(|it| have_same_causes(closest, it));
        if !alike.is_empty() {
            self.asides
                .push(format!("Just as close: {}.", names(&alike, "and")));
        }
        // The pod would fit these groups, so fixing one of them would do as well.
        let is_a_near_miss = |group: &&GroupVerdict| {
            group.causes.iter().all(|it| {
                it.scope == Scope::EveryGroup || (is_not_the_pods_fault(it) && it.distance <= 1)
            })
        };
        for group in unlike
            .into_iter()
            .filter(is_a_near_miss)
            .take(MOST_NEAR_MISSES)
        {
            if let Some(cause) = group.causes.iter().find(|it| it.scope == Scope::OneGroup) {
                let name = plain_or_quoted(&group.name);
                self.asides.push(format!(
                    "Also close: {name}. {}",
                    cause.message.sentences()[0]
                ));
            }
        }
    }

    fn add_section<'a>(&mut self, title: Option<String>, causes: impl Iterator<Item = &'a Cause>) {
        let mut shown: Vec<ShownCause> = Vec::new();
        for cause in causes {
            let sentences = cause.message.sentences();
            // One remedy often fixes several causes, and is then shown once, after all of them.
            match shown.iter_mut().find(|it| it.remedy == cause.remedy) {
                Some(same) => same.sentences.extend_from_slice(sentences),
                None => shown.push(ShownCause {
                    sentences: sentences.to_vec(),
                    remedy: cause.remedy.clone(),
                }),
            }
        }
        if !shown.is_empty() {
            self.sections.push(Section {
                title,
                causes: shown,
            });
        }
    }

    /// The answer on one line of at most `most_bytes`. What does not fit is left out from the end,
    /// and nothing that is to be pasted is ever cut short.
    pub fn on_one_line(&self, most_bytes: usize) -> String {
        let mut pieces = vec![format!("For this pod, {}", self.headline)];
        for section in &self.sections {
            pieces.extend(section.title.iter().map(|title| format!("{title}.")));
            for cause in &section.causes {
                pieces.extend(
                    cause
                        .sentences
                        .iter()
                        .map(|it| clip(it, most_bytes * 3 / 5)),
                );
                pieces.extend(cause.remedy.steps_on_one_line());
            }
        }
        let whole = pieces.join(" ");
        if whole.len() <= most_bytes {
            return whole;
        }
        let mut line = String::new();
        for piece in pieces {
            if line.len() + piece.len() + " ".len() + FOR_THE_REST.len() > most_bytes {
                break;
            }
            line += &piece;
            line += " ";
        }
        line + FOR_THE_REST
    }
}

/// The headline and all that follows it, as lines for a terminal.
impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.headline)?;
        for section in &self.sections {
            writeln!(f)?;
            if let Some(title) = &section.title {
                writeln!(f, "{title}")?;
            }
            for (position, cause) in section.causes.iter().enumerate() {
                if position > 0 {
                    writeln!(f)?;
                }
                let remedy = cause.remedy.to_string();
                for line in cause
                    .sentences
                    .iter()
                    .map(String::as_str)
                    .chain(remedy.lines())
                {
                    writeln!(f, "  {line}")?;
                }
            }
        }
        if !self.asides.is_empty() {
            writeln!(f, "\n{}", self.asides.join("\n"))?;
        }
        Ok(())
    }
}

fn headline(closest: &GroupVerdict) -> String {
    let name = plain_or_quoted(&closest.name);
    let has = |reason| closest.causes.iter().any(|cause| cause.reason == reason);
    match closest.verdict {
        Verdict::WouldWake => {
            format!("a scale-up will be wasted: a new node of {name} will not take the pod.")
        }
        Verdict::Unknown => "it is not known whether a node group will scale up.".to_owned(),
        Verdict::WouldNotWake if has(CauseReason::AutoscalerDown) => {
            "no node group will scale up, because Cluster Autoscaler is not running or has paused."
                .to_owned()
        }
        Verdict::WouldNotWake if has(CauseReason::Ignored) => {
            "no node group will scale up, because the autoscaler ignores the pod.".to_owned()
        }
        Verdict::WouldNotWake if has(CauseReason::LaunchFailed) => {
            format!("no node is coming: {name} asked for one, and the launch failed.")
        }
        Verdict::WouldNotWake if has(CauseReason::NotJoined) => {
            format!(
                "no node is coming: {name} launched an instance, which has not joined the cluster."
            )
        }
        Verdict::WouldNotWake => "no node group will scale up.".to_owned(),
    }
}

fn is_not_the_pods_fault(cause: &Cause) -> bool {
    matches!(cause.at_fault, AtFault::Autoscaler | AtFault::NodeGroup)
}

fn have_same_causes(one: &GroupVerdict, other: &GroupVerdict) -> bool {
    let mut pairs = one.causes.iter().zip(&other.causes);
    one.causes.len() == other.causes.len() && pairs.all(|(one, other)| one.message == other.message)
}

fn names(groups: &[&GroupVerdict], conjunction: &str) -> String {
    let names: Vec<_> = groups.iter().map(|group| &group.name).collect();
    listed(&names, conjunction)
}
