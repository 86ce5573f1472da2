"""Creates, changes and reads ASGs in moto's backend."""

import re
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

from moto.autoscaling.models import AutoScalingBackend, FakeAutoScalingGroup, InstanceState
from moto.ec2.models.instances import Instance

from aws.arguments import AsgSettings, Tags
from aws.limits import check_tag_limit
from aws.templates import Template
from verbs import Misuse

Asg = FakeAutoScalingGroup

DEFAULT_TYPE = "m5.large"


class AsgTag(NamedTuple):
    value: str
    propagate: bool


class Sizes(NamedTuple):
    min: int = 0
    max: int = 10
    desired: int = 0


@dataclass(slots=True)
class ListedInstance:
    """An entry of the ASG's list that EC2 does not know, and so costs next to nothing."""

    instance_id: str
    instance_type: str
    availability_zone: str
    lifecycle_state: str = "InService"
    health_status: str = "Healthy"
    protected_from_scale_in: bool = False
    instance: None = None


def parse_arn(backend: AutoScalingBackend, arn: str) -> tuple[str, str]:
    """The ASG's id and name."""
    prefix = f"arn:aws:autoscaling:{backend.region_name}:{backend.account_id}:autoScalingGroup:"
    if match := re.fullmatch(f"{prefix}([^:]+):autoScalingGroupName/(.+)", arn):
        return match[1], match[2]
    raise Misuse(f"asgArn: expected {prefix}ID:autoScalingGroupName/NAME, not {arn!r}")


def create(backend: AutoScalingBackend, name: str, arn: str | None) -> Asg:
    """Makes an empty ASG, which launches from a launch configuration until it is given a template."""
    if name in backend.autoscaling_groups:
        raise Misuse(f"there already is an ASG {name!r}")
    id, named = parse_arn(backend, arn) if arn else (None, name)
    if named != name:
        raise Misuse(f"asgArn names the ASG {named!r}, not {name!r}")
    backend.create_launch_configuration(
        name, "ami-0", None, "", "", [], None, DEFAULT_TYPE, False, None, None, False, False, []
    )
    zones = [f"{backend.region_name}a"]
    asg = backend.create_auto_scaling_group(
        name, zones, 0, 10, 0, name, {}, None, None, None, None, [], [], None, [], tags=[]
    )
    asg._id = id or asg._id
    return asg


def tags(asg: Asg) -> dict[str, AsgTag]:
    return {tag["Key"]: AsgTag(tag["Value"], bool(tag["PropagateAtLaunch"])) for tag in asg.tags}


def replace_tags(asg: Asg, new: dict[str, AsgTag]) -> None:
    asg.tags = [{"Key": key, "Value": tag.value, "PropagateAtLaunch": tag.propagate} for key, tag in new.items()]


def merged(old: dict[str, AsgTag], new: Tags) -> dict[str, AsgTag]:
    check_tag_limit([*old, *new])
    return old | {key: AsgTag(tag, True) if isinstance(tag, str) else AsgTag(*tag) for key, tag in new.items()}


def sizes(asg: Any, settings: AsgSettings) -> Sizes:
    """What the ASG, or a new one, would have with these settings. A size that is not given makes way for the others."""
    old = Sizes(asg.min_size, asg.max_size, asg.desired_capacity) if asg else Sizes()
    desired = old.desired
    if "instanceIds" in settings:
        desired = len(settings["instanceIds"]) + (len(launched(asg)) if asg else 0)
    desired = max(desired, settings.get("minSize", 0))
    desired = settings.get("desiredSize", min(desired, settings.get("maxSize", desired)))
    least, most = settings.get("minSize", min(old.min, desired)), settings.get("maxSize", max(old.max, desired))
    return Sizes(least, most, desired)


def check(asg: Asg | None, settings: AsgSettings) -> None:
    if settings.get("zones") == []:
        raise Misuse("zones must not be empty")
    new = sizes(asg, settings)
    if not new.min <= new.desired <= new.max:
        raise Misuse(f"expected minSize <= desiredSize <= maxSize, not {new}")


def configure(asg: Any, settings: AsgSettings) -> None:
    asg.min_size, asg.max_size, asg.desired_capacity = sizes(asg, settings)
    asg.availability_zones = zones = settings.get("zones", asg.availability_zones)
    if "suspendedProcesses" in settings:
        asg.suspended_processes = settings["suspendedProcesses"]
    if "instanceIds" in settings:
        kind = first_type(asg)
        listed = [ListedInstance(id, kind, zones[n % len(zones)]) for n, id in enumerate(settings["instanceIds"])]
        asg.instance_states = [*launched(asg), *listed]


def launched(asg: Asg) -> list[InstanceState]:
    """The instances that EC2 knows too."""
    return [state for state in asg.instance_states if state.instance]


def first_type(asg: Asg) -> str:
    return (instance_types(asg) or [DEFAULT_TYPE])[0]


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


def resize(asg: Any, joining: list[Instance], leaving: Instance | None = None) -> None:
    """The desired capacity follows the instances. Left to itself, moto would replace a terminated one."""
    staying = [state for state in asg.instance_states if leaving is None or state.instance is not leaving]
    asg.instance_states = staying + [InstanceState(instance, autoscaling_group=asg) for instance in joining]
    asg.desired_capacity = len(asg.instance_states)
    asg.min_size, asg.max_size = min(asg.min_size, asg.desired_capacity), max(asg.max_size, asg.desired_capacity)
