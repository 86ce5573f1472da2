"""Writes replies with moto's serializers, less the two steps that take most of the time of a large XML page."""

import re
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any
from xml.sax.saxutils import escape

from moto.core import serialize as moto
from moto.core.constants import MISSING
from moto.core.model import OperationModel

from aws.errors import AwsError
from aws.wire import MODELS, Request
from loopback import Reply

# AWS's API models leave out common errors, such as throttling.
warnings.filterwarnings("ignore", r"Exception\(AwsError\) with code \w+ does not match an error shape")

NEEDS_ESCAPING = re.compile('[&<>"\r]')

Member = tuple[str, Any, tuple[str, ...]]
"""Its name, its shape, and the attributes under which moto looks for it."""

_members: dict[tuple[type, object], list[Member]] = {}


def encode(request: Request, result: object, omitted_member: str | None = None) -> Reply:
    model = MODELS[request.service]
    operation = OperationModel({}, model) if isinstance(result, AwsError) else model.operation_model(request.action)
    kind: Any = {"eks": moto.RestJSONSerializer, "ec2": _Ec2}.get(request.service, _Query)
    serializer = kind(operation, value_picker=moto.XFormedAttributePicker())
    serializer.omitted_member = omitted_member
    response = serializer.serialize(result)
    status = result.status if isinstance(result, AwsError) else response["status_code"]
    return Reply(status, response["headers"], response["body"].encode())


def _members_of(value: object, shape: Any) -> list[Member]:
    """moto works these out anew for every object."""
    key = type(value), shape
    if key not in _members:
        _members[key] = []
        for name, member in shape.members.items():
            member.parent = shape
            aliases = moto.XFormedAttributePicker().get_possible_keys(moto.AttributePickerContext(value, name, member))
            _members[key].append((name, member, tuple(dict.fromkeys(aliases))))
    return _members[key]


def _xml(name: str, value: object) -> str:
    """Does the job of xmltodict, which is slow and lets a carriage return be read as a line feed."""
    if isinstance(value, list):
        return "".join([_xml(name, item) for item in value])
    attributes = ""
    if isinstance(value, dict):
        attributes = f' xmlns="{value["@xmlns"]}"' if "@xmlns" in value else ""
        content = "".join([_xml(key, item) for key, item in value.items() if key != "@xmlns"])
    else:
        content = str(value)
        if NEEDS_ESCAPING.search(content):
            content = escape(content, {'"': "&quot;", "\r": "&#xD;"})
    return f"<{name}{attributes}>{content}</{name}>" if content else f"<{name}{attributes}/>"


class _Quick(moto.ResponseSerializer):
    omitted_member: str | None = None

    def _serialize_type_structure(self, serialized: Any, value: Any, shape: Any, key: str) -> None:
        members = {} if key else serialized
        get = value.get if isinstance(value, dict) else partial(getattr, value)
        for name, member, aliases in _members_of(value, shape):
            for alias in aliases:
                if (found := get(alias, MISSING)) is not MISSING:
                    if isinstance(found, str) and member.type_name == "string":
                        members[member.serialization.get("name", name)] = found
                    elif found is not None and name != self.omitted_member:
                        self._serialize(members, found, member, name)
                    break
        if key:
            self._default_serialize(serialized, members, shape, key)


class _Query(_Quick, moto.QuerySerializer):
    def _serialize_body(self, body: Mapping[str, Any]) -> str:
        return _xml(*next(iter(body.items())))


class _Ec2(_Quick, moto.EC2Serializer):
    def _serialize_body(self, body: Mapping[str, Any]) -> str:
        return '<?xml version="1.0" encoding="UTF-8"?>\n' + _xml(*next(iter(body.items())))
