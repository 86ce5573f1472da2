"""Runs one call through moto's handler for its service."""

from collections.abc import Iterable
from typing import Any, ClassVar

from moto.core.request import Request as MotoRequest
from moto.core.responses import ActionResult, BaseResponse
from moto.core.utils import camelcase_to_underscores

from aws import replies, wire
from aws.account import Account
from aws.errors import invalid
from aws.paging import Paging
from loopback import Reply


class Handler(BaseResponse):
    """Goes before one of moto's handlers among a class's bases. The class overrides the actions that need more."""

    ACTIONS: ClassVar[tuple[str, ...]]

    def __init__(self, account: Account, paging: Paging, request: wire.Request) -> None:
        super().__init__()
        self.account, self.paging, self.request = account, paging, request
        self.omitted_member: str | None = None

    def answer(self) -> Reply:
        sent = self.request.exchange
        url = f"http://sandbox{sent.path}"
        try:
            self.setup_class(MotoRequest.from_primitives(sent.command, url, sent.headers, sent.body))
        except ValueError as error:
            raise invalid(self.request.service, str(error)) from error
        outcome = getattr(self, camelcase_to_underscores(self._get_action()))()
        return replies.encode(self.request, outcome.result, self.omitted_member)

    def parse_parameters(self, request: MotoRequest) -> None:
        self.params = wire.decode(self.request)

    def page(self, member: str, items: Iterable[tuple[str, Any]], limit: int) -> ActionResult:
        name = "nextToken" if self.request.service == "eks" else "NextToken"
        page, token = self.paging.page(items, self.request.params.get(name), limit)
        return ActionResult({member: page, name: token})


def unwrap(result: ActionResult, member: str) -> Any:
    members: Any = result.result
    return members[member]
