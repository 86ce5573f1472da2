"""A threaded HTTP/1.1 server on a free loopback port."""

import json
import socketserver
import ssl
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes

    @staticmethod
    def json(status: int, value: object) -> "Reply":
        return Reply(status, {"Content-Type": "application/json"}, json.dumps(value).encode())


class Exchange(BaseHTTPRequestHandler):
    """One request, and the means to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"
    body: bytes

    def reply(self, reply: Reply | None) -> None:
        """Sends the reply in one write, or hangs up if there is none."""
        if reply is None:
            self.close_connection = True
        else:
            headers = {**reply.headers, "Content-Length": str(len(reply.body))}
            self.wfile.write(head(reply.status, headers) + reply.body)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self) -> None:
        self.body = self._read_body()
        self.server.answer(self)

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self._read_exactly(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self._read_exactly(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _read_exactly(self, size: int) -> bytes:
        data = self.rfile.read(size)
        # Half a form is still a valid form, and must not be applied.
        if len(data) < size:
            raise ConnectionAbortedError
        return data

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer


def head(status: int, headers: dict[str, str]) -> bytes:
    lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


# Not http.server's own server, which looks its name up in DNS.
class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 4096

    def __init__(self, answer: Callable[[Exchange], None], tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Exchange)
        self.answer = answer
        self.port: int = self.socket.getsockname()[1]
        if tls:
            # The handshake is left to the connection's thread, where a stalled client holds up nobody else.
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Tests kill clients in mid-call on purpose.
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)
