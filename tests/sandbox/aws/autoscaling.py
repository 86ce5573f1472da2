"""The Auto Scaling calls."""

from aws.account import ACCOUNT_ID, CREATED, MAX_TAGS, REGION, ZONE, Account, Asg, AsgTag, Shape, over_tag_limit
from aws.errors import AwsError, invalid
from aws.paging import Paging

RESOURCE_TYPE = "auto-scaling-group"
MAX_TAGS_PER_CALL = 25
TAG_FILTERS = {RESOURCE_TYPE: "ResourceId", "key": "Key", "value": "Value"}


class AutoScaling:
    def __init__(self, account: Account, paging: Paging) -> None:
        self._asgs = account.asgs
        self._paging = paging

    def describe_auto_scaling_groups(self, request: Shape) -> Shape:
        limit, names = _max_records(request), request.get("AutoScalingGroupNames", [])
        if len(names) > limit:
            raise _invalid(f"The number of group names that may be passed in is limited to {limit}")
        filters = _filters(request)
        for name, _ in filters:
            if name not in ("tag-key", "tag-value") and not name.startswith("tag:"):
                raise _invalid(f"Filter name {name} is not valid")
        found = (
            (name, self._asgs[name])
            for name in sorted(self._asgs.keys() & names if names else self._asgs)
            if all(_matches(self._asgs[name], *filter_) for filter_ in filters)
        )
        page, token = self._paging.page(found, request.get("NextToken"), limit)
        with_instances = request.get("IncludeInstances", True)
        return {"AutoScalingGroups": [_describe(asg, with_instances) for asg in page], "NextToken": token}

    def describe_tags(self, request: Shape) -> Shape:
        filters = _filters(request)
        for name, _ in filters:
            if name not in TAG_FILTERS:
                raise _invalid(f"Filter name {name} is not valid")
        found = (
            (f"{asg_name}\0{tag['Key']}", tag)
            for asg_name in sorted(self._asgs)
            if all(asg_name in values for name, values in filters if name == RESOURCE_TYPE)
            for tag in _describe_tags(self._asgs[asg_name])
            if all(tag[TAG_FILTERS[name]] in values for name, values in filters)
        )
        page, token = self._paging.page(found, request.get("NextToken"), _max_records(request))
        return {"Tags": page, "NextToken": token}

    def create_or_update_tags(self, request: Shape) -> Shape:
        asg = self._target(request, required=("ResourceId", "ResourceType", "Key", "Value", "PropagateAtLaunch"))
        tags = {tag["Key"]: AsgTag(tag["Value"], tag["PropagateAtLaunch"]) for tag in request["Tags"]}
        if over_tag_limit([*asg.tags, *tags]):
            raise AwsError("LimitExceeded", f"You may not have more than {MAX_TAGS} tags per Auto Scaling group")
        asg.tags.update(tags)
        return {}

    def delete_tags(self, request: Shape) -> Shape:
        asg = self._target(request, required=("ResourceId", "ResourceType", "Key"))
        for tag in request["Tags"]:
            live = asg.tags.get(tag["Key"])
            if live and tag.get("Value", live.value) == live.value:
                del asg.tags[tag["Key"]]
        return {}

    def _target(self, request: Shape, required: tuple[str, ...]) -> Asg:
        tags = request.get("Tags", [])
        if not 1 <= len(tags) <= MAX_TAGS_PER_CALL:
            raise _invalid(f"A request must have between 1 and {MAX_TAGS_PER_CALL} tags")
        for tag in tags:
            _check_tag(tag, required)
        name, *others = {tag["ResourceId"] for tag in tags}
        if others:
            raise _invalid("All tags in a request must be for the same Auto Scaling group")
        if name not in self._asgs:
            raise _invalid(f"AutoScalingGroup name not found - AutoScalingGroup {name} not found")
        return self._asgs[name]


def _invalid(message: str) -> AwsError:
    return invalid("autoscaling", message)


def _check_tag(tag: Shape, required: tuple[str, ...]) -> None:
    if missing := [name for name in required if name not in tag]:
        raise _invalid(f"Incomplete tags information: {', '.join(missing)} must be given")
    if tag["ResourceType"] != RESOURCE_TYPE:
        raise _invalid(f"The only supported resource type is {RESOURCE_TYPE}")
    if not 1 <= len(tag["Key"]) <= 128:
        raise _invalid("A tag key must have between 1 and 128 characters")
    if len(tag.get("Value", "")) > 256:
        raise _invalid("A tag value must have at most 256 characters")
    if tag["Key"].lower().startswith("aws:"):
        raise _invalid("Tag keys starting with 'aws:' are reserved for internal use")
    if any(character < " " and character not in "\t\r\n" for character in tag["Key"] + tag.get("Value", "")):
        raise _invalid("A tag must not contain control characters")


def _max_records(request: Shape) -> int:
    limit: int = request.get("MaxRecords", 50)
    if not 1 <= limit <= 100:
        raise _invalid("MaxRecords must be between 1 and 100")
    return limit


def _filters(request: Shape) -> list[tuple[str, set[str]]]:
    return [(filter_.get("Name", ""), set(filter_.get("Values", []))) for filter_ in request.get("Filters", [])]


def _matches(asg: Asg, name: str, values: set[str]) -> bool:
    if name == "tag-key":
        return not values.isdisjoint(asg.tags)
    if name == "tag-value":
        return any(tag.value in values for tag in asg.tags.values())
    tag = asg.tags.get(name.removeprefix("tag:"))
    return tag is not None and tag.value in values


def _describe_tags(asg: Asg) -> list[Shape]:
    return [
        {"ResourceId": asg.name, "ResourceType": RESOURCE_TYPE, "Key": key, "Value": value, "PropagateAtLaunch": on}
        for key, (value, on) in sorted(asg.tags.items())
    ]


def _describe(asg: Asg, with_instances: bool) -> Shape:
    description: Shape = {
        "AutoScalingGroupName": asg.name,
        "AutoScalingGroupARN": (
            f"arn:aws:autoscaling:{REGION}:{ACCOUNT_ID}:autoScalingGroup:{asg.id}:autoScalingGroupName/{asg.name}"
        ),
        "MinSize": 0,
        "MaxSize": max(len(asg.instances), 10),
        "DesiredCapacity": len(asg.instances),
        "DefaultCooldown": 300,
        "AvailabilityZones": [ZONE],
        "HealthCheckType": "EC2",
        "CreatedTime": CREATED,
        "SuspendedProcesses": [],
        "Tags": _describe_tags(asg),
    }
    if asg.mixed_instance_types is not None:
        overrides = [{"InstanceType": name} for name in asg.mixed_instance_types]
        template = {"LaunchTemplateSpecification": asg.template, "Overrides": overrides}
        description["MixedInstancesPolicy"] = {"LaunchTemplate": template}
    elif asg.template:
        description["LaunchTemplate"] = asg.template
    else:
        description["LaunchConfigurationName"] = asg.name
    if with_instances:
        description["Instances"] = [
            {
                "InstanceId": instance.id,
                "InstanceType": instance.instance_type,
                "AvailabilityZone": ZONE,
                "LifecycleState": "InService",
                "HealthStatus": "Healthy",
                "ProtectedFromScaleIn": False,
            }
            for instance in asg.instances.values()
        ]
    return description
