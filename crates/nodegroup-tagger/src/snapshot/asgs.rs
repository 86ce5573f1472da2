//! The ASGs, which each pass reads afresh and waits for: no tag is written on the word of an old read.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use nodegroup_tagger_aws::{ASGS_PER_PAGE, AsgDescription, Aws};
use nodegroup_tagger_core::{inventory::NamedAsg, report::Read};

/// By name. `Ok(None)` is a name that no ASG has.
pub type Asgs = BTreeMap<String, Read<Option<AsgDescription>>>;

/// Adds whichever of `names` are not there yet.
pub async fn describe_missing(
    aws: &Aws,
    names: impl Iterator<Item = String>,
    with_instances: bool,
    asgs: &mut Asgs,
) {
    let names = Vec::from_iter(
        names
            .filter(|name| !asgs.contains_key(name))
            .collect::<BTreeSet<_>>(),
    );
    let pages = names
        .chunks(ASGS_PER_PAGE)
        .map(async |page| (page, aws.autoscaling.describe(page, with_instances).await));
    for (page, result) in join_all(pages).await {
        asgs.extend(page.iter().map(|name| {
            (
                name.clone(),
                result.as_ref().map(|_| None).map_err(Clone::clone),
            )
        }));
        asgs.extend(
            result
                .into_iter()
                .flatten()
                .map(|it| (it.asg.name.clone(), Ok(Some(it)))),
        );
    }
}

pub fn identify(asgs: &Asgs, cluster: &str) -> BTreeMap<String, Read<Option<NamedAsg>>> {
    let identity = |it: &AsgDescription| NamedAsg {
        arn: it.asg.arn.clone(),
        is_in_cluster: it.asg.belongs_to(cluster),
    };
    let read = |asg: &Read<Option<_>>| {
        asg.as_ref()
            .map(|asg| asg.as_ref().map(identity))
            .map_err(Clone::clone)
    };
    asgs.iter()
        .map(|(name, asg)| (name.clone(), read(asg)))
        .collect()
}
