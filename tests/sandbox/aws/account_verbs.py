"""Control verbs that arrange and inspect the account, as EKS and other tools would."""

import uuid
from typing import Literal, TypedDict

from aws.account import (
    DEFAULT_CLUSTER,
    MAX_TAGS,
    Account,
    Asg,
    AsgTag,
    Cluster,
    LaunchTemplate,
    NodeGroup,
    Shape,
    over_tag_limit,
)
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


NODE_GROUP_DEFAULTS: Shape = {
    "labels": {},
    "tags": {},
    "instanceTypes": ["m5.large"],
    "amiType": "AL2023_x86_64_STANDARD",
    "capacityType": "ON_DEMAND",
    "diskSize": 20,
    "status": "ACTIVE",
}


class AccountVerbs:
    def __init__(self, account: Account) -> None:
        self._account = account

    def put_node_groups(self, groups: list[NodeGroupChange], cluster: str = DEFAULT_CLUSTER) -> dict[str, str | None]:
        self._cluster(cluster)
        return {change["name"]: self._put_node_group(cluster, change) for change in groups}

    def delete_node_group(self, name: str, cluster: str = DEFAULT_CLUSTER, keep_listed: bool = False) -> None:
        owner = self._cluster(cluster)
        if name not in owner.node_groups and name not in owner.deleted_but_listed:
            raise Misuse(f"cluster {cluster} has no node group {name!r}")
        group = owner.node_groups.pop(name, None)
        if group and group.asg:
            self._account.delete_asg(group.asg)
        if keep_listed:
            owner.deleted_but_listed.add(name)
        else:
            owner.deleted_but_listed.discard(name)

    def put_self_managed(
        self,
        name: str,
        cluster: str = DEFAULT_CLUSTER,
        tags: Tags | None = None,
        launch_template: TemplateVersion | None = None,
        mixed_instance_types: list[str] | None = None,
    ) -> None:
        owned = self._cluster(cluster).self_managed
        if name not in owned:
            ownership = {f"kubernetes.io/cluster/{cluster}": AsgTag("owned", True)}
            owned[name] = self._create_asg(name, _merged(ownership, tags or {}))
        asg = owned[name]
        asg.tags = _merged(asg.tags, tags or {})
        if launch_template:
            id, template_name, version = self._resolve(launch_template)
            asg.template = {"LaunchTemplateId": id, "LaunchTemplateName": template_name, "Version": version}
        if mixed_instance_types is not None:
            asg.mixed_instance_types = mixed_instance_types

    def delete_self_managed(self, name: str) -> None:
        for cluster in self._account.clusters.values():
            if name in cluster.self_managed:
                self._account.delete_asg(cluster.self_managed.pop(name))
                return
        raise Misuse(f"there is no self-managed ASG {name!r}")

    def tags(self, group: str, cluster: str = DEFAULT_CLUSTER) -> dict[str, AsgTag] | None:
        asg = self._find_asg(cluster, group)
        return dict(asg.tags) if asg else None

    def all_tags(self, cluster: str = DEFAULT_CLUSTER) -> dict[str, dict[str, AsgTag]]:
        owner = self._cluster(cluster)
        asgs = owner.self_managed | {name: group.asg for name, group in owner.node_groups.items() if group.asg}
        return {name: dict(asg.tags) for name, asg in asgs.items()}

    def set_tags(self, group: str, tags: Tags, cluster: str = DEFAULT_CLUSTER) -> None:
        asg = self._asg(cluster, group)
        asg.tags = _merged(asg.tags, tags)

    def delete_tags(self, group: str, keys: list[str], cluster: str = DEFAULT_CLUSTER) -> None:
        asg = self._asg(cluster, group)
        for key in keys:
            asg.tags.pop(key, None)

    def put_launch_template(
        self,
        name: str,
        instance_tags: dict[str, str] | None = None,
        disks: dict[str, int | None] | None = None,
        instance_type: str | None = None,
        metadata_tags: bool | None = None,
    ) -> dict[str, str]:
        data: Shape = {"InstanceType": instance_type}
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
        template = self._account.template_named(name) or LaunchTemplate(name)
        template.versions.append(data)
        self._account.templates[template.id] = template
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
        launch_tags = {key: tag.value for key, tag in asg.tags.items() if tag.propagate} | (tags or {})
        _check_limit(list(launch_tags))
        instances = [self._account.launch(asg, launch_tags, persistent_volume) for _ in range(count)]
        return [
            {
                "id": it.id,
                "volumes": [it.volume],
                "interfaces": [it.interface],
                "persistentVolume": it.persistent_volume,
            }
            for it in instances
        ]

    def terminate_instance(self, id: str) -> None:
        instance = self._account.instances.get(id)
        if instance is None or instance.state != "running":
            raise Misuse(f"there is no running instance {id!r}")
        self._account.terminate(instance)

    def resource_tags(self, ids: list[str]) -> dict[str, dict[str, str]]:
        return {id: dict(self._ec2_tags(id)) for id in ids}

    def set_resource_tags(self, id: str, tags: dict[str, str]) -> None:
        _check_limit([*self._ec2_tags(id), *tags])
        self._ec2_tags(id).update(tags)

    def _put_node_group(self, cluster: str, change: NodeGroupChange) -> str | None:
        owner, name = self._cluster(cluster), change["name"]
        group = owner.node_groups.get(name) or NodeGroup(
            NODE_GROUP_DEFAULTS, f"eks-{name}-{uuid.uuid4()}", tags_for_asg=_eks_tags(cluster, name)
        )
        asg_name = change.get("asgName", group.asg_name)
        if group.asg and asg_name != group.asg_name:
            raise Misuse(f"the ASG of {name!r} cannot be renamed; delete the node group first")
        tags = _merged(group.asg.tags if group.asg else group.tags_for_asg, change.get("asgTags", {}))
        given: Shape = {key: value for key, value in change.items() if key not in ("name", "asgName", "asgTags")}
        settings = group.settings | given
        if template := change.get("launchTemplate"):
            settings["launchTemplate"] = dict(zip(("id", "name", "version"), self._resolve(template), strict=True))

        if group.asg is None and settings["status"] != "CREATING":
            group.asg = self._create_asg(asg_name, tags)
            group.asg.template = self._create_eks_template(group)
        if group.asg:
            group.asg.tags = tags
            group.asg.mixed_instance_types = settings["instanceTypes"] or None
        else:
            group.tags_for_asg = tags
        group.settings, group.asg_name = settings, asg_name
        owner.node_groups[name] = group
        owner.deleted_but_listed.discard(name)
        return asg_name if group.asg else None

    def _create_asg(self, name: str, tags: dict[str, AsgTag]) -> Asg:
        if name in self._account.asgs:
            raise Misuse(f"there already is an ASG {name!r}")
        self._account.asgs[name] = Asg(name, tags)
        return self._account.asgs[name]

    def _create_eks_template(self, group: NodeGroup) -> Shape:
        # A managed ASG never uses the user's template. Left empty, this one exposes a client that reads it instead.
        template = LaunchTemplate(f"eks-{group.id}", [{}])
        self._account.templates[template.id] = template
        return {"LaunchTemplateId": template.id, "LaunchTemplateName": template.name, "Version": "1"}

    def _resolve(self, reference: TemplateVersion) -> tuple[str, str | None, str]:
        # An unknown id is allowed: it stands for a template that was deleted.
        template = self._account.templates.get(reference["id"])
        return reference["id"], template.name if template else None, str(reference["version"])

    def _cluster(self, name: str) -> Cluster:
        return self._account.clusters.setdefault(name, Cluster())

    def _find_asg(self, cluster: str, group: str) -> Asg | None:
        owner = self._cluster(cluster)
        return owner.node_groups[group].asg if group in owner.node_groups else owner.self_managed.get(group)

    def _asg(self, cluster: str, group: str) -> Asg:
        if asg := self._find_asg(cluster, group):
            return asg
        raise Misuse(f"cluster {cluster} has no ASG for {group!r}")

    def _ec2_tags(self, id: str) -> dict[str, str]:
        if id not in self._account.ec2_tags:
            raise Misuse(f"there is no instance, volume or network interface {id!r}")
        return self._account.ec2_tags[id]


def _eks_tags(cluster: str, name: str) -> dict[str, AsgTag]:
    return {
        "eks:cluster-name": AsgTag(cluster, True),
        "eks:nodegroup-name": AsgTag(name, True),
        f"kubernetes.io/cluster/{cluster}": AsgTag("owned", True),
        "k8s.io/cluster-autoscaler/enabled": AsgTag("true", True),
        f"k8s.io/cluster-autoscaler/{cluster}": AsgTag("owned", True),
    }


def _merged(old: dict[str, AsgTag], new: Tags) -> dict[str, AsgTag]:
    _check_limit([*old, *new])
    return old | {key: AsgTag(tag, True) if isinstance(tag, str) else AsgTag(*tag) for key, tag in new.items()}


def _check_limit(keys: list[str]) -> None:
    if over_tag_limit(keys):
        raise Misuse(f"AWS allows no more than {MAX_TAGS} tags on a resource")
