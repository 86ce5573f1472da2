"""Drives a sandbox from its own tests."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any

import boto3
import botocore.session
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError


class Rejected(Exception):
    pass


class Driver:
    def __init__(self, url: str) -> None:
        self.url = url
        core = botocore.session.Session()
        core.set_config_variable("config_file", os.devnull)
        core.set_config_variable("credentials_file", os.devnull)
        aws = boto3.Session("TESTKEY", "secret", region_name="us-east-1", botocore_session=core)
        # Without the client's own checks and retries, every answer is the stand-in's first.
        config = Config(parameter_validation=False, retries={"total_max_attempts": 1}, proxies={})
        self.eks, self.autoscaling, self.ec2, self.sts = (
            aws.client(name, endpoint_url=url, config=config) for name in ("eks", "autoscaling", "ec2", "sts")
        )

    def send(self, method: str, path: str, body: str = "", headers: dict[str, str] | None = None) -> tuple[int, str]:
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=200)) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def control(self, verb: str, **body: object) -> Any:
        status, reply = self.send("POST", f"/_sandbox/{verb}", json.dumps(body))
        if status == 400:
            raise Rejected(json.loads(reply)["message"])
        assert status == 200, reply
        return json.loads(reply)

    def put_group(self, name: str = "web", **fields: object) -> Any:
        return self.control("put-node-groups", groups=[{"name": name, **fields}])[name]


def asg_tag(asg: str, key: str, value: str = "v") -> dict[str, object]:
    return {
        "ResourceId": asg,
        "ResourceType": "auto-scaling-group",
        "Key": key,
        "Value": value,
        "PropagateAtLaunch": False,
    }


def pages(client: Any, action: str, **request: object) -> list[Any]:
    return list(client.get_paginator(action).paginate(**request))


@contextmanager
def refused(code: str, status: int = 400) -> Iterator[None]:
    with pytest.raises(ClientError) as caught:
        yield
    response = caught.value.response
    assert (response["Error"]["Code"], response["ResponseMetadata"]["HTTPStatusCode"]) == (code, status)


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
