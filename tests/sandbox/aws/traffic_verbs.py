"""Control verbs that watch and disturb AWS calls."""

from functools import partial
from typing import Any

from aws.account import DEFAULT_CLUSTER
from aws.faults import Effect, Fault
from aws.role import Role
from aws.stand_in import HANDLERS, StandIn
from verbs import Misuse


class TrafficVerbs:
    def __init__(self, aws: StandIn) -> None:
        self._aws = aws

    def calls(self, since: int = 0) -> list[dict[str, object]]:
        return [
            {
                "service": call.service,
                "action": call.action,
                "accessKey": call.access_key,
                "started": call.started,
                "ended": ended,
                "status": status,
                "params": call.params,
            }
            for call in self._aws.calls[since:]
            for ended, status in [call.outcome or (None, None)]
        ]

    def clear_calls(self) -> None:
        self._aws.calls.clear()

    def latency(self, ms: float) -> None:
        self._aws.latency_seconds = ms / 1000

    def credentials_lifetime(self, seconds: int) -> None:
        self._aws.account.credentials_seconds = seconds

    def page_size(self, size: int | None = None, empty_first_page: bool = False) -> None:
        if size == 0:
            raise Misuse("size must be 1 or more, or null")
        self._aws.paging.size = size
        self._aws.paging.empty_first_page = empty_first_page

    def role(self, policy: dict[str, Any] | None) -> None:
        self._aws.role = None if policy is None else Role(policy)

    def fault(
        self,
        effect: Effect,
        action: str | None = None,
        contains: str | None = None,
        group: str | None = None,
        tag_key: str | None = None,
        filtered: bool | None = None,
        code: str | None = None,
        times: int | None = None,
        rate: float = 1,
    ) -> dict[str, int]:
        actions = {name for handler in HANDLERS.values() for name in handler.ACTIONS}
        if action is not None and action not in actions:
            raise Misuse(f"unknown action {action!r}; the known ones are {sorted(actions)}")
        if rate > 1:
            raise Misuse("rate must be between 0 and 1")
        if code is not None and effect != "refuse":
            raise Misuse('code goes only with the effect "refuse"')
        names = None if group is None else partial(self._names_of, group)
        fault = Fault(effect, action, contains, times, rate, code, tag_key, filtered, names)
        return {"id": self._aws.faults.add(fault)}

    def held(self) -> int:
        return self._aws.faults.gate.waiting

    def clear_faults(self, drop: bool = False) -> None:
        self._aws.faults.clear(drop)

    def _names_of(self, group: str) -> set[str]:
        asg = self._aws.account.find_asg(DEFAULT_CLUSTER, group)
        return {group, asg.name} if asg else {group}
