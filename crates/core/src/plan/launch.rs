//! Keys with which no instance could launch.

use crate::{
    inventory::{GroupFacts, keys},
    policy::{Claim, Want},
    report::Problem,
};

/// `Err` while the launch template that would tell cannot be read.
pub(super) fn fails_with<'a>(claim: &Claim, facts: GroupFacts<'a>) -> Result<bool, &'a Problem> {
    let propagates = matches!(&claim.want, Want::Tag(tag) if tag.propagate);
    let Some(of_user) = facts.group.launch_template.as_ref() else {
        return Ok(false);
    };
    if !propagates || keys::fits_instance_metadata(&claim.key) {
        return Ok(false);
    }
    // EKS's copy is what launches, and may not keep the user's setting.
    let of_asg = facts
        .asg
        .launch_template
        .as_ref()
        .filter(|read| !read.as_ref().is_err_and(Problem::is_denial));
    of_asg
        .unwrap_or(of_user)
        .as_ref()
        .map(|template| template.metadata_tags)
}
