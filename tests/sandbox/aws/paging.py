"""Cuts listings into pages."""

import base64
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from aws.errors import AwsError

Item = TypeVar("Item")

TOKEN_PREFIX = "+/="
"""Real tokens hold these characters, which a client has to escape."""


@dataclass
class Paging:
    size: int | None = None
    empty_first_page: bool = False

    def page(self, items: Iterable[tuple[str, Item]], token: str | None, limit: int) -> tuple[list[Item], str | None]:
        """Takes items sorted by key. The token names a key, so a deletion between pages skips nothing."""
        if token is None and self.empty_first_page:
            return [], TOKEN_PREFIX
        after = last_key(token)
        limit = min(limit, self.size or limit)
        found = list(itertools.islice((item for item in items if item[0] > after), limit + 1))
        next_token = TOKEN_PREFIX + base64.b64encode(found[limit - 1][0].encode()).decode() if found[limit:] else None
        return [item for _, item in found[:limit]], next_token


def last_key(token: str | None) -> str:
    if token is None:
        return ""
    try:
        if not token.startswith(TOKEN_PREFIX):
            raise ValueError(token)
        return base64.b64decode(token.removeprefix(TOKEN_PREFIX), validate=True).decode()
    except ValueError:
        raise AwsError("InvalidNextToken", f"The token '{token}' is invalid.") from None
