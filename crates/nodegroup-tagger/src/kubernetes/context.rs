//! What a kubeconfig context says of its EKS cluster.

use kube::config::Kubeconfig;
use nodegroup_tagger_aws::Hints;

pub struct EksContext {
    pub cluster_name: String,
    pub aws: Hints,
}

/// `None` unless the context is as `aws eks update-kubeconfig` or eksctl write it.
pub fn eks(config: &Kubeconfig, name: Option<&str>) -> Option<EksContext> {
    let name = name.or(config.current_context.as_deref())?;
    let context = config
        .contexts
        .iter()
        .find(|it| it.name == name)?
        .context
        .as_ref()?;
    let user = config
        .auth_infos
        .iter()
        .find(|it| Some(&it.name) == context.user.as_ref());
    let exec = user.and_then(|user| user.auth_info.as_ref()?.exec.as_ref());

    let words = exec
        .and_then(|exec| exec.args.as_ref())
        .into_iter()
        .flatten();
    let words = words
        .flat_map(|word| word.splitn(2, '='))
        .collect::<Vec<_>>();
    let after = |flag| {
        words
            .windows(2)
            .find(|pair| pair[0] == flag)
            .map(|pair| pair[1])
    };
    let variable = |name: &str| {
        let mut variables = exec?.env.as_ref()?.iter();
        variables
            .find(|it| it.get("name").is_some_and(|it| it == name))?
            .get("value")
            .map(String::as_str)
    };
    let of_exec = match () {
        () if words.contains(&"get-token") => after("--cluster-name"),
        () if words.contains(&"token") => after("-i"),
        () => None,
    };
    let (cluster_name, region) = match of_entry(&context.cluster) {
        Some((name, region)) => (name, Some(region)),
        None => (
            of_exec?,
            after("--region")
                .or(variable("AWS_REGION"))
                .or(variable("AWS_DEFAULT_REGION")),
        ),
    };
    let profile = after("--profile").or(variable("AWS_PROFILE"));
    let aws = Hints {
        region: region.map(str::to_owned),
        profile: profile.map(str::to_owned),
    };
    Some(EksContext {
        cluster_name: cluster_name.to_owned(),
        aws,
    })
}

/// The name and region in the name of a cluster entry.
fn of_entry(entry: &str) -> Option<(&str, &str)> {
    match entry.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "eks", region, _, resource] => {
            Some((resource.strip_prefix("cluster/")?, region))
        }
        _ => entry.strip_suffix(".eksctl.io")?.split_once('.'),
    }
}
