//! Finds the cluster that a command reads: from its flags, and then from the kubeconfig.

use anyhow::{Context, Result, anyhow, bail};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use nodegroup_tagger_aws::{Hints, Settings};

use super::{flags::ReadFlags, values};
use crate::kubernetes::context::{self, EksContext};

/// The remedy for every error in reaching Kubernetes.
pub const WITHOUT: &str = "To read only AWS and files, add --no-cluster.";

/// A cluster, and how to reach it in AWS and in Kubernetes.
pub struct Place {
    pub cluster_name: String,
    pub aws: Settings,
    /// It is `None` under `--no-cluster`.
    pub client: Option<Client>,
}

pub async fn find(flags: &ReadFlags) -> Result<Place> {
    // The kubeconfig is read only here, because it may be a pipe that cannot be read again.
    let kubeconfig = match &flags.kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    };
    let eks_context = match kubeconfig {
        Ok(ref kubeconfig) => context::eks(kubeconfig, flags.context.as_deref()),
        Err(error) if needs_kubeconfig(flags) => {
            return Err(error).context("the kubeconfig cannot be read");
        }
        // A command can do without a kubeconfig in a pod, or with --no-cluster.
        Err(_) => None,
    };
    let cluster_name = cluster_name(flags, eks_context.as_ref())?;
    let aws = aws_settings(flags, &cluster_name, eks_context);

    let client = if flags.no_cluster {
        None
    } else {
        let client = connect(flags, kubeconfig)
            .await
            .with_context(|| format!("no Kubernetes cluster was found. {WITHOUT} The cause"))?;
        Some(client)
    };
    Ok(Place {
        cluster_name,
        aws,
        client,
    })
}

/// Someone who names a kubeconfig or a context must not be given any other cluster.
fn needs_kubeconfig(flags: &ReadFlags) -> bool {
    flags.kubeconfig.is_some() || flags.context.is_some()
}

fn cluster_name(flags: &ReadFlags, eks_context: Option<&EksContext>) -> Result<String> {
    if let Some(name) = &flags.cluster_name {
        return Ok(name.clone());
    }
    let Some(eks_context) = eks_context else {
        bail!("the kubeconfig context names no EKS cluster. Give its name with --cluster-name.");
    };
    values::cluster_name(&eks_context.cluster_name)
        .map_err(|rule| anyhow!("the context's cluster name {rule}"))
}

fn aws_settings(flags: &ReadFlags, cluster_name: &str, context: Option<EksContext>) -> Settings {
    let given = Hints {
        region: flags.region.clone(),
        profile: flags.profile.clone(),
    };
    // The region and profile of another cluster's context say nothing about this cluster.
    let fallback = match context {
        Some(context) if context.cluster_name == cluster_name => context.aws,
        _ => Hints::default(),
    };
    Settings { given, fallback }
}

async fn connect(
    flags: &ReadFlags,
    kubeconfig: Result<Kubeconfig, KubeconfigError>,
) -> Result<Client> {
    let options = KubeConfigOptions {
        context: flags.context.clone(),
        ..Default::default()
    };
    let from_kubeconfig = match kubeconfig {
        Ok(kubeconfig) => Config::from_custom_kubeconfig(kubeconfig, &options).await,
        Err(error) => Err(error),
    };
    if needs_kubeconfig(flags) {
        return Ok(Client::try_from(from_kubeconfig?)?);
    }

    // The rest does what `Config::infer` does, which would read the kubeconfig a second time.
    let mut config = match from_kubeconfig {
        Ok(config) => config,
        Err(kubeconfig_error) => Config::incluster().map_err(|pod_error| {
            anyhow!("{kubeconfig_error}. A pod's service account cannot be used: {pod_error}")
        })?,
    };
    config.apply_debug_overrides();
    Ok(Client::try_from(config)?)
}
