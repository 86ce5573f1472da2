//! A launch template can expose an instance's tags in the metadata service. An instance then fails
//! to launch if a propagated key has a character that the service does not allow.

use crate::{
    inventory::{GroupFacts, keys},
    policy::{Claim, Want},
    report::Problem,
};

/// Returns an error while the launch template that would tell cannot be read.
pub(super) fn would_fail_launches<'a>(
    claim: &Claim,
    facts: GroupFacts<'a>,
) -> Result<bool, &'a Problem> {
    // Only a launch template of the user's can turn the setting on.
    let Some(users_template) = &facts.group.launch_template else {
        return Ok(false);
    };
    let propagates = matches!(&claim.want, Want::Tag(tag) if tag.propagate);
    if !propagates || keys::fits_instance_metadata(&claim.key) {
        return Ok(false);
    }
    // Instances launch from EKS's copy of that template, which may not keep the user's setting. The
    // user's template stands in if the role may not read the copy.
    let template = match &facts.asg.launch_template {
        Some(Err(problem)) if problem.is_denial() => users_template,
        Some(copy) => copy,
        None => users_template,
    };
    Ok(template.as_ref()?.metadata_tags)
}
