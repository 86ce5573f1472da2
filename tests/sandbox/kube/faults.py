"""Decides which requests to the API server go wrong."""

import json
import re
from dataclasses import dataclass
from typing import Literal

Effect = Literal["cut", "hold-before", "hold-after", "error", "forbid", "break-watch"]

OBJECT_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/[^/]+/)?[^/]+(?:/(?P<name>[^/]+))?")
WATCH = re.compile(r"[?&]watch=(true|1)(&|$)")


@dataclass
class Call:
    method: str
    path: str
    name: str | None
    """Of the object, unless the request is for a collection."""
    started: float
    status: int | None = None
    """0 if the connection was closed without an answer."""


@dataclass
class Fault:
    effect: Effect
    method: str | None
    path_contains: str
    name: str | None
    writes: bool
    skip: int
    seen: int = 0

    def matches(self, call: Call) -> bool:
        return (
            (self.method is None or self.method.upper() == call.method)
            and self.path_contains in call.path
            and self.name in (None, call.name)
            and not (self.writes and call.method == "GET")
            and (self.effect != "break-watch" or WATCH.search(call.path) is not None)
        )


def object_name(path: str, body: bytes) -> str | None:
    """From the path, or from the body of a request that makes the object."""
    if (match := OBJECT_PATH.match(path.partition("?")[0])) and match["name"]:
        return match["name"]
    try:
        return str(json.loads(body)["metadata"]["name"])
    except (ValueError, LookupError, TypeError):
        return None
