"""Calls a control verb with a JSON body. The verb's signature is its schema."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict


class Misuse(Exception):
    """A mistake in a test, answered with a 400."""


def find(verb: str, *owners: object) -> Callable[..., object]:
    for owner in owners:
        method = getattr(owner, verb.replace("-", "_"), None)
        if inspect.ismethod(method) and re.fullmatch(r"[a-z][a-z-]*", verb):
            return method
    raise Misuse(f"unknown verb {verb!r}")


def call(verb: Callable[..., object], body: object) -> object:
    hints = get_type_hints(verb)
    parameters = {_camel_case(name): value for name, value in inspect.signature(verb).parameters.items()}
    required = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
    fields = _check_fields(body, {name: hints[value.name] for name, value in parameters.items()}, required, "body")
    result = verb(**{parameters[name].name: value for name, value in fields.items()})
    return {} if hints["return"] is type(None) else result


def _camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def _check_fields(value: object, hints: dict[str, Any], required: set[str], path: str) -> dict[str, object]:
    if not isinstance(value, dict):
        raise Misuse(f"{path}: expected an object, not {value!r}")
    if unknown := value.keys() - hints.keys():
        raise Misuse(f"{path}: unknown fields {sorted(unknown)}; the known ones are {sorted(hints)}")
    if missing := required - value.keys():
        raise Misuse(f"{path}: missing fields {sorted(missing)}")
    for name, field in value.items():
        _check(field, hints[name], f"{path}.{name}")
    return value


_field_hints = cache(get_type_hints)


def _check(value: object, hint: Any, path: str) -> None:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return
    if is_typeddict(hint):
        _check_fields(value, _field_hints(hint), hint.__required_keys__, path)
    elif origin in (Union, UnionType):
        _check_any(value, arguments, path)
    elif origin is Literal:
        if value not in arguments:
            raise Misuse(f"{path}: expected one of {list(arguments)}, not {value!r}")
    elif origin is dict and isinstance(value, dict):
        for key, item in value.items():
            _check(item, arguments[1], f"{path}.{key}")
    elif origin is list and isinstance(value, list):
        for index, item in enumerate(value):
            _check(item, arguments[0], f"{path}[{index}]")
    elif origin is tuple and isinstance(value, list) and len(value) == len(arguments):
        for index, item in enumerate(value):
            _check(item, arguments[index], f"{path}[{index}]")
    elif type(value) is not hint and not (hint is float and type(value) is int):
        raise Misuse(f"{path}: expected {hint if origin else hint.__name__}, not {value!r}")
    elif isinstance(value, int | float) and value < 0:
        raise Misuse(f"{path}: must not be negative")


def _check_any(value: object, hints: tuple[Any, ...], path: str) -> None:
    failures = []
    for hint in hints:
        try:
            return _check(value, hint, path)
        except Misuse as failure:
            failures.append(failure)
    raise failures[0]
