"""What Auto Scaling does and moto does not."""

from collections.abc import Callable
from typing import Any

from moto.autoscaling.models import AutoScalingBackend
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult

from aws import asgs
from aws.errors import AwsError, invalid
from aws.handler import Handler, unwrap
from aws.limits import MAX_TAGS, over_tag_limit

RESOURCE_TYPE = "auto-scaling-group"
MAX_TAGS_PER_CALL = 25


class AutoScaling(Handler, AutoScalingResponse):
    ACTIONS = (
        "DescribeAutoScalingGroups",
        "DescribeScalingActivities",
        "DescribeTags",
        "CreateOrUpdateTags",
        "DeleteTags",
    )

    @property
    def autoscaling_backend(self) -> AutoScalingBackend:
        return self.account.autoscaling

    def describe_auto_scaling_groups(self) -> ActionResult:
        limit, names = self._max_records(), self.params.get("AutoScalingGroupNames", [])
        if len(names) > limit:
            raise _invalid(f"The number of group names that may be passed in is limited to {limit}")
        filters = self._filters(lambda name: name in ("tag-key", "tag-value") or name.startswith("tag:"))
        if not self.params.get("IncludeInstances", True):
            self.omitted_member = "Instances"
        # All that moto's handler adds to this is paging, which fails once the last group of a page is deleted.
        found = self.autoscaling_backend.describe_auto_scaling_groups(names, filters)
        return self.page("AutoScalingGroups", sorted((asg.name, asg) for asg in found), limit)

    def describe_scaling_activities(self) -> ActionResult:
        activities = self.account.activities[self.params.get("AutoScalingGroupName", "")]
        newest_first = ((f"{place:06}", activity) for place, activity in enumerate(reversed(activities)))
        return self.page("Activities", newest_first, self._max_records())

    def describe_tags(self) -> ActionResult:
        self._filters(lambda name: name in (RESOURCE_TYPE, "key", "value"))
        found = {f"{tag['ResourceId']}\0{tag['Key']}": tag for tag in unwrap(super().describe_tags(), "Tags")}
        return self.page("Tags", ((key, found[key]) for key in sorted(found)), self._max_records())

    def create_or_update_tags(self) -> ActionResult:
        live = self._live_tags(required=("ResourceId", "ResourceType", "Key", "Value", "PropagateAtLaunch"))
        if over_tag_limit([*live, *(tag["Key"] for tag in self.params["Tags"])]):
            raise AwsError("LimitExceeded", f"You may not have more than {MAX_TAGS} tags per Auto Scaling group")
        return super().create_or_update_tags()

    def delete_tags(self) -> ActionResult:
        live = self._live_tags(required=("ResourceId", "ResourceType", "Key"))
        present = [tag for tag in self.params["Tags"] if tag["Key"] in live]
        self.params["Tags"] = [tag for tag in present if tag.get("Value") in (None, live[tag["Key"]].value)]
        return super().delete_tags()

    def _live_tags(self, required: tuple[str, ...]) -> dict[str, asgs.AsgTag]:
        """Checks a write, and returns the tags of the ASG that it names."""
        tags = self.params.get("Tags", [])
        if not 1 <= len(tags) <= MAX_TAGS_PER_CALL:
            raise _invalid(f"A request must have between 1 and {MAX_TAGS_PER_CALL} tags")
        for tag in tags:
            _check_tag(tag, required)
        name, *others = {tag["ResourceId"] for tag in tags}
        if others:
            raise _invalid("All tags in a request must be for the same Auto Scaling group")
        if name not in self.autoscaling_backend.autoscaling_groups:
            raise _invalid(f"AutoScalingGroup name not found - AutoScalingGroup {name} not found")
        return asgs.tags(self.autoscaling_backend.autoscaling_groups[name])

    def _max_records(self) -> int:
        limit: int = self.params.get("MaxRecords", 50)
        if not 1 <= limit <= 100:
            raise _invalid("MaxRecords must be between 1 and 100")
        return limit

    def _filters(self, known: Callable[[str], bool]) -> Any:
        for filter_ in self.params.setdefault("Filters", []):
            if not known(name := filter_.get("Name", "")):
                raise _invalid(f"Filter name {name} is not valid")
            filter_["Values"] = set(filter_.get("Values", []))
        return self.params["Filters"]


def _invalid(message: str) -> AwsError:
    return invalid("autoscaling", message)


def _check_tag(tag: dict[str, str], required: tuple[str, ...]) -> None:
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
