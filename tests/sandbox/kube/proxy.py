"""A reverse proxy that breaks one client's way to the API server."""

import ssl
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse
from typing import Literal

from gate import Gate
from kube.cluster import Cluster
from loopback import Exchange, Reply, Server, head

Effect = Literal["cut", "hold-before", "hold-after", "error"]

PER_HOP_HEADERS = {"connection", "content-length", "expect", "host", "keep-alive", "transfer-encoding"}
INTERNAL_ERROR = {
    "kind": "Status",
    "apiVersion": "v1",
    "metadata": {},
    "status": "Failure",
    "message": "Internal error occurred: injected by the sandbox",
    "reason": "InternalError",
    "code": 500,
}


@dataclass
class Call:
    method: str
    path: str
    started: float
    status: int | None = None
    """0 if the connection was closed without an answer."""


@dataclass
class Fault:
    effect: Effect
    method: str | None
    path_contains: str
    skip: int
    seen: int = 0

    def matches(self, call: Call) -> bool:
        return (self.method is None or self.method.upper() == call.method) and self.path_contains in call.path


class Proxy:
    def __init__(self, cluster: Cluster) -> None:
        self.calls: list[Call] = []
        self.gate = Gate()
        self._cluster = cluster
        self._lock = threading.Lock()
        self._faults: list[Fault] = []
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cluster.certificates.server, cluster.certificates.server_key)
        self.url = f"https://127.0.0.1:{Server(self._answer, tls).port}"

    def add_fault(self, fault: Fault) -> None:
        with self._lock:
            self._faults.append(fault)

    def clear_faults(self, drop: bool) -> None:
        with self._lock:
            self._faults.clear()
            self.gate.open(drop)
            self.gate = Gate()

    def _answer(self, exchange: Exchange) -> None:
        call = Call(exchange.command, exchange.path, time.time())
        effect, gate = self._admit(call)
        try:
            if effect == "error":
                call.status = 500
                exchange.reply(Reply.json(500, INTERNAL_ERROR))
                return
            if effect in ("cut", "hold-before"):
                _wait_at(gate)
            self._forward(exchange, call, gate if effect == "hold-after" else None)
        except (OSError, HTTPException):
            call.status = call.status or 0
            exchange.reply(None)

    def _admit(self, call: Call) -> tuple[Effect | None, Gate]:
        with self._lock:
            self.calls.append(call)
            for fault in self._faults:
                if fault.matches(call):
                    fault.seen += 1
                    if fault.seen > fault.skip:
                        return fault.effect, self.gate
            return None, self.gate

    def _forward(self, exchange: Exchange, call: Call, hold_after: Gate | None) -> None:
        # A connection per request: a kept one would be stale after the API server restarts.
        with closing(self._cluster.connect()) as upstream:
            upstream.request(call.method, call.path, exchange.body or None, _end_to_end(exchange.headers.items()))
            response = upstream.getresponse()
            if hold_after:
                _wait_at(hold_after)
            self._wait_while_cut(call)
            call.status = response.status
            headers = _end_to_end(response.getheaders())
            if response.chunked:
                exchange.wfile.write(head(response.status, {**headers, "Transfer-Encoding": "chunked"}))
                self._stream(response, exchange, call)
            else:
                exchange.reply(Reply(response.status, headers, response.read()))

    def _stream(self, response: HTTPResponse, exchange: Exchange, call: Call) -> None:
        while True:
            try:
                chunk = response.read1(65536)
            finally:
                # Behind a cut, not even the news that the stream broke gets through.
                self._wait_while_cut(call)
            exchange.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            if not chunk:
                return

    def _wait_while_cut(self, call: Call) -> None:
        with self._lock:
            gate = self.gate
            # A cut with `skip` begins at the first request that it stops, so the skipped ones are answered.
            cut = any(
                fault.effect == "cut" and fault.matches(call) and (fault.skip == 0 or fault.seen > fault.skip)
                for fault in self._faults
            )
        if cut:
            _wait_at(gate)


def _wait_at(gate: Gate) -> None:
    if not gate.wait():
        raise ConnectionAbortedError


def _end_to_end(headers: list[tuple[str, str]]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, value in headers:
        if name.lower() not in PER_HOP_HEADERS:
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined
