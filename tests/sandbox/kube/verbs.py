"""Control verbs for the Kubernetes side."""

import itertools
from dataclasses import asdict
from typing import Literal

from kube.cluster import Cluster
from kube.faults import Effect, Fault
from kube.proxy import Proxy
from verbs import Misuse


class KubeVerbs:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._ids = itertools.count(1)
        self._proxies: dict[int, Proxy] = {}

    def restart_apiserver(self, issuer: str | None = None) -> None:
        self._cluster.issuer = issuer or self._cluster.issuer
        self._cluster.restart_api_server()

    def start_scheduler(self) -> None:
        self._cluster.start_scheduler()

    def kube_proxy(self) -> dict[str, object]:
        id, proxy = next(self._ids), Proxy(self._cluster)
        self._proxies[id] = proxy
        return {"id": id, "server": proxy.url}

    def kube_fault(
        self,
        id: int,
        effect: Effect | Literal["none"],
        method: str | None = None,
        path_contains: str = "",
        name: str | None = None,
        writes: bool = False,
        skip: int = 0,
        drop: bool = False,
    ) -> None:
        if effect == "none":
            self._proxy(id).clear_faults(drop)
        elif drop:
            raise Misuse('drop goes only with the effect "none"')
        else:
            self._proxy(id).add_fault(Fault(effect, method, path_contains, name, writes, skip))

    def kube_held(self, id: int) -> int:
        return self._proxy(id).gate.waiting

    def kube_calls(self, id: int) -> list[dict[str, object]]:
        return [asdict(call) for call in list(self._proxy(id).calls)]

    def _proxy(self, id: int) -> Proxy:
        if id not in self._proxies:
            raise Misuse(f"no proxy has the id {id}")
        return self._proxies[id]
