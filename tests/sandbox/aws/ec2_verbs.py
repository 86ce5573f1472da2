"""Control verbs for launch templates and instances."""

from typing import Any

from moto.autoscaling.models import ASG_NAME_TAG

from aws import asgs, templates
from aws.account import DEFAULT_CLUSTER, Account
from aws.arguments import InterfaceType, UserData
from aws.ec2_backend import OWN_DEVICE, PERSISTENT_DEVICE
from aws.limits import check_tag_limit
from verbs import Misuse


class Ec2Verbs:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._ec2 = account.ec2

    def put_launch_template(
        self,
        name: str,
        id: str | None = None,
        instance_tags: dict[str, str] | None = None,
        disks: dict[str, int | None] | None = None,
        instance_type: str | None = None,
        metadata_tags: bool | None = None,
        user_data: UserData | None = None,
        network_interfaces: list[InterfaceType] | None = None,
        cpu_options: dict[str, int] | None = None,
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
        if cpu_options:
            data["CpuOptions"] = cpu_options
        if network_interfaces:
            data["NetworkInterfaces"] = [
                {"NetworkCardIndex": card, "DeviceIndex": min(card, 1), "InterfaceType": kind}
                for card, kind in enumerate(network_interfaces)
            ]
        data = templates.overridden(data, {"userData": user_data, "metadataTags": metadata_tags})
        template = templates.add_version(self._ec2, name, data, id)
        return {"id": template.id, "version": template.version}

    def launch_instances(
        self,
        group: str,
        cluster: str = DEFAULT_CLUSTER,
        count: int = 1,
        tags: dict[str, str] | None = None,
        persistent_volume: bool = False,
    ) -> list[dict[str, object]]:
        asg = self._account.asg(cluster, group)
        launch_tags = {ASG_NAME_TAG: asg.name} | asg.get_propagated_tags() | (tags or {})
        check_tag_limit(list(launch_tags))
        instances = [self._ec2.launch(asgs.first_type(asg), launch_tags, persistent_volume) for _ in range(count)]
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
