"""A reverse proxy that breaks one client's way to the API server."""

import json
import socket
import ssl
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPException, HTTPResponse

from gate import Gate
from kube.cluster import Cluster
from kube.faults import Call, Effect, Fault, object_name
from loopback import Exchange, Reply, Server, head

PER_HOP_HEADERS = {"connection", "content-length", "expect", "host", "keep-alive", "transfer-encoding"}
FAILURE = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
INTERNAL_ERROR = {
    **FAILURE,
    "message": "Internal error occurred: injected by the sandbox",
    "reason": "InternalError",
    "code": 500,
}
FORBIDDEN = {**FAILURE, "message": "forbidden: injected by the sandbox", "reason": "Forbidden", "code": 403}
REFUSALS = {"error": Reply.json(500, INTERNAL_ERROR), "forbid": Reply.json(403, FORBIDDEN)}
CHUNKED = {"Transfer-Encoding": "chunked"}


@dataclass(eq=False)
class Stream:
    call: Call
    upstream: socket.socket
    broken: bool = False

    def interrupt(self) -> None:
        self.broken = True
        # Below TLS, whose state belongs to the thread that is reading.
        with suppress(OSError):
            socket.socket.shutdown(self.upstream, socket.SHUT_RDWR)


class Proxy:
    def __init__(self, cluster: Cluster) -> None:
        self.calls: list[Call] = []
        self.gate = Gate()
        self._cluster = cluster
        self._lock = threading.Lock()
        self._faults: list[Fault] = []
        self._streams: set[Stream] = set()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cluster.certificates.server, cluster.certificates.server_key)
        self.url = f"https://127.0.0.1:{Server(self._answer, tls).port}"

    def add_fault(self, fault: Fault) -> None:
        with self._lock:
            self._faults.append(fault)
            self._break_streams()

    def clear_faults(self, drop: bool) -> None:
        with self._lock:
            self._faults.clear()
            self.gate.open(drop)
            self.gate = Gate()

    def _answer(self, exchange: Exchange) -> None:
        call = Call(exchange.command, exchange.path, object_name(exchange.path, exchange.body), time.time())
        effect, gate = self._admit(call)
        try:
            if refusal := REFUSALS.get(effect or ""):
                call.status = refusal.status
                exchange.reply(refusal)
                return
            if effect == "break-watch":
                call.status = 200
                exchange.wfile.write(head(200, {"Content-Type": "application/json", "Connection": "close", **CHUNKED}))
                _end_with_error(exchange)
                exchange.reply(None)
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
            stream = Stream(call, upstream.sock)
            response = upstream.getresponse()
            if hold_after:
                _wait_at(hold_after)
            self._wait_while_cut(call)
            call.status = response.status
            headers = _end_to_end(response.getheaders())
            if response.chunked:
                exchange.wfile.write(head(response.status, headers | CHUNKED))
                self._stream(response, exchange, stream)
            else:
                exchange.reply(Reply(response.status, headers, response.read()))

    def _stream(self, response: HTTPResponse, exchange: Exchange, stream: Stream) -> None:
        with self._lock:
            self._streams.add(stream)
            self._break_streams()
        try:
            self._relay(response, exchange, stream.call)
        except (OSError, HTTPException):
            if not stream.broken:
                raise
            _end_with_error(exchange)
        finally:
            with self._lock:
                self._streams.remove(stream)

    def _break_streams(self) -> None:
        # A fault with `skip` spares the watches that are open.
        breaking = [fault for fault in self._faults if fault.effect == "break-watch" and fault.skip == 0]
        for stream in self._streams:
            if any(fault.matches(stream.call) for fault in breaking):
                stream.interrupt()

    def _relay(self, response: HTTPResponse, exchange: Exchange, call: Call) -> None:
        while True:
            try:
                chunk = response.read1(65536)
            finally:
                # Behind a cut, not even the news that the stream broke gets through.
                self._wait_while_cut(call)
            exchange.wfile.write(_framed(chunk))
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


def _framed(chunk: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(chunk), chunk)


def _end_with_error(exchange: Exchange) -> None:
    event = json.dumps({"type": "ERROR", "object": INTERNAL_ERROR}) + "\n"
    exchange.wfile.write(_framed(event.encode()) + _framed(b""))


def _wait_at(gate: Gate) -> None:
    if not gate.wait():
        raise ConnectionAbortedError


def _end_to_end(headers: list[tuple[str, str]]) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, value in headers:
        if name.lower() not in PER_HOP_HEADERS:
            joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined
