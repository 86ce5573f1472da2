"""What exists in the AWS account.

moto's own backends are not used: they lack the limits, paging and node group ASGs that the tests are about, and the
EC2 one adds seconds and over 100 MB to every sandbox.
"""

import secrets
import threading
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

ACCOUNT_ID = "123456789012"
REGION = "us-east-1"
ZONE = "us-east-1a"
DEFAULT_CLUSTER = "prod"
CREATED = "2024-01-01T00:00:00Z"
MAX_TAGS = 50

Shape = dict[str, Any]
"""A request or a result, with the member names of AWS's API model."""


def new_id(prefix: str) -> str:
    return f"{prefix}-0{secrets.token_hex(8)}"


def over_tag_limit(keys: Iterable[str]) -> bool:
    return len({key for key in keys if not key.startswith("aws:")}) > MAX_TAGS


class AsgTag(NamedTuple):
    value: str
    propagate: bool


@dataclass
class LaunchTemplate:
    name: str
    versions: list[Shape] = field(default_factory=list)
    id: str = field(default_factory=lambda: new_id("lt"))


@dataclass
class Instance:
    id: str
    asg_name: str
    instance_type: str
    volume: str
    interface: str
    persistent_volume: str | None
    state: str = "running"


@dataclass
class Asg:
    name: str
    tags: dict[str, AsgTag]
    template: Shape | None = None
    mixed_instance_types: list[str] | None = None
    instances: dict[str, Instance] = field(default_factory=dict)
    id: uuid.UUID = field(default_factory=uuid.uuid4)


@dataclass
class NodeGroup:
    settings: Shape
    asg_name: str
    asg: Asg | None = None
    tags_for_asg: dict[str, AsgTag] = field(default_factory=dict)
    id: uuid.UUID = field(default_factory=uuid.uuid4)


@dataclass
class Cluster:
    node_groups: dict[str, NodeGroup] = field(default_factory=dict)
    self_managed: dict[str, Asg] = field(default_factory=dict)
    deleted_but_listed: set[str] = field(default_factory=set)


class Account:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.clusters = {DEFAULT_CLUSTER: Cluster()}
        self.asgs: dict[str, Asg] = {}
        self.templates: dict[str, LaunchTemplate] = {}
        self.instances: dict[str, Instance] = {}
        self.ec2_tags: dict[str, dict[str, str]] = {}
        """Has an entry for every instance, volume and network interface, tagged or not."""

    def template_named(self, name: str) -> LaunchTemplate | None:
        return next((template for template in self.templates.values() if template.name == name), None)

    def launch(self, asg: Asg, tags: dict[str, str], persistent_volume: bool) -> Instance:
        instance = Instance(
            id=new_id("i"),
            asg_name=asg.name,
            instance_type=(asg.mixed_instance_types or ["m5.large"])[0],
            volume=new_id("vol"),
            interface=new_id("eni"),
            persistent_volume=new_id("vol") if persistent_volume else None,
        )
        self.instances[instance.id] = asg.instances[instance.id] = instance
        self.ec2_tags[instance.id] = {"aws:autoscaling:groupName": asg.name, **tags}
        for attached in filter(None, (instance.volume, instance.interface, instance.persistent_volume)):
            self.ec2_tags[attached] = {}
        return instance

    def terminate(self, instance: Instance) -> None:
        # As on AWS, the instance itself can still be described.
        instance.state = "terminated"
        del self.asgs[instance.asg_name].instances[instance.id]
        del self.ec2_tags[instance.volume], self.ec2_tags[instance.interface]

    def delete_asg(self, asg: Asg) -> None:
        for instance in list(asg.instances.values()):
            self.terminate(instance)
        del self.asgs[asg.name]
