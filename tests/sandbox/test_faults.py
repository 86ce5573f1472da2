from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ConnectionClosedError

from driver import Driver, asg_tag, eventually, refused


def test_a_role_allows_only_the_actions_that_it_names(aws: Driver) -> None:
    statements = [
        {"Effect": "Allow", "Action": ["eks:list*", "ec2:DescribeTags"], "Resource": "ignored"},
        {"Effect": "Allow", "Action": "autoscaling:DescribeTags"},
        {"Effect": "Deny", "Action": ["ec2:DescribeTags", "ec2:DescribeInstanceTypes"], "Condition": {}},
    ]
    aws.control("role", policy={"Version": "2012-10-17", "Statement": statements})
    aws.eks.list_clusters()
    aws.ec2.describe_tags()
    aws.autoscaling.describe_tags()
    aws.sts.get_caller_identity()
    with refused("AccessDeniedException", 403):
        aws.eks.describe_cluster(name="prod")
    with refused("AccessDenied", 403):
        aws.autoscaling.describe_auto_scaling_groups()
    with refused("UnauthorizedOperation", 403):
        aws.ec2.describe_instance_types()
    aws.control("role", policy=None)
    aws.eks.describe_cluster(name="prod")


@pytest.mark.parametrize("group", ["web", "its-asg"])
def test_a_hung_write_to_one_group_is_never_answered_or_applied(aws: Driver, group: str) -> None:
    aws.control("fault", effect="hang", action="CreateOrUpdateTags", group=group)
    asg, other = aws.put_group(asgName="its-asg"), aws.put_group("web-2", asgName="its-asg-2")
    with ThreadPoolExecutor() as pool:
        write = pool.submit(aws.autoscaling.create_or_update_tags, Tags=[asg_tag(asg, "k")])
        eventually(lambda: aws.control("held") == 1)
        aws.autoscaling.create_or_update_tags(Tags=[asg_tag(other, "k", group)])
        aws.control("clear-faults")
    assert isinstance(write.exception(), ConnectionClosedError)
    assert "k" not in aws.control("tags", group="web")


def test_a_fault_can_strike_the_describe_of_one_node_group(aws: Driver) -> None:
    aws.put_group()
    aws.put_group("web-2")
    aws.control("fault", effect="error", group="web")
    aws.eks.describe_nodegroup(clusterName="prod", nodegroupName="web-2")
    with refused("ServerException", 500):
        aws.eks.describe_nodegroup(clusterName="prod", nodegroupName="web")


@pytest.mark.parametrize(
    ("code", "status"), [("ValidationError", 400), ("AccessDenied", 403), ("ResourceContention", 500)]
)
def test_a_write_that_holds_a_key_is_refused_with_the_given_code(aws: Driver, code: str, status: int) -> None:
    asg = aws.put_group()
    [instance] = aws.control("launch-instances", group="web")
    aws.control("fault", effect="refuse", tagKey="Denied", code=code)
    for write in (aws.autoscaling.create_or_update_tags, aws.autoscaling.delete_tags):
        write(Tags=[asg_tag(asg, "NotDenied", "Denied")])
        with refused(code, status):
            write(Tags=[asg_tag(asg, "k"), asg_tag(asg, "Denied")])
    aws.ec2.create_tags(Resources=[instance["id"]], Tags=[{"Key": "k", "Value": "Denied"}])
    with refused(code, status):
        aws.ec2.create_tags(Resources=[instance["id"]], Tags=[{"Key": "k"}, {"Key": "Denied"}])


def test_a_fault_can_strike_only_the_listing_by_filter(aws: Driver) -> None:
    aws.control("fault", effect="error", action="DescribeAutoScalingGroups", filtered=True)
    aws.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=["web"])
    with refused("InternalFailure", 500):
        aws.autoscaling.describe_auto_scaling_groups(Filters=[{"Name": "tag-key", "Values": ["k"]}])
