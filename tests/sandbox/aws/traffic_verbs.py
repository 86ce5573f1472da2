"""Control verbs that watch and disturb AWS calls."""

from aws.faults import Effect, Fault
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

    def fault(
        self,
        effect: Effect,
        action: str | None = None,
        contains: str | None = None,
        times: int | None = None,
        rate: float = 1,
    ) -> dict[str, int]:
        actions = {name for handler in HANDLERS.values() for name in handler.ACTIONS}
        if action is not None and action not in actions:
            raise Misuse(f"unknown action {action!r}; the known ones are {sorted(actions)}")
        if rate > 1:
            raise Misuse("rate must be between 0 and 1")
        return {"id": self._aws.faults.add(Fault(effect, action, contains, times, rate))}

    def held(self) -> int:
        return self._aws.faults.gate.waiting

    def clear_faults(self, drop: bool = False) -> None:
        self._aws.faults.clear(drop)
