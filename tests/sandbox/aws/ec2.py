"""What EC2 does and moto's handlers do not."""

import sys
from collections.abc import Callable, Iterator
from fnmatch import filter as matching
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.models.instance_types import INSTANCE_TYPES
from moto.ec2.responses import EC2Response

from aws.ec2_backend import Ec2Backend
from aws.errors import AwsError, invalid
from aws.handler import Handler, unwrap
from aws.paging import last_key

MAX_FILTER_VALUES = 200
MAX_RESOURCES_PER_CALL = 1000
MAX_TYPES_PER_CALL = 100


class Ec2(Handler, EC2Response):
    ACTIONS = (
        "DescribeLaunchTemplateVersions",
        "DescribeInstanceTypes",
        "DescribeInstances",
        "DescribeTags",
        "CreateTags",
    )

    @property
    def ec2_backend(self) -> Ec2Backend:
        return self.account.ec2

    def describe_launch_template_versions(self) -> ActionResult:
        if ("LaunchTemplateId" in self.params) == ("LaunchTemplateName" in self.params):
            raise AwsError("InvalidParameterCombination", "Give either a launch template ID or a name")
        # moto cuts the list short without giving a token.
        self.params["MaxResults"] = sys.maxsize
        return super().describe_launch_template_versions()

    def describe_instance_types(self) -> ActionResult:
        self._check_filters(lambda name: name == "instance-type")
        named = self.params.get("InstanceTypes", [])
        if len(named) > MAX_TYPES_PER_CALL:
            raise invalid("ec2", f"A request may name at most {MAX_TYPES_PER_CALL} instance types")
        if unknown := ", ".join(name for name in named if name not in INSTANCE_TYPES):
            raise AwsError("InvalidInstanceType", f"The following supplied instance types do not exist: [{unknown}]")
        # moto would compile every value of the filter anew for every type of its catalogue.
        names = set(named or INSTANCE_TYPES)
        for filter_ in self.params.get("Filters", []):
            globs = [value for value in filter_["Values"] if "*" in value or "?" in value]
            names &= set(filter_["Values"]).union(*(matching(names, glob) for glob in globs))
        found = ((name, INSTANCE_TYPES[name]) for name in sorted(names))
        return self.page("InstanceTypes", found, self._max_results(MAX_TYPES_PER_CALL))

    def describe_instances(self) -> ActionResult:
        self._check_filters(lambda name: name in ("instance-id", "instance-state-name") or name.startswith("tag:"))
        limit = self._max_results()
        self.params.update(MaxResults=sys.maxsize, NextToken=None)
        found = {it.instances[0].id: it for it in unwrap(super().describe_instances(), "Reservations")}
        return self.page("Reservations", sorted(found.items()), limit)

    def describe_tags(self) -> ActionResult:
        self._check_filters(lambda name: name in self.ec2_backend.VALID_TAG_FILTERS)
        return self.page("Tags", self._tags_from(last_key(self.params.get("NextToken"))), self._max_results())

    def create_tags(self) -> ActionResult:
        ids, tags = self.params.get("Resources", []), self.params.get("Tags", [])
        if not ids or not tags:
            raise AwsError("MissingParameter", "The request must contain the parameters resourceIdSet and tagSet")
        if len(ids) > MAX_RESOURCES_PER_CALL:
            raise invalid("ec2", f"A request may name at most {MAX_RESOURCES_PER_CALL} resources")
        for tag in tags:
            if not 1 <= len(tag.get("Key", "")) <= 128 or len(tag.setdefault("Value", "")) > 256:
                raise invalid("ec2", "A tag key must have 1 to 128 characters, and a value at most 256")
            if tag["Key"].lower().startswith("aws:"):
                raise invalid("ec2", "Tag keys starting with 'aws:' are reserved for internal use")
        return super().create_tags()

    def _tags_from(self, key: str) -> Iterator[tuple[str, Any]]:
        """Asks moto about a few resources at a time, so that a page does not cost as much as the whole listing."""
        filters, first = self.params.get("Filters", []), key.partition(" ")[0]
        named = set(self.ec2_backend.tags).intersection(
            *(it["Values"] for it in filters if it["Name"] == "resource-id")
        )
        ids = sorted(id for id in named if id >= first)
        for start in range(0, len(ids), 100):
            self.params["Filters"] = [*filters, {"Name": "resource-id", "Values": ids[start : start + 100]}]
            tags = unwrap(super().describe_tags(), "Tags")
            yield from sorted((f"{tag['resource_id']} {tag['key']}", tag) for tag in tags)

    def _check_filters(self, known: Callable[[str], bool]) -> None:
        filters = self.params.get("Filters", [])
        for filter_ in filters:
            if not known(name := filter_.get("Name", "")) or not filter_.get("Values"):
                raise invalid("ec2", f"The filter '{name}' is invalid")
        if sum(len(filter_["Values"]) for filter_ in filters) > MAX_FILTER_VALUES:
            message = f"The maximum number of filter values specified on a single call is {MAX_FILTER_VALUES}"
            raise AwsError("FilterLimitExceeded", message)

    def _max_results(self, most: int = 1000) -> int:
        limit: int = self.params.get("MaxResults", most)
        if not 5 <= limit <= most:
            raise invalid("ec2", f"Value ( {limit} ) for parameter maxResults is invalid. Expecting 5 to {most}.")
        return limit
