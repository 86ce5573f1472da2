"""Decides which AWS calls go wrong."""

import random
import threading
from dataclasses import dataclass, field
from typing import Literal

from aws.wire import Request
from gate import Gate

Effect = Literal["throttle", "deny", "refuse", "error", "hold-before", "hold-after", "lose-reply"]


@dataclass
class Fault:
    effect: Effect
    action: str | None
    contains: str | None
    times: int | None
    rate: float
    dice: random.Random = field(default_factory=random.Random)

    def strikes(self, request: Request) -> bool:
        if self.times == 0 or (request.action != self.action if self.action else request.service == "sts"):
            return False
        if self.contains is not None and not any(self.contains in value for value in request.params.values()):
            return False
        if self.dice.random() >= self.rate:
            return False
        if self.times is not None:
            self.times -= 1
        return True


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

    def effect_on(self, request: Request) -> tuple[Effect | None, Gate]:
        """The oldest fault that strikes wins."""
        with self._lock:
            return next((fault.effect for fault in self._faults if fault.strikes(request)), None), self.gate

    def clear(self, drop: bool) -> None:
        with self._lock:
            self._faults.clear()
            self.gate.open(drop)
            self.gate = Gate()
