import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError, ConnectionClosedError

from driver import Driver, Rejected, asg_tag, eventually, refused


@pytest.mark.parametrize(
    ("effect", "eks", "autoscaling", "ec2"),
    [
        ("throttle", ("TooManyRequestsException", 429), ("Throttling", 400), ("RequestLimitExceeded", 503)),
        ("deny", ("AccessDeniedException", 403), ("AccessDenied", 403), ("UnauthorizedOperation", 403)),
        ("error", ("ServerException", 500), ("InternalFailure", 500), ("InternalError", 500)),
    ],
)
def test_each_service_fails_in_its_own_words(
    aws: Driver, effect: str, eks: tuple[str, int], autoscaling: tuple[str, int], ec2: tuple[str, int]
) -> None:
    aws.control("fault", effect=effect)
    with refused(*eks):
        aws.eks.list_nodegroups(clusterName="prod")
    with refused(*autoscaling):
        aws.autoscaling.describe_auto_scaling_groups()
    with refused(*ec2):
        aws.ec2.describe_tags()
    aws.sts.get_caller_identity()


def test_a_fault_strikes_only_where_and_as_often_as_told(aws: Driver) -> None:
    web, db = aws.put_group("web"), aws.put_group("db")
    aws.control("fault", effect="lose-reply", action="CreateOrUpdateTags", contains="eks-web-", times=1)
    aws.autoscaling.create_or_update_tags(Tags=[asg_tag(db, "k")])
    aws.autoscaling.delete_tags(Tags=[asg_tag(web, "k")])
    with refused("InternalFailure", 500):
        aws.autoscaling.create_or_update_tags(Tags=[asg_tag(web, "k")])
    assert "k" in aws.control("all-tags")["web"]
    aws.autoscaling.create_or_update_tags(Tags=[asg_tag(web, "k")])


def test_a_rate_is_repeatable(aws: Driver) -> None:
    def statuses() -> list[int]:
        aws.control("reset")
        aws.control("fault", effect="throttle", rate=0.5)
        for _ in range(20):
            with suppress(ClientError):
                aws.eks.list_clusters()
        return [call["status"] for call in aws.control("calls")]

    first = statuses()
    assert set(first) == {200, 429}
    assert statuses() == first


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("effect", ["hold-before", "hold-after"])
def test_a_held_call_waits_for_its_release(aws: Driver, effect: str, drop: bool) -> None:
    asg = aws.put_group()
    aws.control("fault", effect=effect)
    with ThreadPoolExecutor() as pool:
        write = pool.submit(aws.autoscaling.create_or_update_tags, Tags=[asg_tag(asg, "k")])
        eventually(lambda: aws.control("held") == 1)
        applied_early, [call] = "k" in aws.control("tags", group="web"), aws.control("calls")
        aws.control("clear-faults", drop=drop)
    assert applied_early == (effect == "hold-after")
    assert (call["ended"], call["status"]) == (None, None)
    assert isinstance(write.exception(), ConnectionClosedError) == drop
    assert ("k" in aws.control("tags", group="web")) == (applied_early or not drop)


def test_a_call_in_flight_cannot_reach_the_account_after_a_reset(aws: Driver) -> None:
    aws.put_group(asgName="same")
    aws.control("latency", ms=500)
    with ThreadPoolExecutor() as pool:
        write = pool.submit(aws.autoscaling.create_or_update_tags, Tags=[asg_tag("same", "k")])
        eventually(lambda: aws.control("calls"))
        aws.control("reset")
        aws.put_group(asgName="same")
    assert write.exception() is None
    assert "k" not in aws.control("tags", group="web")


def test_calls_are_logged_with_their_latency(aws: Driver) -> None:
    aws.eks.list_clusters()
    aws.control("latency", ms=20)
    aws.eks.list_nodegroups(clusterName="prod", maxResults=5)
    [call] = aws.control("calls", since=1)
    assert call.pop("ended") - call.pop("started") >= 0.02
    params = {"clusterName": "prod", "maxResults": "5"}
    assert call == {
        "service": "eks",
        "action": "ListNodegroups",
        "accessKey": "TESTKEY",
        "status": 200,
        "params": params,
    }


def test_both_kinds_of_pod_credentials_are_served(aws: Driver) -> None:
    role = aws.sts.assume_role_with_web_identity(RoleArn="role/r", RoleSessionName="pod", WebIdentityToken="token")
    assert role["Credentials"]["AccessKeyId"].startswith("ASIA")
    _, body = aws.send("GET", "/_sandbox/pod-identity", headers={"Authorization": "token"})
    assert json.loads(body)["AccessKeyId"] == "PODIDENTITYKEY"
    assert aws.control("calls")[1]["params"] == {"token": "token"}


@pytest.mark.parametrize(
    ("verb", "body", "message"),
    [
        ("dance", {}, "unknown verb"),
        ("reset", {"hard": True}, "unknown fields"),
        ("latency", {}, "missing fields"),
        ("latency", {"ms": -1}, "negative"),
        ("fault", {"effect": "explode"}, "expected one of"),
        ("fault", {"effect": "deny", "action": "ListNodeGroups"}, "unknown action"),
        ("put-node-groups", {"groups": [{"name": "web", "label": {}}]}, r"groups\[0\]: unknown fields"),
        ("put-node-groups", {"groups": [{"name": "web", "asgTags": {"k": ["v"]}}]}, "asgTags.k"),
        ("fault", {"effect": "deny", "code": "Other"}, "only with"),
        ("role", {"policy": {}}, "Statement"),
        ("set-tags", {"group": "missing", "tags": {}}, "no ASG"),
    ],
)
def test_misuse_is_explained(aws: Driver, verb: str, body: dict[str, object], message: str) -> None:
    with pytest.raises(Rejected, match=message):
        aws.control(verb, **body)
