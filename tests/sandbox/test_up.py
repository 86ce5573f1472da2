import json
import ssl
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path

import pytest

from driver import Driver, eventually

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


class Sandbox:
    def __init__(self, *options: str) -> None:
        command = [sys.executable, str(Path(__file__).with_name("launch.py")), "up", *options]
        self.launcher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.launcher.stdout
        self.info = json.loads(self.launcher.stdout.readline())
        self.control = Driver(self.info["aws"]).control

    def kube(self, method: str, path: str, body: object = None, server: str = "", token: str = "") -> HTTPResponse:
        trust = ssl.create_default_context(cafile=self.info["caFile"])
        address = (server or self.info["server"]).removeprefix("https://")
        connection = HTTPSConnection(address, context=trust, timeout=30)
        headers = {"Authorization": f"Bearer {token or self.info['adminToken']}", "Content-Type": "application/json"}
        connection.request(method, path, json.dumps(body) if body else None, headers)
        return connection.getresponse()

    def create(self, name: str, server: str = "") -> int:
        return self.kube("POST", CONFIG_MAPS, {"metadata": {"name": name}}, server).status

    def exists(self, name: str) -> bool:
        return self.kube("GET", f"{CONFIG_MAPS}/{name}").status == 200

    def issuer(self) -> object:
        return json.load(self.kube("GET", "/.well-known/openid-configuration"))["issuer"]

    def is_gone(self) -> bool:
        processes = subprocess.check_output(["ps", "-A", "-ww", "-o", "args"], text=True)
        return self.info["dir"] not in processes and not Path(self.info["dir"]).exists()


@pytest.fixture(scope="module")
def sandbox() -> Iterator[Sandbox]:
    sandbox = Sandbox()
    yield sandbox
    sandbox.launcher.communicate()
    assert sandbox.launcher.returncode == 0
    assert sandbox.is_gone()


def test_a_killed_launcher_leaves_nothing_behind() -> None:
    sandbox = Sandbox()
    assert not sandbox.is_gone()
    sandbox.launcher.kill()
    sandbox.launcher.wait()
    eventually(sandbox.is_gone)


def test_a_service_account_token_is_subject_to_rbac(sandbox: Sandbox) -> None:
    accounts = "/api/v1/namespaces/default/serviceaccounts"
    sandbox.kube("POST", accounts, {"metadata": {"name": "robot"}})
    token = json.load(sandbox.kube("POST", f"{accounts}/robot/token", {"spec": {}}))["status"]["token"]
    assert sandbox.kube("GET", CONFIG_MAPS, server=sandbox.control("kube-proxy")["server"], token=token).status == 403


def test_pod_security_is_enforced(sandbox: Sandbox) -> None:
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    sandbox.kube("POST", "/api/v1/namespaces", {"metadata": {"name": "strict", "labels": labels}})
    pod = {"metadata": {"name": "lax"}, "spec": {"containers": [{"name": "lax", "image": "none"}]}}
    assert b"violates PodSecurity" in sandbox.kube("POST", "/api/v1/namespaces/strict/pods", pod).read()


def test_a_restart_keeps_the_data(sandbox: Sandbox) -> None:
    sandbox.create("kept")
    sandbox.control("restart-apiserver")
    assert sandbox.exists("kept")


def test_a_cut_silences_an_open_watch(sandbox: Sandbox) -> None:
    proxy = sandbox.control("kube-proxy")
    watch = sandbox.kube("GET", f"{CONFIG_MAPS}?watch=1&fieldSelector=metadata.name=seen", server=proxy["server"])
    sandbox.control("kube-fault", id=proxy["id"], effect="cut")
    sandbox.create("seen")
    eventually(lambda: sandbox.control("kube-held", id=proxy["id"]) == 1)
    sandbox.control("kube-fault", id=proxy["id"], effect="none")
    assert json.loads(watch.readline())["type"] == "ADDED"


@pytest.mark.parametrize("effect", ["cut", "hold-before", "hold-after"])
def test_a_dropped_write_is_applied_only_if_held_after(sandbox: Sandbox, effect: str) -> None:
    proxy = sandbox.control("kube-proxy")
    sandbox.control("kube-fault", id=proxy["id"], effect=effect, method="POST", pathContains="configmaps", skip=1)
    assert sandbox.create(f"{effect}-skipped", proxy["server"]) == 201
    with ThreadPoolExecutor() as pool:
        write = pool.submit(sandbox.create, effect, proxy["server"])
        eventually(lambda: sandbox.control("kube-held", id=proxy["id"]) == 1)
        sandbox.control("kube-fault", id=proxy["id"], effect="none", drop=True)
    assert isinstance(write.exception(), OSError)
    assert sandbox.exists(effect) == (effect == "hold-after")
    assert [call["status"] for call in sandbox.control("kube-calls", id=proxy["id"])] == [201, 0]


def test_an_injected_error_is_not_applied(sandbox: Sandbox) -> None:
    proxy = sandbox.control("kube-proxy")
    sandbox.control("kube-fault", id=proxy["id"], effect="error")
    assert sandbox.create("failed", proxy["server"]) == 500
    assert not sandbox.exists("failed")


def test_a_request_can_be_forbidden(sandbox: Sandbox) -> None:
    proxy = sandbox.control("kube-proxy")
    sandbox.control("kube-fault", id=proxy["id"], effect="forbid", pathContains="/nodes")
    reply = sandbox.kube("GET", "/api/v1/nodes", server=proxy["server"])
    assert (reply.status, json.load(reply)["reason"]) == (403, "Forbidden")
    assert sandbox.create("allowed", proxy["server"]) == 201


def test_writes_to_one_object_can_fail(sandbox: Sandbox) -> None:
    proxy = sandbox.control("kube-proxy")
    server = proxy["server"]
    sandbox.control("kube-fault", id=proxy["id"], effect="error", name="one", writes=True)
    assert (sandbox.create("one", server), sandbox.create("one-more", server), sandbox.create("one")) == (500, 201, 201)
    assert sandbox.kube("GET", f"{CONFIG_MAPS}/one", server=server).status == 200
    assert sandbox.kube("DELETE", f"{CONFIG_MAPS}/one", server=server).status == 500
    assert sandbox.kube("PATCH", "/apis/a.example/v1/things/one/status?force=true", server=server).status == 500


def test_open_and_new_watches_break_until_the_fault_is_cleared(sandbox: Sandbox) -> None:
    def watch() -> HTTPResponse:
        return sandbox.kube(
            "GET", f"{CONFIG_MAPS}?watch=true&fieldSelector=metadata.name=watched", server=proxy["server"]
        )

    proxy = sandbox.control("kube-proxy")
    sandbox.create("watched")
    first = watch()
    assert json.loads(first.readline())["type"] == "ADDED"
    sandbox.control("kube-fault", id=proxy["id"], effect="break-watch", pathContains="configmaps")
    for broken in (first, watch(), watch()):
        event = json.load(broken)
        assert (broken.status, event["type"], event["object"]["code"]) == (200, "ERROR", 500)
    assert json.load(sandbox.kube("GET", CONFIG_MAPS, server=proxy["server"]))["kind"] == "ConfigMapList"
    sandbox.control("kube-fault", id=proxy["id"], effect="none")
    assert json.loads(watch().readline())["type"] == "ADDED"


def test_the_issuer_is_no_eks_one_unless_chosen(sandbox: Sandbox) -> None:
    assert sandbox.issuer() == "https://kubernetes.default.svc"
    chosen = Sandbox("--issuer", "https://issuer.example/id/A")
    try:
        assert chosen.issuer() == "https://issuer.example/id/A"
        chosen.control("restart-apiserver", issuer="https://issuer.example/id/B")
        assert chosen.issuer() == "https://issuer.example/id/B"
    finally:
        chosen.launcher.communicate()
