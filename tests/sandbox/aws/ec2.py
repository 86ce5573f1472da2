"""The EC2 calls."""

from collections.abc import Callable

from aws.account import ACCOUNT_ID, CREATED, MAX_TAGS, ZONE, Account, Instance, LaunchTemplate, Shape, over_tag_limit
from aws.errors import AwsError, invalid
from aws.paging import Paging, last_key

MAX_FILTER_VALUES = 200
MAX_RESOURCES_PER_CALL = 1000
RESOURCE_TYPES = {"i": "instance", "vol": "volume", "eni": "network-interface"}
NOT_FOUND_CODES = {
    "i": "InvalidInstanceID.NotFound",
    "vol": "InvalidVolume.NotFound",
    "eni": "InvalidNetworkInterfaceID.NotFound",
}
TAG_FILTERS = {"resource-id": "ResourceId", "resource-type": "ResourceType", "key": "Key", "value": "Value"}
INSTANCE_FILTERS = {"instance-id": "id", "instance-state-name": "state"}

Filters = list[tuple[str, set[str]]]


class Ec2:
    def __init__(self, account: Account, paging: Paging) -> None:
        self._account = account
        self._tags = account.ec2_tags
        self._paging = paging

    def describe_launch_template_versions(self, request: Shape) -> Shape:
        template = self._template(request)
        versions = request.get("Versions") or [str(index + 1) for index in range(len(template.versions))]
        return {"LaunchTemplateVersions": [_describe_version(template, version) for version in versions]}

    def describe_instances(self, request: Shape) -> Shape:
        filters = _filters(request, lambda name: name in INSTANCE_FILTERS or name.startswith("tag:"))
        instances, ids = self._account.instances, request.get("InstanceIds", [])
        if ids and "MaxResults" in request:
            raise AwsError("InvalidParameterCombination", "The parameter instancesSet cannot be used with maxResults")
        for id in ids:
            if id not in instances:
                raise _not_found(id)
        found = ((id, instances[id]) for id in sorted(set(ids) or instances) if self._matches(instances[id], filters))
        page, token = self._paging.page(found, request.get("NextToken"), _max_results(request))
        reservations = [
            {"ReservationId": f"r-{instance.id[2:]}", "OwnerId": ACCOUNT_ID, "Instances": [self._describe(instance)]}
            for instance in page
        ]
        return {"Reservations": reservations, "NextToken": token}

    def describe_tags(self, request: Shape) -> Shape:
        filters = _filters(request, lambda name: name in TAG_FILTERS)
        ids = set(self._tags).intersection(*(values for name, values in filters if name == "resource-id"))
        first_id = last_key(request.get("NextToken")).partition(" ")[0]
        tags = (
            {"ResourceId": id, "ResourceType": RESOURCE_TYPES[id.partition("-")[0]], "Key": key, "Value": value}
            for id in sorted(ids)
            if id >= first_id
            for key, value in sorted(self._tags[id].items())
        )
        found = (
            (f"{tag['ResourceId']} {tag['Key']}", tag)
            for tag in tags
            if all(tag[TAG_FILTERS[name]] in values for name, values in filters)
        )
        page, token = self._paging.page(found, request.get("NextToken"), _max_results(request))
        return {"Tags": page, "NextToken": token}

    def create_tags(self, request: Shape) -> Shape:
        ids = request.get("Resources", [])
        tags = {tag.get("Key", ""): tag.get("Value", "") for tag in request.get("Tags", [])}
        if not ids or not tags:
            raise AwsError("MissingParameter", "The request must contain the parameters resourceIdSet and tagSet")
        if len(ids) > MAX_RESOURCES_PER_CALL:
            raise invalid("ec2", f"A request may name at most {MAX_RESOURCES_PER_CALL} resources")
        for key, value in tags.items():
            if not 1 <= len(key) <= 128 or len(value) > 256:
                raise invalid("ec2", "A tag key must have 1 to 128 characters, and a value at most 256")
            if key.lower().startswith("aws:"):
                raise invalid("ec2", "Tag keys starting with 'aws:' are reserved for internal use")
        for id in ids:
            instance = self._account.instances.get(id)
            if id not in self._tags or (instance and instance.state == "terminated"):
                raise _not_found(id)
            if over_tag_limit([*self._tags[id], *tags]):
                raise AwsError("TagLimitExceeded", f"The resource '{id}' may not have more than {MAX_TAGS} tags")
        for id in ids:
            self._tags[id].update(tags)
        return {}

    def _template(self, request: Shape) -> LaunchTemplate:
        id, name = request.get("LaunchTemplateId"), request.get("LaunchTemplateName")
        if (id is None) == (name is None):
            raise AwsError("InvalidParameterCombination", "Give either a launch template ID or a name")
        if template := self._account.templates.get(id) if id else self._account.template_named(name or ""):
            return template
        code = "InvalidLaunchTemplateId.NotFound" if id else "InvalidLaunchTemplateName.NotFoundException"
        raise AwsError(code, f"The specified launch template, {id or name}, does not exist.")

    def _matches(self, instance: Instance, filters: Filters) -> bool:
        def found(name: str) -> object:
            if name in INSTANCE_FILTERS:
                return getattr(instance, INSTANCE_FILTERS[name])
            return self._tags[instance.id].get(name.removeprefix("tag:"))

        return all(found(name) in values for name, values in filters)

    def _describe(self, instance: Instance) -> Shape:
        running = instance.state == "running"
        volumes = {"/dev/xvda": instance.volume, "/dev/xvdaa": instance.persistent_volume}
        mappings = [
            {
                "DeviceName": device,
                "Ebs": {"VolumeId": id, "Status": "attached", "DeleteOnTermination": id == instance.volume},
            }
            for device, id in volumes.items()
            if id
        ]
        interface = {
            "NetworkInterfaceId": instance.interface,
            "Status": "in-use",
            "Attachment": {"DeviceIndex": 0, "Status": "attached", "DeleteOnTermination": True},
        }
        return {
            "InstanceId": instance.id,
            "InstanceType": instance.instance_type,
            "State": {"Code": 16 if running else 48, "Name": instance.state},
            "Placement": {"AvailabilityZone": ZONE},
            "BlockDeviceMappings": mappings if running else [],
            "NetworkInterfaces": [interface] if running else [],
            "Tags": [{"Key": key, "Value": value} for key, value in self._tags[instance.id].items()],
        }


def _not_found(id: str) -> AwsError:
    prefix = id.partition("-")[0]
    if prefix not in NOT_FOUND_CODES:
        return AwsError("InvalidID", f"The ID '{id}' is not valid")
    return AwsError(NOT_FOUND_CODES[prefix], f"The {RESOURCE_TYPES[prefix]} ID '{id}' does not exist")


def _filters(request: Shape, known: Callable[[str], bool]) -> Filters:
    filters = [(filter_.get("Name", ""), filter_.get("Values", [])) for filter_ in request.get("Filters", [])]
    for name, values in filters:
        if not known(name) or not values:
            raise invalid("ec2", f"The filter '{name}' is invalid")
    if sum(len(values) for _, values in filters) > MAX_FILTER_VALUES:
        message = f"The maximum number of filter values specified on a single call is {MAX_FILTER_VALUES}"
        raise AwsError("FilterLimitExceeded", message)
    return [(name, set(values)) for name, values in filters]


def _max_results(request: Shape) -> int:
    limit: int = request.get("MaxResults", 1000)
    if not 5 <= limit <= 1000:
        raise invalid("ec2", f"Value ( {limit} ) for parameter maxResults is invalid. Expecting 5 to 1000.")
    return limit


def _describe_version(template: LaunchTemplate, version: str) -> Shape:
    aliases = {"$Default": 1, "$Latest": len(template.versions)}
    number = int(version) if version.isdecimal() else aliases.get(version, 0)
    if not 1 <= number <= len(template.versions):
        message = f"Could not find launch template version {version} for template {template.id}"
        raise AwsError("InvalidLaunchTemplateId.VersionNotFound", message)
    return {
        "LaunchTemplateId": template.id,
        "LaunchTemplateName": template.name,
        "VersionNumber": number,
        "DefaultVersion": number == 1,
        "CreateTime": CREATED,
        "LaunchTemplateData": template.versions[number - 1],
    }
