//! The tags that a policy sets in `tags` and `groupOnlyTags`.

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
        let propagate = source == Source::Tags;
        for (key, text) in tags {
            match text.expand(&facts.snapshot.cluster.name, facts.group) {
                Ok(value) => {
                    let want = Want::tag(value, propagate);
                    wants.push(WantedTag::new(key.clone(), source, want));
                }
                Err(missing) => report.add_finding(&policy.name, missing.problem(key)),
            }
        }
    }
    wants
}
