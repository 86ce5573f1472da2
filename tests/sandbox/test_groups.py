from typing import Any

import pytest

from driver import Driver, Rejected, refused

ARN = "arn:aws:autoscaling:us-east-1:123456789012:autoScalingGroup:1234:autoScalingGroupName/web"


def node_group(aws: Driver) -> Any:
    return aws.eks.describe_nodegroup(clusterName="prod", nodegroupName="web")["nodegroup"]


def asgs(aws: Driver, **request: object) -> Any:
    return aws.autoscaling.describe_auto_scaling_groups(**request)["AutoScalingGroups"]


def put(aws: Driver, managed: bool, **fields: Any) -> None:
    if managed:
        aws.put_group(**fields)
    else:
        aws.control("put-self-managed", name="web", **fields)


either_kind = pytest.mark.parametrize("managed", [True, False])


@either_kind
def test_an_asg_can_be_given_its_arn_once(aws: Driver, managed: bool) -> None:
    put(aws, managed, asgArn=ARN)
    put(aws, managed, asgArn=ARN)
    assert [(asg["AutoScalingGroupName"], asg["AutoScalingGroupARN"]) for asg in asgs(aws)] == [("web", ARN)]
    assert aws.control("all-asgs") == {"web": {"name": "web", "arn": ARN}}
    with pytest.raises(Rejected, match="another ARN"):
        put(aws, managed, asgArn=ARN.replace(":1234:", ":5678:"))


@either_kind
def test_an_asg_keeps_its_zones_sizes_and_suspended_processes(aws: Driver, managed: bool) -> None:
    zones = ["us-east-1c", "us-east-1b"]
    put(aws, managed, zones=zones, minSize=1, maxSize=3, desiredSize=2, suspendedProcesses=["Launch"])
    put(aws, managed)
    [asg] = asgs(aws)
    assert (asg["AvailabilityZones"], asg["MinSize"], asg["MaxSize"], asg["DesiredCapacity"]) == (zones, 1, 3, 2)
    assert [it["ProcessName"] for it in asg["SuspendedProcesses"]] == ["Launch"]
    put(aws, managed, maxSize=0)
    assert [asgs(aws)[0][size] for size in ("MinSize", "MaxSize", "DesiredCapacity")] == [0, 0, 0]


@either_kind
@pytest.mark.parametrize(
    "fields", [{"minSize": 2, "maxSize": 1}, {"zones": []}, {"asgArn": "web"}, {"userData": {"base64": "?"}}]
)
def test_a_refused_put_makes_nothing(aws: Driver, managed: bool, fields: dict[str, object]) -> None:
    with pytest.raises(Rejected):
        put(aws, managed, **fields)
    assert asgs(aws) == aws.eks.list_nodegroups(clusterName="prod")["nodegroups"] == []


@either_kind
def test_an_asg_lists_chosen_instances_beside_launched_ones(aws: Driver, managed: bool) -> None:
    ids = [f"i-{n}" for n in range(5000)]
    put(aws, managed, instanceIds=["i-old"])
    [launched] = aws.control("launch-instances", group="web")
    put(aws, managed, instanceIds=ids)
    [asg] = asgs(aws)
    assert [it["InstanceId"] for it in asg["Instances"]] == [launched["id"], *ids]
    assert (asg["DesiredCapacity"], asg["Instances"][1]["LifecycleState"]) == (5001, "InService")
    assert "Instances" not in asgs(aws, IncludeInstances=False)[0]
    aws.control("delete-asg", group="web")
    assert asgs(aws) == []


def test_what_a_creating_group_is_given_reaches_its_asg(aws: Driver) -> None:
    aws.put_group(status="CREATING", asgArn=ARN, maxSize=3)
    assert node_group(aws)["scalingConfig"] == {"minSize": 0, "maxSize": 3, "desiredSize": 0}
    aws.put_group(status="ACTIVE")
    assert [(asg["AutoScalingGroupARN"], asg["MaxSize"]) for asg in asgs(aws)] == [(ARN, 3)]


def test_a_degraded_group_says_why(aws: Driver) -> None:
    issues = [{"code": "AsgInstanceLaunchFailures", "message": "No capacity"}]
    aws.put_group(status="DEGRADED", healthIssues=issues, minSize=2)
    group = node_group(aws)
    assert (group["status"], group["health"]) == ("DEGRADED", {"issues": issues})
    assert group["scalingConfig"] == {"minSize": 2, "maxSize": 10, "desiredSize": 2}


def test_a_self_managed_asg_can_be_on_its_way_out(aws: Driver) -> None:
    aws.control("put-self-managed", name="web", status="Delete in progress")
    assert asgs(aws)[0]["Status"] == "Delete in progress"


def test_an_unlisted_group_keeps_its_asg_and_comes_back(aws: Driver) -> None:
    aws.put_group()
    before = node_group(aws)
    aws.control("unlist-node-group", name="web")
    assert aws.eks.list_nodegroups(clusterName="prod")["nodegroups"] == []
    with refused("ResourceNotFoundException", 404):
        node_group(aws)
    assert asgs(aws) and aws.control("tags", group="web")
    aws.control("relist-node-group", name="web")
    assert aws.eks.list_nodegroups(clusterName="prod")["nodegroups"] == ["web"]
    assert node_group(aws) == before


def test_a_group_names_its_deleted_asg_until_it_is_given_another(aws: Driver) -> None:
    old = aws.put_group()
    aws.control("delete-asg", group="web")
    assert aws.put_group(status="DEGRADED") is None
    assert (asgs(aws), node_group(aws)["resources"]["autoScalingGroups"]) == ([], [{"name": old}])
    assert aws.put_group(asgName="new") == "new"
    assert node_group(aws)["resources"]["autoScalingGroups"] == [{"name": "new"}]


def test_a_cluster_has_an_issuer_that_can_be_changed_or_taken_away(aws: Driver) -> None:
    def cluster() -> Any:
        return aws.eks.describe_cluster(name="prod")["cluster"]

    issuer = cluster()["identity"]["oidc"]["issuer"]
    assert issuer.startswith("https://oidc.eks.us-east-1.amazonaws.com/id/")
    assert aws.control("put-cluster")["issuer"] == issuer != aws.control("put-cluster", name="other")["issuer"]
    aws.control("put-cluster", issuer="https://issuer.example", version="1.30")
    assert (cluster()["identity"], cluster()["version"]) == ({"oidc": {"issuer": "https://issuer.example"}}, "1.30")
    aws.control("put-cluster", issuer="")
    assert "identity" not in cluster()
