//! Who wins each key.

use std::{cmp::Reverse, collections::BTreeMap};

use super::stance::Stances;
use crate::{
    api::Source,
    autoscaler,
    inventory::{
        Template,
        keys::{self, Facet},
    },
    policy::{Claim, Policy, Subject, Want, claims, is_inherited},
    report::{Problem, Reason, Report},
};

pub struct Winners<'a> {
    pub claims: BTreeMap<String, Claim<'a>>,
    /// A policy may want keys that only an unread launch template could name.
    pub incomplete: bool,
}

pub fn winners<'a>(stances: &Stances<'a>, subject: Subject, report: &mut Report) -> Winners<'a> {
    let template_unread = matches!(subject.group.template, Template::NotNeeded | Template::Unreadable(_));
    let excluding: Vec<_> = stances.competing().filter(|policy| has_excludes(policy)).collect();
    let mut all: Vec<_> = stances.competing().flat_map(|policy| claims(policy, subject, report)).collect();
    all.retain(|claim| !excluding.iter().any(|policy| claim.is_excluded_by(policy)));
    // Stable, so that ties keep the order of policy names, and then of a policy's own sources.
    all.sort_by_key(|claim| (Reverse(claim.policy.spec.precedence), !claim.is_spelled_out()));

    let mut won: BTreeMap<String, Claim> = BTreeMap::new();
    for mut claim in all {
        if let Some(winner) = won.get(&claim.key) {
            if claim.is_spelled_out() && claim.want != winner.want {
                report.find(&claim.policy.name, lost(&format!("tag {:?}", claim.key), claim.policy, winner.policy));
            }
        } else if let Some(problem) = unwritable(&claim, &subject.group.template) {
            report.find(&claim.policy.name, problem);
        } else {
            if template_unread && could_fail_a_launch(&claim) {
                report.needs_template(&claim.policy.name, subject.group);
                claim.want = Want::AsIs;
            }
            won.insert(claim.key.clone(), claim);
        }
    }

    let unsure: Vec<_> = stances.competing().filter(|policy| template_unread && policy.inherits()).collect();
    unsure.iter().for_each(|policy| report.needs_template(&policy.name, subject.group));
    Winners { claims: won, incomplete: !unsure.is_empty() }
}

fn has_excludes(policy: &Policy) -> bool {
    !policy.inherit_exclude.is_empty() || policy.template.as_ref().is_some_and(|template| !template.exclude.is_empty())
}

/// For a policy that spelled out another value for `what` than the winner has.
pub fn lost(what: &str, loser: &Policy, winner: &Policy) -> Problem {
    let (name, precedence) = (&winner.name, winner.spec.precedence);
    if precedence == loser.spec.precedence {
        let message = format!(
            "policy {name} spells out {what} differently at the same precedence, and comes first. \
             Remove one of the two, or raise the precedence of the one that should win."
        );
        Problem::new(Reason::Conflict, message)
    } else {
        let message = format!(
            "policy {name} wins {what} with precedence {precedence}. \
             If that is not intended, raise this policy's precedence."
        );
        Problem::new(Reason::Overridden, message)
    }
}

fn could_fail_a_launch(claim: &Claim) -> bool {
    matches!(&claim.want, Want::Tag(tag) if tag.propagate) && !keys::fits_instance_metadata(&claim.key)
}

/// A tag that AWS would refuse, or that would break the group.
fn unwritable(claim: &Claim, template: &Template) -> Option<Problem> {
    let (Want::Tag(tag) | Want::Present(tag)) = &claim.want else { return None };
    let facet = Facet::of(&claim.key);
    let breaks_launches = matches!(template, Template::Read(t) if t.metadata_tags) && could_fail_a_launch(claim);
    let cause = if breaks_launches {
        "the launch template turns on instance metadata tags, so no instance could launch with this key".to_owned()
    } else if matches!(facet, Some((Facet::Label, name)) if autoscaler::misleads_autoscaler(name)) {
        "Cluster Autoscaler would take it for the name of another cluster or node group".to_owned()
    } else {
        keys::refusal(&claim.key, &tag.value)?
    };
    let remedy = match (claim.source, facet) {
        (source, _) if is_inherited(source) => "List the key under inherit.exclude.".to_owned(),
        (Source::Tags, _) if breaks_launches => "Rename it, or move it to groupOnlyTags.".to_owned(),
        (_, Some((_, name))) if !claim.is_spelled_out() => {
            format!("List {name:?} under autoscaler.nodeTemplate.exclude.")
        }
        _ => "Change or remove it in the policy.".to_owned(),
    };
    Some(Problem::new(Reason::InvalidTag, format!("tag {:?} is not written: {cause}. {remedy}", claim.key)))
}
