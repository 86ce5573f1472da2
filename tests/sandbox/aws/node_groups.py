"""Makes and changes a managed node group as EKS would: with an ASG and a launch template of EKS's own."""

import uuid
from typing import Any

from botocore import xform_name

from aws import asgs, templates
from aws.account import ROLE, Account, PlannedAsg
from aws.arguments import AsgSettings, NodeGroupChange, Tags, TemplateOverrides
from aws.asgs import Asg
from verbs import Misuse

DEFAULTS = {
    "taints": None,
    "instanceTypes": [asgs.DEFAULT_TYPE],
    "amiType": "AL2023_x86_64_STANDARD",
    "resources": None,
    "remoteAccess": None,
}
AS_GIVEN = ("labels", "taints", "tags", "instanceTypes", "amiType", "capacityType", "diskSize", "status")


def put(account: Account, cluster: str, change: NodeGroupChange) -> str | None:
    """Returns the ASG's name, if the group has one."""
    name = change["name"]
    group: Any = account.cluster(cluster).nodegroups.get(name)
    asg = account.asg_behind(group) if group else None
    plan = _plan(account, cluster, group, asg, change)
    source, overrides = account.copied.get(group and group.arn, ({}, {}))
    if "launchTemplate" in change:
        source = templates.data_of(account.ec2, change["launchTemplate"])
    overrides = overrides | _only(change, TemplateOverrides)
    own_data = templates.overridden(source, overrides)

    # A group whose ASG was deleted goes on naming it, until it is given another.
    is_due = not (group and group.resources) or "asgName" in change or "asgArn" in change
    if not asg and is_due and change.get("status", group and group.status) != "CREATING":
        asg = asgs.create(account.autoscaling, plan.name, plan.arn)

    settings = _eks_settings(account, change)
    if group is None:
        group = account.eks.create_nodegroup(cluster, ROLE, name, subnets=[])
        settings = DEFAULTS | settings
    for key, value in settings.items():
        setattr(group, xform_name(key), value)
    account.deleted_but_listed[cluster].discard(name)
    account.copied[group.arn] = source, overrides

    if asg is None:
        account.planned[group.arn] = plan
        return None
    account.planned.pop(group.arn, None)
    group.resources = {"autoScalingGroups": [{"name": asg.name}]}
    asgs.replace_tags(asg, plan.tags)
    own_template = templates.keep_current(account.ec2, f"eks-{group.uuid}", own_data)
    asgs.launch_from(asg, own_template, group.instance_types or None)
    asgs.configure(asg, plan.settings)
    return asg.name


def _plan(account: Account, cluster: str, group: Any, asg: Asg | None, change: NodeGroupChange) -> PlannedAsg:
    if asg:
        old = PlannedAsg(asg.name, asgs.tags(asg), asg.arn)
    else:
        old = account.planned.get(group and group.arn) or _first_plan(cluster, change["name"])
    arn = change.get("asgArn", old.arn)
    name = change.get("asgName", asgs.parse_arn(account.autoscaling, arn)[1] if arn else old.name)
    if asg and (name, arn) != (asg.name, asg.arn):
        raise Misuse(f"the ASG of {change['name']!r} cannot be renamed or get another ARN; delete it first")
    settings = old.settings | _only(change, AsgSettings)
    asgs.check(asg, settings)
    return PlannedAsg(name, asgs.merged(old.tags, change.get("asgTags", {})), arn, settings)


def _first_plan(cluster: str, name: str) -> PlannedAsg:
    tags: Tags = {
        "eks:cluster-name": cluster,
        "eks:nodegroup-name": name,
        f"kubernetes.io/cluster/{cluster}": "owned",
        "k8s.io/cluster-autoscaler/enabled": "true",
        f"k8s.io/cluster-autoscaler/{cluster}": "owned",
    }
    return PlannedAsg(f"eks-{name}-{uuid.uuid4()}", asgs.merged({}, tags))


def _eks_settings(account: Account, change: NodeGroupChange) -> dict[str, object]:
    settings = {key: value for key, value in change.items() if key in AS_GIVEN}
    if "launchTemplate" in change:
        template = change["launchTemplate"]
        settings["launchTemplate"] = templates.resolve(account.ec2, template)._asdict() if template else None
    if "healthIssues" in change:
        settings["health"] = {"issues": change["healthIssues"]}
    return settings


def _only(change: NodeGroupChange, part: type) -> Any:
    return {key: value for key, value in change.items() if key in part.__annotations__}
