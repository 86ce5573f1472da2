"""Takes one AWS call through the log, latency and faults to moto."""

import time
from dataclasses import dataclass, field

from moto.core.exceptions import ServiceException

from aws import errors, replies, wire
from aws.account import REGION, Account
from aws.autoscaling import AutoScaling
from aws.credentials import Sts, pod_identity_credentials
from aws.ec2 import Ec2
from aws.eks import Eks
from aws.errors import AwsError
from aws.faults import Faults
from aws.handler import Handler
from aws.paging import Paging
from aws.role import Role
from loopback import Exchange, Reply

HANDLERS: dict[str, type[Handler]] = {"eks": Eks, "autoscaling": AutoScaling, "ec2": Ec2, "sts": Sts}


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
        self.role: Role | None = None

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
        fault, gate = self.faults.striking(request)
        effect = fault.effect if fault else None
        if self.latency_seconds:
            time.sleep(self.latency_seconds)
        if effect == "throttle":
            return replies.encode(request, errors.throttled(service))
        if effect == "deny":
            return replies.encode(request, errors.denied(service, request.action))
        if fault and fault.code:
            return replies.encode(request, errors.with_code(fault.code))
        if effect == "refuse":
            return replies.encode(request, errors.invalid(service, "The request is not valid"))
        if effect == "error":
            return replies.encode(request, errors.internal(service))
        if effect == "hang":
            gate.wait()
            return None
        if effect == "hold-before" and not gate.wait():
            return None
        try:
            reply = self._apply(request)
        except ServiceException as error:
            reply = replies.encode(request, error)
        if effect == "hold-after" and not gate.wait():
            return None
        return replies.encode(request, errors.internal(service)) if effect == "lose-reply" else reply

    def _apply(self, request: wire.Request) -> Reply:
        handler = HANDLERS[request.service]
        if request.action not in handler.ACTIONS:
            raise AwsError("InvalidAction", f"The sandbox does not serve {request.action}")
        if request.action != "AssumeRoleWithWebIdentity" and request.signed_for != request.service:
            raise AwsError("SignatureDoesNotMatch", f"Credential should be scoped to '{request.service}'", 403)
        if self.role and not self.role.allows(request):
            raise errors.denied(request.service, request.action)
        if request.service == "eks" and request.region != REGION:
            raise AwsError("ResourceNotFoundException", f"No cluster found in {request.region}.", 404)
        with self.account.lock:
            return handler(self.account, self.paging, request).answer()
