"""Decides which AWS calls go wrong."""

import random
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from aws.wire import Request
from gate import Gate

Effect = Literal["throttle", "deny", "refuse", "error", "hang", "hold-before", "hold-after", "lose-reply"]

GROUP_NAME = re.compile(
    r"nodegroupName|AutoScalingGroupNames\.member\.\d+|Tags\.member\.\d+\.ResourceId|Filter\.\d+\.Value\.\d+"
)
TAG_KEY = re.compile(r"(Tags\.member|Tag)\.\d+\.Key")
FILTER_NAME = re.compile(r"(Filters\.member|Filter)\.\d+\.Name")


@dataclass
class Fault:
    effect: Effect
    action: str | None
    contains: str | None
    times: int | None
    rate: float
    code: str | None
    tag_key: str | None
    filtered: bool | None
    group_names: Callable[[], set[str]] | None
    """Asked at each call, since the group may get its ASG after the fault is set."""
    dice: random.Random = field(default_factory=random.Random)

    def strikes(self, request: Request) -> bool:
        if self.times == 0 or not self._selects(request) or self.dice.random() >= self.rate:
            return False
        if self.times is not None:
            self.times -= 1
        return True

    def _selects(self, request: Request) -> bool:
        return (
            (request.action == self.action if self.action else request.service != "sts")
            and (self.contains is None or any(self.contains in value for value in request.params.values()))
            and (self.tag_key is None or self.tag_key in _values(request, TAG_KEY))
            and (self.filtered is None or self.filtered == bool(_values(request, FILTER_NAME)))
            and (self.group_names is None or bool(self.group_names() & _values(request, GROUP_NAME)))
        )


def _values(request: Request, parameter: re.Pattern[str]) -> set[str]:
    return {value for name, value in request.params.items() if parameter.fullmatch(name)}


class Faults:
    def __init__(self) -> None:
        self.gate = Gate()
        self._lock = threading.Lock()
        self._faults: list[Fault] = []
        self._last_id = 0

    def add(self, fault: Fault) -> int:
        with self._lock:
            self._last_id += 1
            # A seed of its own, or two faults of the same rate would always roll alike.
            fault.dice.seed(self._last_id)
            self._faults.append(fault)
            return self._last_id

    def striking(self, request: Request) -> tuple[Fault | None, Gate]:
        """The oldest fault that strikes wins."""
        with self._lock:
            return next((fault for fault in self._faults if fault.strikes(request)), None), self.gate

    def clear(self, drop: bool) -> None:
        with self._lock:
            self._faults.clear()
            self.gate.open(drop)
            self.gate = Gate()
