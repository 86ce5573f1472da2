from typing import Any

from driver import Driver, pages, refused


def describe(aws: Driver) -> Any:
    return aws.eks.describe_nodegroup(clusterName="prod", nodegroupName="web")["nodegroup"]


def test_a_node_group_has_an_asg_with_the_five_eks_tags(aws: Driver) -> None:
    asg = aws.put_group()
    assert asg.startswith("eks-web-")
    assert describe(aws)["resources"]["autoScalingGroups"] == [{"name": asg}]
    assert [propagate for _, propagate in aws.control("tags", group="web").values()] == [True] * 5


def test_a_recreated_asg_has_a_new_arn(aws: Driver) -> None:
    arns = set()
    for _ in range(2):
        aws.put_group(asgName="same")
        arns.add(aws.autoscaling.describe_auto_scaling_groups()["AutoScalingGroups"][0]["AutoScalingGroupARN"])
        aws.control("delete-node-group", name="web")
    assert len(arns) == 2


def test_a_put_changes_only_the_given_fields(aws: Driver) -> None:
    taints = [{"key": "gpu", "effect": "NO_SCHEDULE"}]
    asg = aws.put_group(labels={"a": "1"}, taints=taints, asgTags={"Team": ["ml", False]})
    assert aws.put_group(labels={"b.c/d": ""}) == asg
    group = describe(aws)
    assert (group["labels"], group["taints"], group["diskSize"]) == ({"b.c/d": ""}, taints, 20)
    assert aws.control("tags", group="web")["Team"] == ["ml", False]


def test_a_launch_template_hides_the_disk_size(aws: Driver) -> None:
    template = aws.control("put-launch-template", name="lt")
    aws.put_group(launchTemplate=template)
    assert describe(aws)["launchTemplate"] == {**template, "name": "lt"}
    assert "diskSize" not in describe(aws)


def test_a_creating_group_has_no_asg_yet(aws: Driver) -> None:
    assert aws.put_group(status="CREATING", asgTags={"Team": "ml"}) is None
    assert "resources" not in describe(aws)
    assert aws.control("tags", group="web") is None
    assert aws.put_group(status="ACTIVE")
    assert aws.control("tags", group="web")["Team"] == ["ml", True]


def test_a_listed_group_can_be_gone(aws: Driver) -> None:
    aws.put_group()
    aws.control("delete-node-group", name="web", keepListed=True)
    assert aws.eks.list_nodegroups(clusterName="prod")["nodegroups"] == ["web"]
    with refused("ResourceNotFoundException", 404):
        describe(aws)


def test_an_unknown_cluster_is_not_found(aws: Driver) -> None:
    assert aws.eks.describe_cluster(name="prod")["cluster"]["arn"].endswith(":cluster/prod")
    with refused("ResourceNotFoundException", 404):
        aws.eks.describe_cluster(name="other")


def test_node_groups_are_paged(aws: Driver) -> None:
    def sizes() -> list[int]:
        return [len(page["nodegroups"]) for page in pages(aws.eks, "list_nodegroups", clusterName="prod")]

    aws.control("put-node-groups", groups=[{"name": f"g{n}"} for n in range(101)])
    assert sizes() == [100, 1]
    aws.control("page-size", size=60, emptyFirstPage=True)
    assert sizes() == [0, 60, 41]
    with refused("InvalidParameterException"):
        aws.eks.list_nodegroups(clusterName="prod", maxResults=101)
