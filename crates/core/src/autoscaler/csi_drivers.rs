//! The value of the tag `csi-driver`. Without it, a recent autoscaler assumes that an empty group's
//! nodes have no CSI driver, and leaves a pod with a volume pending.

use crate::api::limits;

/// Most pods with a volume need this one, so it is the last to be left out.
const EBS: &str = "ebs.csi.aws.com";

/// Lists as many of the cluster's drivers as fit in a tag. Returns `None` if there is no driver.
pub(super) fn tag_value(drivers: &[String]) -> Option<String> {
    let mut drivers: Vec<_> = drivers.iter().map(String::as_str).collect();
    drivers.sort_by_key(|name| (*name != EBS, *name));
    let (first, others) = drivers.split_first()?;
    let mut value = (*first).to_owned();
    for name in others {
        if value.len() + ",".len() + name.len() <= limits::VALUE {
            value += ",";
            value += name;
        }
    }
    Some(value)
}
