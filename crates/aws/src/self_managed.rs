//! ASGs that belong to the cluster without a node group in EKS.

use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter};
use nodegroup_tagger_core::{
    api::GroupKind,
    inventory::{Asg, CUSTOM_AMI, Group, Template},
    report::Problem,
};

use crate::{Aws, autoscaling, ec2::TemplateVersion, eks::Description};

fn ownership_key(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}

pub fn is_self_managed(asg: &Asg, cluster: &str) -> bool {
    asg.tags.get(&ownership_key(cluster)).is_some_and(|tag| tag.value == "owned")
        && !asg.tags.contains_key("eks:nodegroup-name")
}

impl Aws {
    pub(crate) async fn describe_self_managed(&self, cluster: &str) -> Result<Vec<(Description, Asg)>, Problem> {
        let owned = Filter::builder().name(format!("tag:{}", ownership_key(cluster))).values("owned").build();
        self.describe(self.autoscaling.describe_auto_scaling_groups().filters(owned), |it| description(it, cluster))
            .await
    }
}

fn description(mut described: AutoScalingGroup, cluster: &str) -> Option<(Description, Asg)> {
    let mixed = described.mixed_instances_policy.take().and_then(|policy| policy.launch_template);
    let (of_mixed, overrides) = mixed.map(|it| (it.launch_template_specification, it.overrides)).unwrap_or_default();
    let template = described.launch_template.take().or(of_mixed);
    let template =
        template.and_then(|it| TemplateVersion::new(it.launch_template_id, it.launch_template_name, it.version));
    // An ASG has a status only while it is being deleted.
    let is_going = described.status.is_some();
    let asg = autoscaling::asg(described).filter(|asg| !is_going && is_self_managed(asg, cluster))?;
    let group = Group {
        name: asg.tags.get("alpha.eksctl.io/nodegroup-name").map_or(&asg.name, |tag| &tag.value).clone(),
        kind: GroupKind::SelfManaged,
        instance_types: overrides.into_iter().flatten().filter_map(|it| it.instance_type).collect(),
        ami_type: CUSTOM_AMI.to_owned(),
        template: if template.is_some() { Template::NotNeeded } else { Template::None },
        ..Group::default()
    };
    Some((Description { group, asg_names: vec![asg.name.clone()], template, unfinished: false }, asg))
}
