"""Takes one AWS call through the log, latency and faults to its service."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from aws import errors, wire
from aws.account import Account, Shape
from aws.autoscaling import AutoScaling
from aws.credentials import Sts, pod_identity_credentials
from aws.ec2 import Ec2
from aws.eks import Eks
from aws.errors import AwsError
from aws.faults import Faults
from aws.paging import Paging
from loopback import Exchange, Reply


@dataclass
class Call:
    service: str
    action: str
    access_key: str
    params: dict[str, str]
    started: float = field(default_factory=time.time)
    outcome: tuple[float, int] | None = None
    """When it ended and with what status: 0 if it was dropped unanswered."""


class StandIn:
    def __init__(self) -> None:
        self.account = Account()
        self.paging = Paging()
        self.faults = Faults()
        self.calls: list[Call] = []
        self.latency_seconds = 0.0
        services = {
            "eks": Eks(self.account, self.paging),
            "autoscaling": AutoScaling(self.account, self.paging),
            "ec2": Ec2(self.account, self.paging),
            "sts": Sts(),
        }
        self.actions: dict[tuple[str, str], Callable[[Shape], Shape]] = {
            (name, method.title().replace("_", "")): getattr(service, method)
            for name, service in services.items()
            for method in dir(service)
            if not method.startswith("_")
        }

    def answer(self, exchange: Exchange) -> Reply | None:
        request = wire.read(exchange)
        call = Call(request.service, request.action, request.access_key, request.params)
        self.calls.append(call)
        reply = self._suffer(request)
        # Noted before the reply leaves, so that a client that has its answer never finds the call in flight.
        call.outcome = time.time(), reply.status if reply else 0
        return reply

    def pod_identity(self, token: str) -> Reply:
        now = time.time()
        self.calls.append(Call("pod-identity", "GetCredentials", "", {"token": token}, now, (now, 200)))
        return Reply.json(200, pod_identity_credentials())

    def _suffer(self, request: wire.Request) -> Reply | None:
        service = request.service
        effect, gate = self.faults.effect_on(request)
        if self.latency_seconds:
            time.sleep(self.latency_seconds)
        if effect == "throttle":
            return wire.encode_error(service, errors.throttled(service))
        if effect == "deny":
            return wire.encode_error(service, errors.denied(service, request.action))
        if effect == "error":
            return wire.encode_error(service, errors.internal(service))
        if effect == "hold-before" and not gate.wait():
            return None
        try:
            reply = wire.encode(request, self._apply(request))
        except AwsError as error:
            reply = wire.encode_error(service, error)
        if effect == "hold-after" and not gate.wait():
            return None
        return wire.encode_error(service, errors.internal(service)) if effect == "lose-reply" else reply

    def _apply(self, request: wire.Request) -> Shape:
        action = self.actions.get((request.service, request.action))
        if action is None:
            raise AwsError("InvalidAction", f"The sandbox does not serve {request.action}")
        if request.action != "AssumeRoleWithWebIdentity" and request.signed_for != request.service:
            raise AwsError("SignatureDoesNotMatch", f"Credential should be scoped to '{request.service}'", 403)
        decoded = wire.decode(request)
        with self.account.lock:
            return action(decoded)
