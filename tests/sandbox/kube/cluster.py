"""Starts etcd and kube-apiserver on loopback, and kube-scheduler if a test asks for it."""

import json
import platform
import random
import re
import secrets
import ssl
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from keeper import Keeper
from kube.certificates import Certificates

START_SECONDS = 180
PORT_ATTEMPTS = 10
# Below the range that the kernel hands out, so that no outgoing connection takes the port during a restart.
PORTS = range(20000, 32000)


class StartError(Exception):
    pass


class Cluster:
    def __init__(self, keeper: Keeper, etcd: str, api_server: str, issuer: str) -> None:
        self.issuer = issuer
        self.certificates = Certificates(keeper.folder)
        self.kubeconfig = keeper.folder / "kubeconfig"
        self.admin_token = secrets.token_hex(16)
        self._keeper = keeper
        self._etcd = etcd
        self._api_server = api_server
        self._trust = ssl.create_default_context(cafile=self.certificates.authority)
        self._etcd_address = ""
        self._port = 0

    @property
    def url(self) -> str:
        return f"https://127.0.0.1:{self._port}"

    def connect(self, timeout: float | None = None) -> HTTPSConnection:
        return HTTPSConnection("127.0.0.1", self._port, context=self._trust, timeout=timeout)

    def start(self) -> None:
        self._start_etcd()
        for attempt in range(1, PORT_ATTEMPTS + 1):
            self._port = random.choice(PORTS)
            try:
                self.restart_api_server()
                break
            except StartError as error:
                if attempt == PORT_ATTEMPTS or "address already in use" not in str(error):
                    raise
        self._write_kubeconfig()

    def restart_api_server(self) -> None:
        tokens = self._keeper.folder / "tokens.csv"
        tokens.write_text(f"{self.admin_token},admin,admin,system:masters\n")
        command = [
            self._api_server,
            f"--etcd-servers=http://{self._etcd_address}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self._port}",
            # The endpoint reconciler refuses a loopback address.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.certificates.server}",
            f"--tls-private-key-file={self.certificates.server_key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            f"--service-account-issuer={self.issuer}",
            f"--service-account-key-file={self.certificates.service_account_key}",
            f"--service-account-signing-key-file={self.certificates.service_account_key}",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--enable-admission-plugins=PodSecurity",
            # No controller manager runs, so nothing would lift a new node's not-ready taint or create a
            # namespace's default service account.
            "--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
        ]
        self._keeper.start("kube-apiserver", command, {})
        self._wait_for("kube-apiserver", self._api_server_ready)

    def start_scheduler(self) -> None:
        command = [
            # The package that has the API server has the scheduler too.
            str(Path(self._api_server).with_name("kube-scheduler")),
            f"--kubeconfig={self.kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]
        self._keeper.start("kube-scheduler", command, {})
        self._wait_for("kube-scheduler", lambda: "Starting Kubernetes Scheduler" in self._keeper.log("kube-scheduler"))

    def _start_etcd(self) -> None:
        command = [
            self._etcd,
            f"--data-dir={self._keeper.folder / 'etcd'}",
            # The kernel picks the ports, so they cannot be taken. A single member never uses what it advertises.
            "--listen-client-urls=http://127.0.0.1:0",
            "--advertise-client-urls=http://127.0.0.1:0",
            "--listen-peer-urls=http://127.0.0.1:0",
            "--initial-advertise-peer-urls=http://127.0.0.1:0",
            "--initial-cluster=default=http://127.0.0.1:0",
            "--enable-grpc-gateway=false",
            "--unsafe-no-fsync",
            # The API server cannot ask an etcd this old for progress. Untold, its watch cache lags on quiet
            # resources, and a watch without a resource version times out.
            "--experimental-watch-progress-notify-interval=1s",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        ]
        # etcd 3.4 starts on Arm only when told to.
        environment = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() in ("arm64", "aarch64") else {}
        self._keeper.start("etcd", command, environment)
        self._wait_for("etcd", self._find_etcd)

    def _find_etcd(self) -> bool:
        if serving := re.search(r"serving insecure client requests on (127\.0\.0\.1:\d+),", self._keeper.log("etcd")):
            self._etcd_address = serving[1]
        return serving is not None

    def _api_server_ready(self) -> bool:
        # Whatever else may hold the port is left alone: the server logs this line only once the port is its own.
        if "Serving securely on" not in self._keeper.log("kube-apiserver"):
            return False
        # Readiness does not wait for the built-in namespaces.
        return all(map(self._answers, ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system")))

    def _answers(self, path: str) -> bool:
        try:
            with closing(self.connect(timeout=5)) as connection:
                connection.request("GET", path, headers={"Authorization": f"Bearer {self.admin_token}"})
                return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False

    def _wait_for(self, name: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            running = self._keeper.running(name)
            if not running or time.monotonic() > deadline:
                what = f"was not ready after {START_SECONDS} s" if running else "exited"
                raise StartError(f"{name} {what}. Its log ends:\n{self._keeper.log(name)[-3000:]}")
            time.sleep(0.1)

    def _write_kubeconfig(self) -> None:
        cluster = {"server": self.url, "certificate-authority": str(self.certificates.authority)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.admin_token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
        }
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(json.dumps(config, indent=2))
