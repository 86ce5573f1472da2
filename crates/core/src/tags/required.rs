//! `requiredTags`: where a group's value is found, and whether its ASG complies.

use std::collections::BTreeMap;

use crate::{
    api::Source,
    inventory::GroupFacts,
    policy::{Claim, Policy, RequiredTag, Want, WantedTag, Wants},
    report::{Compliance, Judgement, Problem, Reason, Report},
};

/// The first value that is not empty, under the key or else an alias.
fn in_set<'a>(
    required: &RequiredTag,
    get: impl Fn(&str) -> Option<&'a String>,
) -> Option<&'a String> {
    [&required.key]
        .into_iter()
        .chain(&required.aliases)
        .filter_map(|key| get(key))
        .find(|value| !value.is_empty())
}

fn template_tags<'a>(facts: GroupFacts<'a>) -> Option<&'a BTreeMap<String, String>> {
    Some(
        &facts
            .group
            .launch_template
            .as_ref()?
            .as_ref()
            .ok()?
            .instance_tags,
    )
}

fn in_template_and_group<'a>(
    required: &RequiredTag,
    facts: GroupFacts<'a>,
) -> [Option<&'a String>; 2] {
    [template_tags(facts), Some(&facts.group.tags)]
        .map(|tags| in_set(required, |key| tags?.get(key)))
}

fn default(required: &RequiredTag, facts: GroupFacts) -> Option<String> {
    required
        .default
        .as_ref()?
        .expand(&facts.snapshot.cluster.name, facts.group)
        .ok()
        .filter(|value| !value.is_empty())
}

fn last_written<'a>(key: &str, facts: GroupFacts<'a>) -> Option<&'a String> {
    let entry = facts
        .state
        .ledger
        .get(key)
        .filter(|entry| entry.source != Source::Default)?;
    let still_there = facts.tags.get(key).filter(|live| entry.is_ours(Some(live)));
    let tag = still_there.or_else(|| {
        entry
            .confirmed
            .as_ref()
            .or(entry.unconfirmed.last())?
            .tag
            .as_ref()
    });
    tag.map(|tag| &tag.value).filter(|value| !value.is_empty())
}

fn find(required: &RequiredTag, facts: GroupFacts) -> Option<(String, Source)> {
    let ([in_template, on_group], default) = (
        in_template_and_group(required, facts),
        default(required, facts),
    );
    let on_asg = || {
        in_set(required, |key| {
            facts.foreign_tags.get(key).map(|tag| &tag.value)
        })
    };
    let written =
        || last_written(&required.key, facts).filter(|value| Some(*value) != default.as_ref());
    let found = in_template
        .or(on_group)
        .or_else(on_asg)
        .or_else(written)
        .cloned();
    found
        .map(|value| (value, Source::Required))
        .or(default.map(|value| (value, Source::Default)))
}

pub(super) fn wants(policy: &Policy, facts: GroupFacts, report: &mut Report) -> Wants {
    let want = |required: &RequiredTag| {
        let key = required.key.clone();
        if let Some(problem) = facts.group.launch_template_problem() {
            report.add_finding(&policy.name, problem.clone());
            return Some(WantedTag::new(key, Source::Required, Want::AsIs));
        }
        let Some((value, source)) = find(required, facts) else {
            let lacks = required
                .default
                .as_ref()?
                .expand(&facts.snapshot.cluster.name, facts.group)
                .err()?;
            report.add_finding(&policy.name, lacks.problem(&key));
            return None;
        };
        // A propagated copy of a key that the template sets would beat the template's next version.
        let propagate =
            template_tags(facts).is_none_or(|tags| tags.get(&key).is_none_or(String::is_empty));
        Some(WantedTag::new(
            key,
            source,
            if required.allows(&value) {
                Want::tag(value, propagate)
            } else {
                Want::AsIs
            },
        ))
    };
    policy.required_tags.iter().filter_map(want).collect()
}

/// `None` while the launch template cannot be read.
pub(crate) fn judge(
    required: &RequiredTag,
    facts: GroupFacts,
    winners: &BTreeMap<String, Claim>,
) -> Option<Judgement> {
    facts
        .group
        .launch_template_problem()
        .is_none()
        .then_some(())?;
    let wanted = match winners.get(&required.key) {
        Some(Claim {
            want: Want::Tag(tag),
            source,
            ..
        }) => Some((tag.value.clone(), *source)),
        _ => find(required, facts),
    };
    let ((want, source), value) = (
        wanted.unzip(),
        facts.tags.get(&required.key).map(|tag| tag.value.clone()),
    );
    let verdict = if [&want, &value]
        .into_iter()
        .flatten()
        .any(|it| !it.is_empty() && !required.allows(it))
    {
        Compliance::NotAllowed
    } else if value.as_ref().is_none_or(String::is_empty) {
        Compliance::Missing
    } else if value == default(required, facts) {
        Compliance::Defaulted
    } else {
        Compliance::Ok
    };
    Some(Judgement {
        key: required.key.clone(),
        verdict,
        value,
        want,
        source,
    })
}

pub(crate) fn report_compliance(
    policy: &Policy,
    facts: GroupFacts,
    winners: &BTreeMap<String, Claim>,
    report: &mut Report,
) {
    for required in &policy.required_tags {
        let Some(judgement) = judge(required, facts, winners) else {
            continue;
        };
        let disagreement = match in_template_and_group(required, facts) {
            [Some(in_template), Some(on_group)] if in_template != on_group => {
                let message = format!(
                    "tag {:?} is {in_template:?} in the launch template, which counts, and {on_group:?} on the node \
                     group. Correct one of them.",
                    required.key
                );
                Some(Problem::new(Reason::SourcesDisagree, message))
            }
            _ => None,
        };
        for it in finding(required, &judgement)
            .into_iter()
            .chain(disagreement)
        {
            report.add_finding(&policy.name, it);
        }
        report.part(&policy.name).required.push(judgement);
    }
}

fn finding(
    required: &RequiredTag,
    Judgement {
        key,
        verdict,
        value,
        want,
        ..
    }: &Judgement,
) -> Option<Problem> {
    let refused = want
        .as_ref()
        .filter(|want| !want.is_empty() && !required.allows(want));
    let (reason, message) = match (
        verdict,
        refused,
        want.as_ref().filter(|want| !want.is_empty()),
    ) {
        (Compliance::NotAllowed, Some(found), _) => (
            Reason::ValueNotAllowed,
            format!(
                "the value {found:?} is not allowed for tag {key:?}. Correct it where it is set, or add it to allowed."
            ),
        ),
        (Compliance::NotAllowed, None, _) => (
            Reason::ValueNotAllowed,
            format!(
                "tag {key:?} is {:?} on the ASG, which is not allowed.",
                value.as_ref()?
            ),
        ),
        (Compliance::Missing, _, Some(want)) => (
            Reason::RequiredTagMissing,
            format!("tag {key:?} is not on the ASG yet. Its value will be {want:?}."),
        ),
        (Compliance::Missing, _, None) => (
            Reason::RequiredTagMissing,
            format!(
                "no value was found for tag {key:?}. Tag the node group, or give the key an alias or a default."
            ),
        ),
        (Compliance::Defaulted | Compliance::Ok, ..) => return None,
    };
    Some(Problem::new(reason, message))
}
