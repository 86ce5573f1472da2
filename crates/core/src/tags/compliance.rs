//! Judges whether an ASG and its resources have the tags that a policy requires, and says what is
//! wrong if not.

use std::collections::{BTreeMap, BTreeSet};

use super::required_value::{ValueSearch, default_value, in_launch_template, on_node_group};
use crate::{
    inventory::{GroupFacts, Pairs, Resources},
    policy::{Claim, Policy, RequiredTag, Want, is_required},
    report::{Compliance, Judgement, Problem, Reason, Report, ResourceCompliance},
};

/// `winners` holds the claim that won each key.
pub(crate) fn report_compliance(
    policy: &Policy,
    search: ValueSearch,
    winners: &BTreeMap<String, Claim>,
    resources: &Resources,
    report: &mut Report,
) {
    for required in &policy.required_tags {
        let Some(judgement) = judge(required, search, winners) else {
            continue;
        };
        if let Some(problem) = violation(required, &judgement) {
            report.add_finding(&policy.name, problem);
        }
        if let Some(problem) = disagreement(required, search.facts) {
            report.add_finding(&policy.name, problem);
        }
        report.part(&policy.name).required.push(judgement);
    }
    if !policy.required_tags.is_empty() && !policy.spec.also_tag.is_empty() {
        report.part(&policy.name).on_resources = judge_resources(policy, resources);
    }
}

fn judge_resources(policy: &Policy, resources: &Resources) -> ResourceCompliance {
    let mut compliance = ResourceCompliance::default();
    for kind in BTreeSet::from_iter(&policy.spec.also_tag) {
        let Some(Ok(resources)) = resources.by_kind.get(kind) else {
            compliance.some_were_not_read = true;
            continue;
        };
        for resource in resources.iter() {
            let required = policy.required_tags.iter();
            let verdicts = required.map(|it| judge_value(it, resource.tags.get(&it.key), None));
            if let Some(worst) = verdicts.min().filter(|verdict| !verdict.is_met()) {
                compliance.not_complying += 1;
                compliance.has_a_refused_value |= worst == Compliance::NotAllowed;
            }
        }
    }
    compliance
}

/// How an instance or a volume does on a key. `on_asg` is the policy's judgement of its ASG.
pub fn judge_resource(policy: &Policy, on_asg: &Judgement, tags: &Pairs) -> Compliance {
    let mut required = policy.required_tags.iter();
    let required = required
        .find(|it| it.key == on_asg.key)
        .expect("the judgement is this policy's");
    judge_value(required, tags.get(&on_asg.key), on_asg.default.as_deref())
}

fn judge_value(required: &RequiredTag, value: Option<&str>, default: Option<&str>) -> Compliance {
    if is_refused(required, value) {
        Compliance::NotAllowed
    } else if value.is_none_or(str::is_empty) {
        Compliance::Missing
    } else if value == default {
        Compliance::Defaulted
    } else {
        Compliance::Ok
    }
}

/// Returns `None` while the launch template cannot be read, because the value may be in there.
pub(crate) fn judge(
    required: &RequiredTag,
    search: ValueSearch,
    winners: &BTreeMap<String, Claim>,
) -> Option<Judgement> {
    let facts = search.facts;
    if facts.group.launch_template_problem().is_some() {
        return None;
    }
    let found = search.find(required);
    let found_is_refused = found.as_ref().is_some_and(|it| !required.allows(&it.value));
    // If the value that was found is not allowed, the winner wants only what the key had before.
    let wanted = if let Some(winner) = winners.get(&required.key)
        && let Want::Tag(tag) = &winner.want
        && !(found_is_refused && is_required(winner.source))
    {
        Some((tag.value.clone(), winner.source))
    } else {
        found.map(|found| (found.value, found.origin.source()))
    };
    let (want, source) = wanted.unzip();
    let value = facts.tags.get(&required.key).map(|tag| tag.value.clone());

    let default = default_value(required, facts);
    let verdict = if is_refused(required, want.as_deref()) {
        Compliance::NotAllowed
    } else {
        judge_value(required, value.as_deref(), default.as_deref())
    };
    Some(Judgement {
        key: required.key.clone(),
        verdict,
        value,
        want,
        source,
        default,
    })
}

/// An empty value is not refused. It counts as missing.
fn is_refused(required: &RequiredTag, value: Option<&str>) -> bool {
    value.is_some_and(|value| !value.is_empty() && !required.allows(value))
}

fn violation(required: &RequiredTag, judgement: &Judgement) -> Option<Problem> {
    let key = &judgement.key;
    let want = judgement.want.as_deref().filter(|want| !want.is_empty());
    match judgement.verdict {
        Compliance::NotAllowed => {
            let message = match want {
                Some(want) if !required.allows(want) => format!(
                    "the value {want:?} is not allowed for tag {key:?}. Correct it where it is \
                     set, or add it to the policy's allowed values."
                ),
                _ => {
                    let value = judgement.value.as_ref()?;
                    format!(
                        "tag {key:?} is {value:?} on the ASG, which is not allowed. Set an \
                         allowed value on the node group, or add this one to the policy's allowed \
                         values."
                    )
                }
            };
            Some(Problem::new(Reason::ValueNotAllowed, message))
        }
        Compliance::Missing if want.is_some() => judgement.not_written_yet(),
        Compliance::Missing => {
            let message = format!(
                "no value was found for tag {key:?}. \
                 Tag the node group, or give the key an alias or a default."
            );
            Some(Problem::new(Reason::RequiredTagMissing, message))
        }
        Compliance::Defaulted | Compliance::Ok => None,
    }
}

fn disagreement(required: &RequiredTag, facts: GroupFacts) -> Option<Problem> {
    let in_template = in_launch_template(required, facts)?;
    let on_group = on_node_group(required, facts)?;
    if in_template == on_group {
        return None;
    }
    let message = format!(
        "tag {:?} is {in_template:?} in the launch template and {on_group:?} on the node group. \
         The launch template's value is used. Correct one of them.",
        required.key
    );
    Some(Problem::new(Reason::SourcesDisagree, message))
}
