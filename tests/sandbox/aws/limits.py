"""The tag limit, which moto lacks for ASGs and applies to `aws:` tags too in EC2."""

from collections.abc import Iterable

MAX_TAGS = 50


def over_tag_limit(keys: Iterable[str]) -> bool:
    return len({key for key in keys if not key.startswith("aws:")}) > MAX_TAGS
