"""The caller's IAM policy, judged by action alone."""

from fnmatch import fnmatchcase
from typing import Any

from aws.wire import Request
from verbs import Misuse


class Role:
    """Resources, conditions and Deny statements play no part."""

    def __init__(self, policy: dict[str, Any]) -> None:
        statements = _one_or_many(policy.get("Statement"))
        if not all(isinstance(statement, dict) for statement in statements):
            raise Misuse("policy.Statement: expected a statement, or a list of them")
        allowing = [statement for statement in statements if statement.get("Effect") == "Allow"]
        actions = [action for statement in allowing for action in _one_or_many(statement.get("Action"))]
        if not all(isinstance(action, str) for action in actions):
            raise Misuse("policy.Statement: each Allow needs an Action, or a list of them")
        self._allowed = [action.lower() for action in actions]

    def allows(self, request: Request) -> bool:
        # Neither call of STS needs a permission of the role.
        action = f"{request.service}:{request.action}".lower()
        return request.service == "sts" or any(fnmatchcase(action, allowed) for allowed in self._allowed)


def _one_or_many(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
