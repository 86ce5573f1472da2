"""Control verbs that arrange and inspect the account, as EKS and other tools would."""

import uuid
from typing import Any, Literal, TypedDict

from botocore import xform_name
from moto.autoscaling.models import ASG_NAME_TAG

from aws import asgs
from aws.account import DEFAULT_CLUSTER, ROLE, Account, PlannedAsg
from aws.asgs import Asg, AsgTag
from aws.ec2_backend import OWN_DEVICE, PERSISTENT_DEVICE
from aws.limits import MAX_TAGS, over_tag_limit
from verbs import Misuse

Tags = dict[str, str | tuple[str, bool]]


class TemplateVersion(TypedDict):
    id: str
    version: str | int


class _TaintKey(TypedDict):
    key: str
    effect: Literal["NO_SCHEDULE", "NO_EXECUTE", "PREFER_NO_SCHEDULE"]


class Taint(_TaintKey, total=False):
    value: str | None


class _Named(TypedDict):
    name: str


class NodeGroupChange(_Named, total=False):
    labels: dict[str, str]
    taints: list[Taint]
    tags: dict[str, str]
    instanceTypes: list[str] | None
    amiType: str
    capacityType: str
    diskSize: int | None
    launchTemplate: TemplateVersion | None
    status: str
    asgName: str
    asgTags: Tags


NODE_GROUP_DEFAULTS = {"taints": None, "instanceTypes": ["m5.large"], "amiType": "AL2023_x86_64_STANDARD"}


class AccountVerbs:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._asgs = account.autoscaling.autoscaling_groups
        self._ec2 = account.ec2

    def put_node_groups(self, groups: list[NodeGroupChange], cluster: str = DEFAULT_CLUSTER) -> dict[str, str | None]:
        self._account.cluster(cluster)
        return {change["name"]: self._put_node_group(cluster, change) for change in groups}

    def delete_node_group(self, name: str, cluster: str = DEFAULT_CLUSTER, keep_listed: bool = False) -> None:
        listed = self._account.deleted_but_listed[cluster]
        if name in self._account.cluster(cluster).nodegroups:
            if asg := self._account.asg_behind(self._account.eks.delete_nodegroup(cluster, name)):
                self._delete_asg(asg)
        elif name not in listed:
            raise Misuse(f"cluster {cluster} has no node group {name!r}")
        if keep_listed:
            listed.add(name)
        else:
            listed.discard(name)

    def put_self_managed(
        self,
        name: str,
        cluster: str = DEFAULT_CLUSTER,
        tags: Tags | None = None,
        launch_template: TemplateVersion | None = None,
        mixed_instance_types: list[str] | None = None,
    ) -> None:
        self._account.cluster(cluster)
        known = self._account.self_managed.get(name) == cluster
        old = asgs.tags(self._asgs[name]) if known else {f"kubernetes.io/cluster/{cluster}": AsgTag("owned", True)}
        new = _merged(old, tags or {})
        if not known:
            self._check_unused(name)
            asgs.create(self._account.autoscaling, name)
            self._account.self_managed[name] = cluster
        asg = self._asgs[name]
        asgs.replace_tags(asg, new)
        types = asgs.instance_types(asg) if mixed_instance_types is None else mixed_instance_types
        asgs.launch_from(asg, self._resolve(launch_template) if launch_template else None, types)

    def delete_self_managed(self, name: str) -> None:
        if self._account.self_managed.pop(name, None) is None:
            raise Misuse(f"there is no self-managed ASG {name!r}")
        self._delete_asg(self._asgs[name])

    def tags(self, group: str, cluster: str = DEFAULT_CLUSTER) -> dict[str, AsgTag] | None:
        asg = self._find_asg(cluster, group)
        return asgs.tags(asg) if asg else None

    def all_tags(self, cluster: str = DEFAULT_CLUSTER) -> dict[str, dict[str, AsgTag]]:
        names = [*self._account.self_managed, *self._account.cluster(cluster).nodegroups]
        return {name: asgs.tags(asg) for name in names if (asg := self._find_asg(cluster, name))}

    def set_tags(self, group: str, tags: Tags, cluster: str = DEFAULT_CLUSTER) -> None:
        asg = self._asg(cluster, group)
        asgs.replace_tags(asg, _merged(asgs.tags(asg), tags))

    def delete_tags(self, group: str, keys: list[str], cluster: str = DEFAULT_CLUSTER) -> None:
        name = self._asg(cluster, group).name
        self._account.autoscaling.delete_tags([{"ResourceId": name, "Key": key} for key in keys])

    def put_launch_template(
        self,
        name: str,
        instance_tags: dict[str, str] | None = None,
        disks: dict[str, int | None] | None = None,
        instance_type: str | None = None,
        metadata_tags: bool | None = None,
    ) -> dict[str, str]:
        data: dict[str, Any] = {"InstanceType": instance_type}
        if instance_tags:
            tags = [{"Key": key, "Value": value} for key, value in instance_tags.items()]
            data["TagSpecifications"] = [{"ResourceType": "instance", "Tags": tags}]
        if disks:
            data["BlockDeviceMappings"] = [
                {"DeviceName": device, "Ebs": {"VolumeSize": size, "VolumeType": "gp3"}}
                for device, size in disks.items()
            ]
        if metadata_tags is not None:
            data["MetadataOptions"] = {"InstanceMetadataTags": "enabled" if metadata_tags else "disabled"}
        if name in self._ec2.launch_template_name_to_ids:
            template = self._ec2.get_launch_template_by_name(name)
            template.create_version(data, "")
        else:
            template = self._ec2.create_launch_template(name, "", data, {})
        return {"id": template.id, "version": str(len(template.versions))}

    def launch_instances(
        self,
        group: str,
        cluster: str = DEFAULT_CLUSTER,
        count: int = 1,
        tags: dict[str, str] | None = None,
        persistent_volume: bool = False,
    ) -> list[dict[str, object]]:
        asg = self._asg(cluster, group)
        launch_tags = {ASG_NAME_TAG: asg.name} | asg.get_propagated_tags() | (tags or {})
        _check_limit(list(launch_tags))
        instance_type = (asgs.instance_types(asg) or ["m5.large"])[0]
        instances = [self._ec2.launch(instance_type, launch_tags, persistent_volume) for _ in range(count)]
        asgs.resize(asg, joining=instances)
        return [
            {
                "id": it.id,
                "volumes": [it.block_device_mapping[OWN_DEVICE].volume_id],
                "interfaces": [it.nics[0].id],
                "persistentVolume": it.block_device_mapping[PERSISTENT_DEVICE].volume_id if persistent_volume else None,
            }
            for it in instances
        ]

    def terminate_instance(self, id: str) -> None:
        instance: Any = self._ec2.instances.get(id)
        if instance is None or instance.state != "running":
            raise Misuse(f"there is no running instance {id!r}")
        self._ec2.terminate(instance)
        asgs.resize(instance.autoscaling_group, joining=[], leaving=instance)

    def resource_tags(self, ids: list[str]) -> dict[str, dict[str, str]]:
        return {id: dict(self._ec2_tags(id)) for id in ids}

    def set_resource_tags(self, id: str, tags: dict[str, str]) -> None:
        _check_limit([*self._ec2_tags(id), *tags])
        self._ec2_tags(id).update(tags)

    def _put_node_group(self, cluster: str, change: NodeGroupChange) -> str | None:
        account, name = self._account, change["name"]
        group: Any = account.cluster(cluster).nodegroups.get(name)
        asg = account.asg_behind(group) if group else None
        if asg:
            old = PlannedAsg(asg.name, asgs.tags(asg))
        else:
            old = account.planned[group.arn] if group else _plan_asg(cluster, name)
        new = PlannedAsg(change.get("asgName", old.name), _merged(old.tags, change.get("asgTags", {})))
        if asg and new.name != asg.name:
            raise Misuse(f"the ASG of {name!r} cannot be renamed; delete the node group first")
        gains_asg = not asg and change.get("status", group and group.status) != "CREATING"
        if gains_asg:
            self._check_unused(new.name)

        settings = {key: value for key, value in change.items() if key not in ("name", "asgName", "asgTags")}
        if template := change.get("launchTemplate"):
            settings["launchTemplate"] = self._resolve(template)._asdict()
        if group is None:
            group = account.eks.create_nodegroup(cluster, ROLE, name, subnets=[])
            settings = NODE_GROUP_DEFAULTS | {"resources": None, "remoteAccess": None} | settings
        for key, value in settings.items():
            setattr(group, xform_name(key), value)
        account.deleted_but_listed[cluster].discard(name)

        own_template = None
        if gains_asg:
            asg = asgs.create(account.autoscaling, new.name)
            group.resources = {"autoScalingGroups": [{"name": asg.name}]}
            # A managed ASG never uses the user's template. Left empty, this one exposes a client that reads it instead.
            empty = self._ec2.create_launch_template(f"eks-{group.uuid}", "", {}, {})
            own_template = asgs.Template(empty.id, empty.name, "1")
        if asg is None:
            account.planned[group.arn] = new
            return None
        asgs.replace_tags(asg, new.tags)
        asgs.launch_from(asg, own_template, group.instance_types or None)
        return asg.name

    def _check_unused(self, name: str) -> None:
        if name in self._asgs:
            raise Misuse(f"there already is an ASG {name!r}")

    def _delete_asg(self, asg: Asg) -> None:
        while asg.instance_states:
            self._ec2.terminate(asg.instance_states.pop().instance)
        self._account.autoscaling.delete_auto_scaling_group(asg.name)

    def _resolve(self, reference: TemplateVersion) -> asgs.Template:
        # An unknown id is allowed: it stands for a template that was deleted.
        template = self._ec2.launch_templates.get(reference["id"])
        return asgs.Template(reference["id"], template.name if template else None, str(reference["version"]))

    def _find_asg(self, cluster: str, group: str) -> Asg | None:
        if node_group := self._account.cluster(cluster).nodegroups.get(group):
            return self._account.asg_behind(node_group)
        return self._asgs[group] if self._account.self_managed.get(group) == cluster else None

    def _asg(self, cluster: str, group: str) -> Asg:
        if asg := self._find_asg(cluster, group):
            return asg
        raise Misuse(f"cluster {cluster} has no ASG for {group!r}")

    def _ec2_tags(self, id: str) -> dict[str, str]:
        if not any(id in kind for kind in (self._ec2.instances, self._ec2.volumes, self._ec2.enis)):
            raise Misuse(f"there is no instance, volume or network interface {id!r}")
        return self._ec2.tags[id]


def _plan_asg(cluster: str, name: str) -> PlannedAsg:
    tags: Tags = {
        "eks:cluster-name": cluster,
        "eks:nodegroup-name": name,
        f"kubernetes.io/cluster/{cluster}": "owned",
        "k8s.io/cluster-autoscaler/enabled": "true",
        f"k8s.io/cluster-autoscaler/{cluster}": "owned",
    }
    return PlannedAsg(f"eks-{name}-{uuid.uuid4()}", _merged({}, tags))


def _merged(old: dict[str, AsgTag], new: Tags) -> dict[str, AsgTag]:
    _check_limit([*old, *new])
    return old | {key: AsgTag(tag, True) if isinstance(tag, str) else AsgTag(*tag) for key, tag in new.items()}


def _check_limit(keys: list[str]) -> None:
    if over_tag_limit(keys):
        raise Misuse(f"AWS allows no more than {MAX_TAGS} tags on a resource")
