//! Finds the EKS cluster's name, region and AWS profile in a kubeconfig context.

use kube::config::{Context, ExecConfig, Kubeconfig};
use nodegroup_tagger_aws::Hints;

pub struct EksContext {
    /// The context's own name.
    pub name: String,
    /// The API server's address, which tells apart two accounts' clusters of the same name.
    pub server: Option<String>,
    pub cluster_name: String,
    /// Only the AWS CLI writes the account into a context.
    pub account: Option<String>,
    pub aws: Hints,
}

/// Reads the context called `name`, or else the current one. Returns `None` unless the context has
/// the form that `aws eks update-kubeconfig` or eksctl gives it.
pub fn eks(config: &Kubeconfig, name: Option<&str>) -> Option<EksContext> {
    let name = name.or(config.current_context.as_deref())?;
    let named = config.contexts.iter().find(|named| named.name == name)?;
    let context = named.context.as_ref()?;
    let command = TokenCommand::of(config, context).unwrap_or_default();

    let (cluster_name, region) = match name_and_region(&context.cluster) {
        Some((name, region)) => (name, Some(region)),
        None => (command.cluster_name()?, command.region()),
    };
    let entry = config.clusters.iter().find(|it| it.name == context.cluster);
    Some(EksContext {
        name: name.to_owned(),
        server: entry.and_then(|it| it.cluster.as_ref()?.server.clone()),
        cluster_name: cluster_name.to_owned(),
        account: account_in(&context.cluster).map(str::to_owned),
        aws: Hints {
            region: region.map(str::to_owned),
            profile: command.profile().map(str::to_owned),
        },
    })
}

/// Parses the name of a kubeconfig's cluster entry. The AWS CLI uses the cluster's ARN there, and
/// eksctl uses `NAME.REGION.eksctl.io`.
fn name_and_region(entry: &str) -> Option<(&str, &str)> {
    let parts: Vec<&str> = entry.split(':').collect();
    if let ["arn", _partition, "eks", region, _account, resource] = parts[..] {
        let name = resource.strip_prefix("cluster/")?;
        return Some((name, region));
    }
    entry.strip_suffix(".eksctl.io")?.split_once('.')
}

fn account_in(entry: &str) -> Option<&str> {
    entry.strip_prefix("arn:")?.split(':').nth(3)
}

/// The command that a kubeconfig's user runs to get a token. It is only read here, never run.
#[derive(Default)]
struct TokenCommand<'a> {
    /// The arguments, with each `--flag=value` split in two.
    words: Vec<&'a str>,
    /// The name and value of each environment variable.
    variables: Vec<(&'a str, &'a str)>,
}

impl<'a> TokenCommand<'a> {
    fn of(config: &'a Kubeconfig, context: &Context) -> Option<Self> {
        let name = context.user.as_ref()?;
        let user = config.auth_infos.iter().find(|user| user.name == *name)?;
        let exec = user.auth_info.as_ref()?.exec.as_ref()?;
        Some(Self::new(exec))
    }

    fn new(exec: &'a ExecConfig) -> Self {
        let mut command = Self::default();
        for argument in exec.args.iter().flatten() {
            command.words.extend(argument.splitn(2, '='));
        }
        for variable in exec.env.iter().flatten() {
            if let Some(name) = variable.get("name")
                && let Some(value) = variable.get("value")
            {
                command.variables.push((name, value));
            }
        }
        command
    }

    fn cluster_name(&self) -> Option<&'a str> {
        if self.words.contains(&"get-token") {
            // This is `aws eks get-token`.
            self.flag("--cluster-name")
        } else if self.words.contains(&"token") {
            // This is `aws-iam-authenticator token`.
            self.flag("-i")
        } else {
            None
        }
    }

    fn region(&self) -> Option<&'a str> {
        self.flag("--region")
            .or(self.variable("AWS_REGION"))
            .or(self.variable("AWS_DEFAULT_REGION"))
    }

    fn profile(&self) -> Option<&'a str> {
        self.flag("--profile").or(self.variable("AWS_PROFILE"))
    }

    fn flag(&self, flag: &str) -> Option<&'a str> {
        let position = self.words.iter().position(|word| *word == flag)?;
        self.words.get(position + 1).copied()
    }

    fn variable(&self, wanted: &str) -> Option<&'a str> {
        let (_, value) = self.variables.iter().find(|(name, _)| *name == wanted)?;
        Some(value)
    }
}
