//! The cluster's CSIDriver objects, whose names go into the tag `csi-driver`.

use k8s_openapi::api::storage::v1::CSIDriver;
use kube::{Api, Client, ResourceExt, api::ListParams};
use nodegroup_tagger_core::report::Read;

use super::calls;

pub async fn list_names(client: &Client) -> Read<Vec<String>> {
    let api = Api::<CSIDriver>::all(client.clone());
    let names = calls::list(&api, ListParams::default(), |driver| driver.name_any()).await;
    let cost = "the tag csi-driver is not kept up to date";
    names.map_err(|failure| failure.problem_that_costs("list CSIDrivers", cost))
}
