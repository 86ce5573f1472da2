from typing import Any

import pytest

from driver import Driver, asg_tag, pages, refused


def describe(aws: Driver, **request: object) -> Any:
    return aws.autoscaling.describe_auto_scaling_groups(**request)["AutoScalingGroups"]


@pytest.mark.parametrize("value", ["Zürich R&D", "a,b=c", "<x>", " padded ", " ", "", "é" * 256, 'a+"b"\r\n%41'])
def test_values_round_trip(aws: Driver, value: str) -> None:
    tag = asg_tag(aws.put_group(), "é" * 128, value)
    aws.autoscaling.create_or_update_tags(Tags=[tag])
    assert tag in describe(aws)[0]["Tags"]
    assert tag in aws.autoscaling.describe_tags()["Tags"]


def test_the_51st_tag_fails_the_whole_call(aws: Driver) -> None:
    asg = aws.put_group(asgTags={"aws:free": "v"} | {f"k{n}": "v" for n in range(44)})
    with refused("LimitExceeded"):
        aws.autoscaling.create_or_update_tags(Tags=[asg_tag(asg, "a"), asg_tag(asg, "b")])
    assert "a" not in aws.control("tags", group="web")
    aws.autoscaling.create_or_update_tags(Tags=[asg_tag(asg, "a"), asg_tag(asg, "k0", "new")])


@pytest.mark.parametrize(
    "tags",
    [
        [asg_tag("a", f"k{n}") for n in range(26)],
        [asg_tag("a", "k"), asg_tag("b", "k")],
        [asg_tag("missing", "k")],
        [asg_tag("a", "")],
        [asg_tag("a", "k" * 129)],
        [asg_tag("a", "k", "v" * 257)],
        [asg_tag("a", "AWS:k")],
        [],
    ],
)
@pytest.mark.parametrize("action", ["create_or_update_tags", "delete_tags"])
def test_bad_writes_are_refused(aws: Driver, action: str, tags: list[object]) -> None:
    aws.control("put-self-managed", name="a")
    aws.control("put-self-managed", name="b")
    with refused("ValidationError"):
        getattr(aws.autoscaling, action)(Tags=tags)


@pytest.mark.parametrize("field", list(asg_tag("", "")))
def test_a_write_needs_all_five_fields(aws: Driver, field: str) -> None:
    tag = asg_tag(aws.put_group(), "k")
    del tag[field]
    with refused("ValidationError"):
        aws.autoscaling.create_or_update_tags(Tags=[tag])


def test_a_delete_with_a_value_needs_a_match(aws: Driver) -> None:
    asg = aws.put_group(asgTags={"a": "1", "b": "1", "c": "1"})
    aws.autoscaling.delete_tags(Tags=[asg_tag(asg, "a", "1"), asg_tag(asg, "b", "2"), asg_tag(asg, "c", "")])
    assert aws.control("tags", group="web").keys() & {"a", "b", "c"} == {"b", "c"}


def test_groups_are_paged(aws: Driver) -> None:
    def sizes(**request: object) -> list[int]:
        found = pages(aws.autoscaling, "describe_auto_scaling_groups", **request)
        return [len(page["AutoScalingGroups"]) for page in found]

    names = list(aws.control("put-node-groups", groups=[{"name": f"g{n}"} for n in range(101)]).values())
    assert sizes() == [50, 50, 1]
    assert sizes(MaxRecords=100) == [100, 1]
    assert sizes(MaxRecords=100, AutoScalingGroupNames=[*names[:99], "missing"]) == [99]
    with refused("ValidationError"):
        sizes(AutoScalingGroupNames=names[:51])
    with refused("ValidationError"):
        sizes(MaxRecords=101)
    with refused("InvalidNextToken"):
        describe(aws, NextToken="made up")


def test_groups_are_filtered_by_tag(aws: Driver) -> None:
    def names(name: str, value: str) -> list[str]:
        return [asg["AutoScalingGroupName"] for asg in describe(aws, Filters=[{"Name": name, "Values": [value]}])]

    managed = aws.put_group()
    aws.control("put-self-managed", name="own")
    aws.control("put-self-managed", name="foreign", cluster="other")
    assert names("tag:kubernetes.io/cluster/prod", "owned") == [managed, "own"]
    assert names("tag-key", "eks:nodegroup-name") == [managed]


def test_instances_can_be_left_out(aws: Driver) -> None:
    aws.put_group()
    aws.control("launch-instances", group="web", count=2)
    assert len(describe(aws)[0]["Instances"]) == 2
    assert "Instances" not in describe(aws, IncludeInstances=False)[0]


def test_a_template_can_sit_in_a_mixed_instances_policy(aws: Driver) -> None:
    template = {"id": aws.control("put-launch-template", name="lt")["id"], "version": "$Latest"}
    aws.control("put-self-managed", name="own", launchTemplate=template, mixedInstanceTypes=["c5.large"])
    [asg] = describe(aws)
    assert "LaunchTemplate" not in asg
    assert asg["MixedInstancesPolicy"]["LaunchTemplate"]["LaunchTemplateSpecification"]["Version"] == "$Latest"


def test_a_group_can_name_a_deleted_template(aws: Driver) -> None:
    aws.control("put-self-managed", name="own", launchTemplate={"id": "lt-0", "version": 2})
    assert describe(aws)[0]["LaunchTemplate"] == {"LaunchTemplateId": "lt-0", "Version": "2"}


def test_a_deletion_between_pages_skips_nothing(aws: Driver) -> None:
    for name in "ab":
        aws.control("put-self-managed", name=name)
    token = aws.autoscaling.describe_auto_scaling_groups(MaxRecords=1)["NextToken"]
    aws.control("delete-self-managed", name="a")
    assert [asg["AutoScalingGroupName"] for asg in describe(aws, NextToken=token)] == ["b"]


def test_activities_come_newest_first(aws: Driver) -> None:
    asg = aws.put_group()
    aws.control("add-activity", group="web", status="Successful", instance="i-1", minutesAgo=5)
    aws.control("add-activity", group="web", status="Failed", message="no capacity")
    newer, older = aws.autoscaling.describe_scaling_activities(AutoScalingGroupName=asg)["Activities"]
    assert (newer["StatusCode"], newer["StatusMessage"]) == ("Failed", "no capacity")
    assert older["Description"].endswith(": i-1") and older["StartTime"] < newer["StartTime"]
