"""Reads requests and writes replies.

Member names and nesting come from moto's codecs and AWS's own API models, so a hand-written client is checked against
something that its author did not write.
"""

import json
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

from moto.core.parse import EC2QueryParser, QueryParser
from moto.core.serialize import EC2Serializer, QuerySerializer, ResponseSerializer, RestJSONSerializer
from moto.core.utils import get_service_model

from aws.account import Shape
from aws.errors import AwsError, Service, invalid
from loopback import Exchange, Reply

SERVICES: tuple[Service, ...] = ("eks", "autoscaling", "ec2", "sts")
MODELS = {service: get_service_model(service) for service in SERVICES}
QUERY_VERSIONS = {MODELS[service].api_version: service for service in SERVICES if service != "eks"}
EKS_ROUTES = {
    "ListClusters": re.compile(r"/clusters"),
    "DescribeCluster": re.compile(r"/clusters/(?P<name>[^/]+)"),
    "ListNodegroups": re.compile(r"/clusters/(?P<clusterName>[^/]+)/node-groups"),
    "DescribeNodegroup": re.compile(r"/clusters/(?P<clusterName>[^/]+)/node-groups/(?P<nodegroupName>[^/]+)"),
}
CREDENTIAL_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/[^/]+/([^/]+)/aws4_request")
XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
NEEDS_ESCAPING = re.compile('[&<>"\r]')


@dataclass(frozen=True)
class Request:
    service: Service
    action: str
    params: dict[str, str]
    access_key: str
    signed_for: str | None


def read(exchange: Exchange) -> Request:
    path, _, query = exchange.path.partition("?")
    params = dict(parse_qsl(query, keep_blank_values=True))
    scope = CREDENTIAL_SCOPE.match(exchange.headers.get("Authorization", ""))
    access_key, signed_for = (scope[1], scope[2]) if scope else ("", None)
    if path == "/":
        if exchange.headers.get_content_type() == "application/x-www-form-urlencoded":
            params.update(parse_qsl(exchange.body.decode(errors="replace"), keep_blank_values=True))
        service = QUERY_VERSIONS.get(params.get("Version"))
        action = params.get("Action", "")
        return Request(
            service or "sts", action if service else f"{action} of that version", params, access_key, signed_for
        )
    for action, route in EKS_ROUTES.items():
        if exchange.command == "GET" and (match := route.fullmatch(path)):
            params.update({name: unquote(value) for name, value in match.groupdict().items()})
            return Request("eks", action, params, access_key, signed_for)
    return Request("eks", f"{exchange.command} {path}", params, access_key, signed_for)


def decode(request: Request) -> Shape:
    try:
        if request.service == "eks":
            return {name: int(value) if name == "maxResults" else value for name, value in request.params.items()}
        form = _Form(request.params)
        parser: Any = EC2QueryParser if request.service == "ec2" else QueryParser
        decoded: Shape = parser(MODELS[request.service].operation_model(request.action)).parse({"values": form})
    except ValueError as error:
        raise invalid(request.service, str(error)) from error
    # moto skips what it does not know, which would turn a misspelled filter into no filter.
    if unknown := form.keys() - form.asked - {"Action", "Version"}:
        raise AwsError("UnknownParameter", f"The parameter {min(unknown)} is not recognized")
    return decoded


def encode(request: Request, result: Shape) -> Reply:
    serializer = _SERIALIZERS[request.service](MODELS[request.service].operation_model(request.action))
    response = serializer.serialize(result)
    body = response["body"]
    return Reply(response["status_code"], dict(response["headers"]), body.encode() if isinstance(body, str) else body)


def encode_error(service: Service, error: AwsError) -> Reply:
    """Not left to moto, which answers 400 for every code that is missing from the model, as throttling is."""
    request_id = str(uuid.uuid4())
    if service == "eks":
        headers = {"Content-Type": "application/json", "x-amzn-ErrorType": error.code, "x-amzn-RequestId": request_id}
        return Reply(error.status, headers, json.dumps({"message": error.message}).encode())
    details = {"Code": error.code, "Message": error.message}
    if service == "ec2":
        body = XML_DECLARATION + _xml("Response", {"Errors": {"Error": details}, "RequestID": request_id})
    else:
        details = {"Type": "Receiver" if error.status >= 500 else "Sender", **details}
        namespace = MODELS[service].metadata["xmlNamespace"]
        body = _xml("ErrorResponse", {"@xmlns": namespace, "Error": details, "RequestId": request_id})
    return Reply(error.status, {"Content-Type": "text/xml", "x-amzn-RequestId": request_id}, body.encode())


class _Form(dict[str, str]):
    """Notes which parameters the parser asked for."""

    def __init__(self, params: dict[str, str]) -> None:
        super().__init__(params)
        self.asked: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)


def _xml(name: str, value: object) -> str:
    """Does the job of xmltodict, in a fraction of its time."""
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


class _PlainDicts(ResponseSerializer):
    """moto searches arbitrary objects for each member, which is most of the cost of a large page."""

    def _serialize_structure_member(self, serialized: Any, value: Any, shape: Any, key: str) -> None:
        if (member := value.get(key)) is not None:
            self._serialize(serialized, member, shape, key)


class _Query(_PlainDicts, QuerySerializer):
    def _serialize_body(self, body: Mapping[str, Any]) -> str:
        return _xml(*next(iter(body.items())))


class _Ec2(_PlainDicts, EC2Serializer):
    def _serialize_body(self, body: Mapping[str, Any]) -> str:
        return XML_DECLARATION + _xml(*next(iter(body.items())))


_SERIALIZERS: dict[Service, type[ResponseSerializer]] = {
    "eks": RestJSONSerializer,
    "autoscaling": _Query,
    "ec2": _Ec2,
    "sts": _Query,
}
