"""The tag limit, which moto lacks for ASGs and applies to `aws:` tags too in EC2."""

from collections.abc import Iterable

from verbs import Misuse

MAX_TAGS = 50


def over_tag_limit(keys: Iterable[str]) -> bool:
    return len({key for key in keys if not key.startswith("aws:")}) > MAX_TAGS


def check_tag_limit(keys: Iterable[str]) -> None:
    """Keeps a verb from arranging what AWS would refuse."""
    if over_tag_limit(keys):
        raise Misuse(f"AWS allows no more than {MAX_TAGS} tags on a resource")
