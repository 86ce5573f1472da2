//! Which cluster a command reads: from its flags, and then from the kubeconfig.

use anyhow::{Context, Result, anyhow};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use nodegroup_tagger_aws::{Hints, Settings};

use super::{flags::ReadFlags, values};
use crate::kubernetes::context;

pub const WITHOUT: &str = "To read only AWS and files, add --no-cluster.";

pub struct Place {
    pub cluster_name: String,
    pub aws: Settings,
    pub client: Option<Client>,
}

pub async fn find(flags: &ReadFlags) -> Result<Place> {
    let kubeconfig = flags
        .kubeconfig
        .as_ref()
        .map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    // With neither flag, there may be no kubeconfig: in a pod, or with --no-cluster.
    let is_chosen = flags.kubeconfig.is_some() || flags.context.is_some();
    let kubeconfig = if is_chosen {
        Some(kubeconfig.context("the kubeconfig cannot be read")?)
    } else {
        kubeconfig.ok()
    };
    let eks = kubeconfig
        .as_ref()
        .and_then(|it| context::eks(it, flags.context.as_deref()));

    let connect = async {
        let config = match kubeconfig.filter(|_| is_chosen) {
            Some(file) => {
                let options = KubeConfigOptions {
                    context: flags.context.clone(),
                    ..Default::default()
                };
                Config::from_custom_kubeconfig(file, &options).await?
            }
            None => Config::infer().await?,
        };
        anyhow::Ok(Client::try_from(config)?)
    };
    let cluster_name = match (&flags.cluster_name, &eks) {
        (Some(name), _) => Ok(name.clone()),
        (None, Some(eks)) => values::cluster_name(&eks.cluster_name)
            .map_err(|rule| anyhow!("the context's cluster name {rule}")),
        (None, None) => Err(anyhow!(
            "the kubeconfig context names no EKS cluster. Give its name with --cluster-name."
        )),
    }?;
    let client = if flags.no_cluster {
        None
    } else {
        Some(
            connect
                .await
                .with_context(|| format!("no Kubernetes cluster was found. {WITHOUT} The cause"))?,
        )
    };
    let given = Hints {
        region: flags.region.clone(),
        profile: flags.profile.clone(),
    };
    let fallback = eks
        .filter(|it| it.cluster_name == cluster_name)
        .map(|it| it.aws)
        .unwrap_or_default();
    Ok(Place {
        cluster_name,
        aws: Settings { given, fallback },
        client,
    })
}
