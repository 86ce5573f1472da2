//! Reads the fleet for `plan` and `report`, whose `-f` names files of policies.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, bail};

use super::{
    flags::ReadFlags,
    fleet::{Connection, Fleet, Scope},
    input::{
        files,
        manifest::{self, Found},
    },
};

pub struct FleetWithFiles {
    /// A policy in the files replaces the cluster's policy of the same name.
    pub fleet: Fleet,
    /// The names of the policies in the files.
    pub names_in_files: BTreeSet<String>,
}

/// Reads the files first, so that an error in one is reported before any call is made.
pub async fn read_fleet(
    paths: &[PathBuf],
    flags: &ReadFlags,
    scope: fn(Vec<Found>) -> Scope,
) -> Result<FleetWithFiles> {
    let from_files = manifest::policies(files::read(paths))?;
    if flags.no_cluster && from_files.is_empty() {
        bail!("with --no-cluster, --filename is required");
    }
    let names_in_files = from_files
        .iter()
        .map(|found| found.policy.name.clone())
        .collect();

    let connection = Connection::open(flags).await?;
    let fleet = connection.read(scope(from_files)).await?;
    Ok(FleetWithFiles {
        fleet,
        names_in_files,
    })
}
