//! The policies that `-f` names for `plan` and `report`.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, bail};

use super::{
    flags::ReadFlags,
    input::{
        files::Files,
        manifest::{self, Found},
    },
};

pub struct PolicyFiles {
    /// Each of these replaces the cluster's policy of the same name.
    pub policies: Vec<Found>,
    pub names: BTreeSet<String>,
    /// Names the subfolders that were not read.
    pub note: Option<String>,
}

impl PolicyFiles {
    /// Call this first, so that an error in a file is reported before any call is made.
    pub fn read(paths: &[PathBuf], is_recursive: bool, flags: &ReadFlags) -> Result<Self> {
        let files = Files::find(paths, is_recursive);
        let note = files.note();
        let policies = manifest::policies(files)?;
        if flags.no_cluster && policies.is_empty() {
            bail!("with --no-cluster, --filename is required");
        }
        let names = policies.iter().map(|found| found.policy.name.clone());
        Ok(Self {
            names: names.collect(),
            policies,
            note,
        })
    }
}
