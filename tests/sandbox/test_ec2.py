from typing import Any

import pytest

from driver import Driver, pages, refused

TAG = {"Key": "Team", "Value": " Zürich <R&D> "}


def launch(aws: Driver, **fields: object) -> Any:
    aws.put_group(asgName="asg", asgTags={"Propagated": "yes", "GroupOnly": ["no", False]})
    return aws.control("launch-instances", group="web", **fields)


def test_template_versions_are_found_by_number_and_alias(aws: Driver) -> None:
    id = aws.control("put-launch-template", name="lt")["id"]
    disks = {"/dev/xvda": 80, "/dev/xvdb": None}
    aws.control("put-launch-template", name="lt", instanceTags={"a": ""}, disks=disks, metadataTags=True)
    describe = aws.ec2.describe_launch_template_versions
    versions = describe(LaunchTemplateName="lt", Versions=["$Default", "$Latest", "2"])["LaunchTemplateVersions"]
    assert [version["VersionNumber"] for version in versions] == [1, 2, 2]
    data = versions[1]["LaunchTemplateData"]
    assert data["TagSpecifications"] == [{"ResourceType": "instance", "Tags": [{"Key": "a", "Value": ""}]}]
    assert {it["DeviceName"]: it["Ebs"].get("VolumeSize") for it in data["BlockDeviceMappings"]} == disks
    assert data["MetadataOptions"] == {"InstanceMetadataTags": "enabled"}
    with refused("InvalidLaunchTemplateId.VersionNotFound"):
        describe(LaunchTemplateId=id, Versions=["3"])
    with refused("InvalidLaunchTemplateId.NotFound"):
        describe(LaunchTemplateId="lt-0")


def test_an_instance_tells_its_own_volumes_from_persistent_ones(aws: Driver) -> None:
    [launched] = launch(aws, persistentVolume=True)
    [instance] = aws.ec2.describe_instances()["Reservations"][0]["Instances"]
    volumes = {it["Ebs"]["VolumeId"]: it["Ebs"]["DeleteOnTermination"] for it in instance["BlockDeviceMappings"]}
    assert volumes == {launched["volumes"][0]: True, launched["persistentVolume"]: False}
    assert instance["NetworkInterfaces"][0]["Attachment"]["DeleteOnTermination"]
    assert {tag["Key"] for tag in instance["Tags"]} & {"Propagated", "GroupOnly"} == {"Propagated"}


def test_instances_are_filtered_and_paged(aws: Driver) -> None:
    aws.control("terminate-instance", id=launch(aws, count=8)[0]["id"])
    aws.put_group("other")
    aws.control("launch-instances", group="other")
    filters = [
        {"Name": "tag:aws:autoscaling:groupName", "Values": ["asg", "missing"]},
        {"Name": "instance-state-name", "Values": ["running"]},
    ]
    found = pages(aws.ec2, "describe_instances", Filters=filters, MaxResults=5)
    assert [len(page["Reservations"]) for page in found] == [5, 2]


def test_tags_are_filtered_and_paged(aws: Driver) -> None:
    ids = [instance["volumes"][0] for instance in launch(aws, count=4)]
    aws.ec2.create_tags(Resources=ids, Tags=[TAG, {"Key": "A", "Value": ""}, {"Key": "Left out", "Value": ""}])
    aws.control("page-size", size=3)
    filters = [{"Name": "resource-id", "Values": [*ids, "vol-0"]}, {"Name": "key", "Values": ["Team", "A"]}]
    found = pages(aws.ec2, "describe_tags", Filters=filters)
    assert [len(page["Tags"]) for page in found] == [3, 3, 2]
    assert found[-1]["Tags"][-1] == {"ResourceId": max(ids), "ResourceType": "volume", **TAG}


def test_one_vanished_id_fails_the_whole_call(aws: Driver) -> None:
    live, gone = launch(aws, count=2)
    aws.control("terminate-instance", id=gone["id"])
    codes = {gone["id"]: "InstanceID", gone["volumes"][0]: "Volume", gone["interfaces"][0]: "NetworkInterfaceID"}
    for id, code in codes.items():
        with refused(f"Invalid{code}.NotFound"):
            aws.ec2.create_tags(Resources=[live["id"], id], Tags=[TAG])
    assert "Team" not in aws.control("resource-tags", ids=[live["id"]])[live["id"]]


def test_one_full_resource_fails_the_whole_call(aws: Driver) -> None:
    empty, full = (instance["volumes"][0] for instance in launch(aws, count=2))
    aws.control("set-resource-tags", id=full, tags={f"k{n}": "v" for n in range(50)})
    with refused("TagLimitExceeded"):
        aws.ec2.create_tags(Resources=[empty, full], Tags=[TAG])
    assert aws.control("resource-tags", ids=[empty]) == {empty: {}}


def test_a_call_takes_200_filter_values(aws: Driver) -> None:
    ids = [f"i-{n}" for n in range(201)]
    aws.ec2.describe_tags(Filters=[{"Name": "resource-id", "Values": ids[:200]}])
    with refused("FilterLimitExceeded"):
        aws.ec2.describe_tags(Filters=[{"Name": "resource-id", "Values": ids}])


@pytest.mark.parametrize(
    ("extra", "signed_for", "code"),
    [
        ("&Filters.1.Name=key", "ec2", "UnknownParameter"),
        ("&Filter.0.Name=key", "ec2", "UnknownParameter"),
        ("&Filter.1.Name=colour&Filter.1.Value.1=red", "ec2", "InvalidParameterValue"),
        ("&MaxResults=many", "ec2", "InvalidParameterValue"),
        ("", "eks", "SignatureDoesNotMatch"),
    ],
)
def test_mistakes_of_a_hand_written_client_are_refused(aws: Driver, extra: str, signed_for: str, code: str) -> None:
    headers = {
        "Content-Type": "application/x-www-form-urlencoded; charset=utf-8",
        "Authorization": f"AWS4-HMAC-SHA256 Credential=KEY/20240101/us-east-1/{signed_for}/aws4_request",
    }
    _, body = aws.send("POST", "/", f"Action=DescribeTags&Version=2016-11-15{extra}", headers)
    assert f"<Code>{code}</Code>" in body


def test_reserved_tags_do_not_count_towards_the_limit(aws: Driver) -> None:
    [instance] = launch(aws)
    aws.ec2.create_tags(Resources=[instance["id"]], Tags=[{"Key": f"k{n}"} for n in range(44)])
    assert len(aws.control("resource-tags", ids=[instance["id"]])[instance["id"]]) == 51
    with refused("TagLimitExceeded"):
        aws.ec2.create_tags(Resources=[instance["id"]], Tags=[TAG])


def test_a_terminated_instance_keeps_nothing_and_is_not_replaced(aws: Driver) -> None:
    [launched] = launch(aws)
    own = launched["volumes"] + launched["interfaces"]
    aws.ec2.create_tags(Resources=own, Tags=[TAG])
    aws.control("terminate-instance", id=launched["id"])
    [reservation] = aws.ec2.describe_instances()["Reservations"]
    [instance] = reservation["Instances"]
    assert instance["State"]["Name"] == "terminated"
    assert instance["BlockDeviceMappings"] == instance["NetworkInterfaces"] == []
    assert aws.ec2.describe_tags(Filters=[{"Name": "resource-id", "Values": own}])["Tags"] == []


def test_a_long_listing_of_tags_misses_none(aws: Driver) -> None:
    ids = [instance["volumes"][0] for instance in launch(aws, count=120)]
    aws.ec2.create_tags(Resources=ids, Tags=[TAG])
    found = pages(aws.ec2, "describe_tags", Filters=[{"Name": "key", "Values": ["Team"]}], MaxResults=70)
    assert [tag["ResourceId"] for page in found for tag in page["Tags"]] == sorted(ids)


def test_a_tag_can_be_set_on_an_instance_by_hand(aws: Driver) -> None:
    [launched] = launch(aws)
    aws.control("set-resource-tags", id=launched["id"], tags={"Propagated": "edited"})
    [instance] = aws.ec2.describe_instances()["Reservations"][0]["Instances"]
    assert {"Key": "Propagated", "Value": "edited"} in instance["Tags"]


def test_instance_types_are_filtered_paged_and_counted(aws: Driver) -> None:
    aws.control("page-size", size=2)
    filters = [{"Name": "instance-type", "Values": ["m6id.4xlarge", "inf2.xlarge", "g6f.larg?", "made.up"]}]
    found = pages(aws.ec2, "describe_instance_types", Filters=filters, MaxResults=100)
    g6f, inf2, m6id = (it for page in found for it in page["InstanceTypes"])
    assert g6f["GpuInfo"]["Gpus"][0]["LogicalGpuCount"] == 1
    assert inf2["NeuronInfo"]["NeuronDevices"][0]["CoreInfo"]["Count"] == 2
    assert (m6id["VCpuInfo"]["DefaultVCpus"], m6id["MemoryInfo"]["SizeInMiB"]) == (16, 65536)
    assert (m6id["InstanceStorageInfo"]["TotalSizeInGB"], m6id["NetworkInfo"]["Ipv4AddressesPerInterface"]) == (950, 30)
    assert [call["action"] for call in aws.control("calls")] == ["DescribeInstanceTypes"] * 2


def test_one_unknown_instance_type_fails_a_call_that_names_it(aws: Driver) -> None:
    assert len(aws.ec2.describe_instance_types(InstanceTypes=["m5.large"])["InstanceTypes"]) == 1
    with refused("InvalidInstanceType"):
        aws.ec2.describe_instance_types(InstanceTypes=["m5.large", "made.up"])
    with refused("InvalidParameterValue"):
        aws.ec2.describe_instance_types(MaxResults=101)


def test_every_instance_type_can_be_described(aws: Driver) -> None:
    found = pages(aws.ec2, "describe_instance_types")
    assert len(found) > 5 and len(found[0]["InstanceTypes"]) == 100
