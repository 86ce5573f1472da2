"""moto's EC2 backend, with look-ups in place of its scans of the account, and with AWS's rules for what exists."""

from typing import Any

from moto.ec2 import exceptions
from moto.ec2.models import EC2Backend
from moto.ec2.models.instances import Instance, Reservation
from moto.ec2.models.tags import TagBackend
from moto.ec2.utils import filter_reservations

from aws.limits import MAX_TAGS, over_tag_limit

OWN_DEVICE = "/dev/xvda"
PERSISTENT_DEVICE = "/dev/xvdaa"


class Ec2Backend(EC2Backend):
    def __init__(self, region_name: str, account_id: str) -> None:
        super().__init__(region_name, account_id)
        self.instances: dict[str, Instance] = {}

    def launch(self, instance_type: str, tags: dict[str, str], persistent_volume: bool) -> Instance:
        devices = [OWN_DEVICE, PERSISTENT_DEVICE] if persistent_volume else [OWN_DEVICE]
        [instance] = self.run_instances(
            "ami-0",
            count=1,
            user_data=None,
            security_group_names=[],
            instance_type=instance_type,
            # Otherwise moto searches its whole catalogue for the type, and ignores the outcome.
            is_instance_type_default=True,
            nics=[{"DeviceIndex": 0, "DeleteOnTermination": True}],
            block_device_mappings=[
                {"DeviceName": it, "Ebs": {"VolumeSize": 20, "DeleteOnTermination": it == OWN_DEVICE}} for it in devices
            ],
        ).instances
        instance.root_device_name = OWN_DEVICE
        self.create_tags([instance.id], tags)
        return instance

    def terminate(self, instance: Any) -> None:
        # moto keeps the tags of what it deletes, and goes on listing the interface.
        for id in (instance.block_device_mapping[OWN_DEVICE].volume_id, instance.nics[0].id):
            self.tags.pop(id, None)
        instance.terminate()
        instance.NetworkInterfaces = []

    def get_instance(self, instance_id: str) -> Instance:
        # moto asks for each instance while launching it, so one that is not yet known is in the last reservation.
        if instance_id not in self.instances and self.reservations:
            self.instances.update({it.id: it for it in next(reversed(self.reservations.values())).instances})
        if instance_id not in self.instances:
            raise exceptions.InvalidInstanceIdError(instance_id)
        return self.instances[instance_id]

    def describe_instances(self, filters: Any = None) -> list[Reservation]:
        # moto compiles every value of a tag filter anew for every instance.
        wanted = {name.removeprefix("tag:"): set(filters[name]) for name in filters if name.startswith("tag:")}
        tagged = [
            reservation
            for reservation in self.reservations.values()
            if all(self.tags[reservation.instances[0].id].get(key) in values for key, values in wanted.items())
        ]
        return filter_reservations(tagged, {name: filters[name] for name in filters if not name.startswith("tag:")})

    def do_resources_exist(self, resource_ids: list[str]) -> bool:
        for id in resource_ids:
            if id.startswith("vol-"):
                self.get_volume(id)
            elif id.startswith("eni-"):
                self.get_network_interface(id)
            elif not id.startswith("i-"):
                raise exceptions.InvalidID(id)
            elif self.get_instance(id).state == "terminated":
                raise exceptions.InvalidInstanceIdError(id)
        return True

    def create_tags(self, resource_ids: list[str], tags: dict[str, str]) -> bool:
        for id in resource_ids:
            if over_tag_limit([*self.tags[id], *tags]):
                message = f"The resource '{id}' may not have more than {MAX_TAGS} tags"
                raise exceptions.EC2ClientError("TagLimitExceeded", message)
        for id in resource_ids:
            self.tags[id].update(tags)
        return True

    def describe_tags(self, filters: dict[str, list[str]] | None = None) -> list[dict[str, str]]:
        others, named = dict(filters or {}), TagBackend()
        named.tags = {id: self.tags.get(id, {}) for id in others.pop("resource-id", self.tags)}
        return named.describe_tags(others or None)
