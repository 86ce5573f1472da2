//! A policy that `init` proposes: as a spec to plan with, and as YAML with comments to print.

use std::fmt;

use nodegroup_tagger_core::report::{counted, printable_json};
use serde_json::{Value, json};

use super::spellings::Spellings;

pub struct Draft<'a> {
    pub name: String,
    /// The globs of `--node-group`. With none, the policy selects every managed node group.
    pub node_groups: &'a [String],
    pub subject: Subject<'a>,
    pub is_audit: bool,
}

/// What a draft is for.
pub enum Subject<'a> {
    /// Copies each node group's tags, and requires the common ones of these.
    CostTags(Vec<Spellings<'a>>),
    ScaleFromZero,
}

impl Subject<'_> {
    pub fn usual_name(&self) -> &'static str {
        match self {
            Self::CostTags(_) => "cost-tags",
            Self::ScaleFromZero => "scale-from-zero",
        }
    }
}

impl Draft<'_> {
    /// The spec that the printed YAML holds. A test keeps the two in step.
    pub fn spec(&self) -> Value {
        let mut spec = json!({"selector": {}, "existingTags": "Keep"});
        if !self.node_groups.is_empty() {
            spec["selector"]["names"] = json!(self.node_groups);
        }
        match &self.subject {
            Subject::CostTags(cost_tags) => {
                spec["inherit"] = json!({"nodeGroupTags": true, "exclude": ["alpha.eksctl.io/*"]});
                let common = cost_tags.iter().filter(|it| it.is_common);
                let required: Vec<_> = common.map(required_tag).collect();
                if !required.is_empty() {
                    spec["requiredTags"] = json!(required);
                }
            }
            Subject::ScaleFromZero => spec["autoscaler"] = json!({"nodeTemplate": {}}),
        }
        if self.is_audit {
            spec["mode"] = json!("Audit");
        }
        spec
    }
}

fn required_tag(cost_tag: &Spellings) -> Value {
    let mut required = json!({"key": cost_tag.key});
    if !cost_tag.aliases.is_empty() {
        required["aliases"] = json!(cost_tag.aliases);
    }
    required
}

const KEEP_EXISTING: &str = "  \
  # A value that someone else set stays, and is reported if it differs.
  existingTags: Keep
";

const INHERIT: &str = "  \
  # Copies each node group's own tags to its ASG and to new instances, except those of eksctl.
  inherit: {nodeGroupTags: true, exclude: [\"alpha.eksctl.io/*\"]}
";

const NO_REQUIRED_TAGS: &str = "  \
  # No cost tag was found. To have the groups that lack one reported:
  # requiredTags: [{key: CostCenter}]
";

const REQUIRED_TAGS: &str = "  \
  # `nodegroup-tagger report` lists the groups that lack one of these keys. \
    A key may also have `allowed` and a `default`.
";

const RARE_TAGS: &str = "  \
  # A key that fewer than half of the groups have is commented out.
";

const ALSO_TAG: &str = "  \
  # To tag running instances and their volumes too, once the role has `iam-policy --also-tag`:
  # alsoTag: [Instances, Volumes]
";

const NODE_TEMPLATE: &str = "  \
  # Tells Cluster Autoscaler the labels, taints and resources of an empty group's nodes.
  autoscaler:
    nodeTemplate: {}
";

const AUDIT: &str = "  \
  # Enforce would change values that another policy wrote. Read the plan before you remove this.
  mode: Audit
";

/// One YAML document. It is written by hand for the sake of its comments.
impl fmt::Display for Draft<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "---")?;
        writeln!(f, "apiVersion: nodegroup-tagger.dev/v1alpha1")?;
        writeln!(f, "kind: NodeGroupTagPolicy")?;
        writeln!(f, "metadata:")?;
        writeln!(f, "  name: {}", self.name)?;
        writeln!(f, "spec:")?;
        if self.node_groups.is_empty() {
            writeln!(f, "  selector: {{}} # every managed node group")?;
        } else {
            let names = quoted(json!(self.node_groups));
            writeln!(f, "  selector: {{names: {names}}}")?;
        }
        f.write_str(KEEP_EXISTING)?;
        match &self.subject {
            Subject::CostTags(cost_tags) => {
                f.write_str(INHERIT)?;
                write_required_tags(f, cost_tags)?;
                f.write_str(ALSO_TAG)?;
            }
            Subject::ScaleFromZero => f.write_str(NODE_TEMPLATE)?,
        }
        if self.is_audit {
            f.write_str(AUDIT)?;
        }
        Ok(())
    }
}

fn write_required_tags(f: &mut fmt::Formatter<'_>, cost_tags: &[Spellings]) -> fmt::Result {
    if cost_tags.is_empty() {
        return f.write_str(NO_REQUIRED_TAGS);
    }
    f.write_str(REQUIRED_TAGS)?;
    let (common, rare): (Vec<_>, Vec<_>) = cost_tags.iter().partition(|it| it.is_common);
    if !rare.is_empty() {
        f.write_str(RARE_TAGS)?;
    }
    let comment_sign = |is_active: bool| if is_active { "" } else { "# " };
    writeln!(f, "  {}requiredTags:", comment_sign(!common.is_empty()))?;
    for cost_tag in common.into_iter().chain(rare) {
        let sign = comment_sign(cost_tag.is_common);
        let key = quoted(json!(cost_tag.key));
        let groups = counted(cost_tag.groups, "node group");
        writeln!(f, "    {sign}- key: {key} # found on {groups}")?;
        if !cost_tag.aliases.is_empty() {
            writeln!(
                f,
                "    {sign}  aliases: {}",
                quoted(json!(cost_tag.aliases))
            )?;
        }
    }
    Ok(())
}

/// Writes users' text as JSON, which is YAML in which no text can be taken for anything else.
fn quoted(value: Value) -> String {
    printable_json(&value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_printed_yaml_holds_the_spec_that_is_planned() {
        let cost_tag = |key, aliases| Spellings {
            key,
            aliases,
            groups: 2,
            is_common: key != "Owner",
        };
        let globs = ["gpu-*".to_owned(), "a: #b".to_owned()];
        for (node_groups, is_audit) in [(&[][..], false), (&globs[..], true)] {
            let cost_tags = vec![
                cost_tag("CostCenter", vec!["cost center", "cost-center"]),
                cost_tag("Owner", vec!["owner"]),
                cost_tag("Team", vec![]),
            ];
            for subject in [
                Subject::CostTags(cost_tags),
                Subject::CostTags(vec![cost_tag("Owner", vec![])]),
                Subject::CostTags(vec![]),
                Subject::ScaleFromZero,
            ] {
                let draft = Draft {
                    name: subject.usual_name().to_owned(),
                    node_groups,
                    subject,
                    is_audit,
                };
                let printed: Value = serde_saphyr::from_str(&draft.to_string()).unwrap();
                assert_eq!(printed["spec"], draft.spec());
            }
        }
    }
}
