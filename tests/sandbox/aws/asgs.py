"""Creates, changes and reads ASGs in moto's backend."""

from types import SimpleNamespace
from typing import Any, NamedTuple

from moto.autoscaling.models import AutoScalingBackend, FakeAutoScalingGroup, InstanceState
from moto.ec2.models.instances import Instance

Asg = FakeAutoScalingGroup


class AsgTag(NamedTuple):
    value: str
    propagate: bool


class Template(NamedTuple):
    id: str
    name: str | None
    version: str


def create(backend: AutoScalingBackend, name: str) -> Asg:
    """Makes an empty ASG, which launches from a launch configuration until it is given a template."""
    backend.create_launch_configuration(
        name, "ami-0", None, "", "", [], None, "m5.large", False, None, None, False, False, []
    )
    zones = [f"{backend.region_name}a"]
    return backend.create_auto_scaling_group(
        name, zones, 0, 10, 0, name, {}, None, None, None, None, [], [], None, [], tags=[]
    )


def tags(asg: Asg) -> dict[str, AsgTag]:
    return {tag["Key"]: AsgTag(tag["Value"], bool(tag["PropagateAtLaunch"])) for tag in asg.tags}


def replace_tags(asg: Asg, new: dict[str, AsgTag]) -> None:
    asg.tags = [{"Key": key, "Value": tag.value, "PropagateAtLaunch": tag.propagate} for key, tag in new.items()]


def instance_types(asg: Asg) -> list[str] | None:
    policy = asg.mixed_instances_policy
    return [it["InstanceType"] for it in policy["LaunchTemplate"]["Overrides"]] if policy else None


def launch_from(asg: Any, template: Template | None, types: list[str] | None) -> None:
    """Keeps the ASG's template if none is given. moto's own update would refuse one that was deleted."""
    policy = asg.mixed_instances_policy
    spec = policy["LaunchTemplate"]["LaunchTemplateSpecification"] if policy else asg.launch_template
    if template:
        spec = dict(zip(("LaunchTemplateId", "LaunchTemplateName", "Version"), template, strict=True))
    asg.ec2_launch_template = asg.mixed_instances_policy = asg.launch_configuration_name = None
    if types is not None:
        overrides = [{"InstanceType": name} for name in types]
        asg.mixed_instances_policy = {"LaunchTemplate": {"LaunchTemplateSpecification": spec, "Overrides": overrides}}
    elif spec:
        asg.ec2_launch_template = SimpleNamespace(id=spec["LaunchTemplateId"], name=spec["LaunchTemplateName"])
        asg.provided_launch_template_version = spec["Version"]
    else:
        asg.launch_configuration_name = asg.name


def resize(asg: Asg, joining: list[Instance], leaving: Instance | None = None) -> None:
    """The desired capacity follows the instances. Left to itself, moto would replace a terminated one."""
    staying = [state for state in asg.instance_states if state.instance is not leaving]
    asg.instance_states = staying + [InstanceState(instance, autoscaling_group=asg) for instance in joining]
    asg.desired_capacity = len(asg.instance_states)
    asg.max_size = max(asg.desired_capacity, 10)
