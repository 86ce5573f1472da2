//! Finds the cluster that a command reads: from its flags, and then from the kubeconfig.

use anyhow::{Context, Result, anyhow, bail};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use nodegroup_tagger_aws::{Hints, Settings};
use nodegroup_tagger_core::{inventory::Cluster, report::suggestion};
use tokio::task::spawn_blocking;

use super::{flags::ReadFlags, values};
use crate::kubernetes::context::{self, EksContext};

/// The remedy for every error in reaching Kubernetes.
pub const WITHOUT: &str = "To read only AWS and files, add --no-cluster.";

/// A cluster, and how to reach it in AWS and in Kubernetes.
pub struct Place {
    pub cluster_name: String,
    /// The account that the context names, if the cluster's name comes from there too.
    pub account: Option<String>,
    pub aws: Settings,
    /// It is `None` under `--no-cluster`.
    pub client: Option<Client>,
}

/// A command may call this only once, because the file may be a pipe that cannot be read again.
pub fn read_kubeconfig(flags: &ReadFlags) -> Result<Kubeconfig, KubeconfigError> {
    match &flags.kubeconfig {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    }
}

pub fn ensure_context_exists(kubeconfig: &Kubeconfig, name: &str) -> Result<()> {
    let names: Vec<_> = kubeconfig
        .contexts
        .iter()
        .map(|it| it.name.as_str())
        .collect();
    if !names.contains(&name) {
        bail!(
            "the kubeconfig has no context {name:?}. {}",
            suggestion(name, &names)
        );
    }
    Ok(())
}

pub async fn find(flags: &ReadFlags) -> Result<Place> {
    let kubeconfig = read_kubeconfig(flags);
    let context_name = flags.contexts.first().map(String::as_str);
    let eks_context = match kubeconfig {
        Ok(ref kubeconfig) => {
            if let Some(name) = context_name {
                ensure_context_exists(kubeconfig, name)?;
            }
            context::eks(kubeconfig, context_name)
        }
        Err(error) if needs_kubeconfig(flags) => {
            return Err(error).context("the kubeconfig cannot be read");
        }
        // A command can do without a kubeconfig in a pod, or with --no-cluster.
        Err(_) => None,
    };
    let cluster_name = match (&flags.cluster_name, &eks_context) {
        (Some(name), _) => name.clone(),
        (None, Some(eks_context)) => cluster_name_of(eks_context)?,
        (None, None) => {
            bail!("the kubeconfig context names no EKS cluster. Give its name with --cluster-name.")
        }
    };
    let named_by = eks_context
        .as_ref()
        .filter(|_| flags.cluster_name.is_none());
    let account = named_by.and_then(|context| context.account.clone());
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
        account,
        aws,
        client,
    })
}

/// The place of one of several contexts. The environment cannot be right for all of them, so only
/// a flag beats the context's own region and profile.
pub async fn of_context(
    flags: &ReadFlags,
    kubeconfig: &Kubeconfig,
    context: &EksContext,
) -> Result<Place> {
    let given = Hints {
        region: flags.region.clone().or(context.aws.region.clone()),
        profile: flags.profile.clone().or(context.aws.profile.clone()),
    };
    let mut client = None;
    if !flags.no_cluster {
        let options = KubeConfigOptions {
            context: Some(context.name.clone()),
            ..Default::default()
        };
        let config = Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await?;
        // This runs the context's token command, which must not hold up the other clusters.
        client = Some(spawn_blocking(|| Client::try_from(config)).await??);
    }
    Ok(Place {
        cluster_name: cluster_name_of(context)?,
        account: context.account.clone(),
        aws: Settings {
            given,
            fallback: Hints::default(),
        },
        client,
    })
}

/// Many accounts have a cluster of the same name, and the credentials decide which one AWS shows.
pub fn ensure_same_account(cluster: &Cluster, account: Option<&str>) -> Result<()> {
    if let Some(account) = account
        && account != cluster.account()
    {
        bail!(
            "The context is for the account {account}, but the AWS credentials lead to {}. Set \
             AWS_PROFILE in the context's kubeconfig entry to a profile for that account.",
            cluster.arn
        );
    }
    Ok(())
}

/// Someone who names a kubeconfig or a context must not be given any other cluster.
fn needs_kubeconfig(flags: &ReadFlags) -> bool {
    flags.kubeconfig.is_some() || !flags.contexts.is_empty()
}

fn cluster_name_of(context: &EksContext) -> Result<String> {
    values::cluster_name(&context.cluster_name)
        .map_err(|rule| anyhow!("the context's cluster name {rule}"))
}

fn aws_settings(flags: &ReadFlags, cluster_name: &str, context: Option<EksContext>) -> Settings {
    // The region and profile of another cluster's context say nothing about this cluster.
    let fallback = match context {
        Some(context) if context.cluster_name == cluster_name => context.aws,
        _ => Hints::default(),
    };
    let mut given = Hints {
        region: flags.region.clone(),
        profile: flags.profile.clone(),
    };
    // In the environment's region, the context's name may be that of another cluster.
    if flags.cluster_name.is_none() && given.region.is_none() {
        given.region.clone_from(&fallback.region);
    }
    Settings { given, fallback }
}

async fn connect(
    flags: &ReadFlags,
    kubeconfig: Result<Kubeconfig, KubeconfigError>,
) -> Result<Client> {
    let options = KubeConfigOptions {
        context: flags.contexts.first().cloned(),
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
