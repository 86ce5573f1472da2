//! `tags` and `groupOnlyTags`.

use crate::{
    api::Source,
    inventory::GroupFacts,
    policy::{Policy, Want, WantedTag, Wants},
    report::Report,
};

pub(super) fn wants(policy: &Policy, facts: GroupFacts, report: &mut Report) -> Wants {
    let mut wants = Wants::new();
    for (tags, source) in [
        (&policy.tags, Source::Tags),
        (&policy.group_only_tags, Source::GroupOnlyTags),
    ] {
        for (key, text) in tags {
            match text.expand(&facts.snapshot.cluster.name, facts.group) {
                Ok(value) => wants.push(WantedTag::new(
                    key.clone(),
                    source,
                    Want::tag(value, source == Source::Tags),
                )),
                Err(lacks) => report.add_finding(&policy.name, lacks.problem(key)),
            }
        }
    }
    wants
}
