import base64
import gzip
from typing import Any

import pytest

from driver import Driver, Rejected

FULL = {
    "disks": {"/dev/xvda": 80},
    "instanceTags": {"Team": "ml"},
    "metadataTags": True,
    "networkInterfaces": ["efa", "efa-only"],
    "userData": "theirs: é\r\n",
}


def data(aws: Driver, id: str, version: str) -> Any:
    found = aws.ec2.describe_launch_template_versions(LaunchTemplateId=id, Versions=[version])
    return found["LaunchTemplateVersions"][0]["LaunchTemplateData"]


def of_asg(aws: Driver) -> tuple[str, str]:
    [asg] = aws.autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"]
    named = asg.get("LaunchTemplate") or asg["MixedInstancesPolicy"]["LaunchTemplate"]["LaunchTemplateSpecification"]
    return named["LaunchTemplateId"], named["Version"]


def user_data(data: Any) -> str:
    return base64.b64decode(data["UserData"]).decode()


def test_a_template_holds_user_data_and_interfaces(aws: Driver) -> None:
    found = data(aws, **aws.control("put-launch-template", name="lt", **FULL))
    assert user_data(found) == FULL["userData"]
    assert [it["InterfaceType"] for it in found["NetworkInterfaces"]] == ["efa", "efa-only"]
    raw = base64.b64encode(gzip.compress(b"text")).decode()
    assert data(aws, **aws.control("put-launch-template", name="lt", userData={"base64": raw})) == {"UserData": raw}


def test_a_template_can_be_given_its_id(aws: Driver) -> None:
    for version in "12":
        assert aws.control("put-launch-template", name="lt", id="lt-1") == {"id": "lt-1", "version": version}
    assert data(aws, "lt-1", "2") == {}
    with pytest.raises(Rejected, match="taken"):
        aws.control("put-launch-template", name="other", id="lt-1")


def test_the_asg_launches_from_a_copy_that_follows_the_groups_version(aws: Driver) -> None:
    first = aws.control("put-launch-template", name="lt", **FULL)
    aws.put_group(launchTemplate=first)
    second = aws.control("put-launch-template", name="lt", userData="new")
    aws.put_group(labels={"a": "b"})
    id, version = of_asg(aws)
    assert (id != first["id"], version, data(aws, id, version)) == (True, "1", data(aws, **first))
    aws.put_group(launchTemplate=second)
    assert (of_asg(aws), data(aws, id, "2")) == ((id, "2"), data(aws, **second))


def test_the_copy_can_differ(aws: Driver) -> None:
    template = aws.control("put-launch-template", name="lt", **FULL)
    aws.put_group(launchTemplate=template, userData="merged", metadataTags=False)
    aws.put_group(launchTemplate=template)
    theirs, copy = data(aws, **template), data(aws, *of_asg(aws))
    assert (user_data(copy), copy["MetadataOptions"]) == ("merged", {"InstanceMetadataTags": "disabled"})
    assert {key for key in theirs if theirs[key] != copy[key]} == {"UserData", "MetadataOptions"}


def test_a_group_without_a_template_takes_user_data(aws: Driver) -> None:
    aws.put_group()
    assert data(aws, *of_asg(aws)) == {}
    aws.put_group(userData="from EKS")
    assert user_data(data(aws, *of_asg(aws))) == "from EKS"


def test_a_self_managed_group_takes_user_data(aws: Driver) -> None:
    aws.control("put-self-managed", name="own", userData="first")
    assert user_data(data(aws, *of_asg(aws))) == "first"
    template = aws.control("put-launch-template", name="lt", **FULL)
    aws.control("put-self-managed", name="own", launchTemplate=template, userData="second")
    found = data(aws, *of_asg(aws))
    assert (user_data(found), found["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"]) == ("second", 80)
