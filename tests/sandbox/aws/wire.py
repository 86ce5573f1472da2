"""Reads a request: enough to log it and to pick its fault, and then its parameters."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, unquote

from moto.core.parse import EC2QueryParser, QueryParser
from moto.core.utils import get_service_model

from aws.errors import AwsError, Service
from loopback import Exchange

SERVICES: tuple[Service, ...] = ("eks", "autoscaling", "ec2", "sts")
MODELS = {service: get_service_model(service) for service in SERVICES}
QUERY_VERSIONS = {MODELS[service].api_version: service for service in SERVICES if service != "eks"}
EKS_ROUTES = {
    "ListClusters": re.compile(r"/clusters"),
    "DescribeCluster": re.compile(r"/clusters/(?P<name>[^/]+)"),
    "ListNodegroups": re.compile(r"/clusters/(?P<clusterName>[^/]+)/node-groups"),
    "DescribeNodegroup": re.compile(r"/clusters/(?P<clusterName>[^/]+)/node-groups/(?P<nodegroupName>[^/]+)"),
}
CREDENTIAL_SCOPE = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([^/]+)/([^/]+)/aws4_request")


@dataclass(frozen=True)
class Request:
    exchange: Exchange
    service: Service
    action: str
    params: dict[str, str]
    access_key: str
    region: str | None
    signed_for: str | None


def read(exchange: Exchange) -> Request:
    path, _, query = exchange.path.partition("?")
    params = dict(parse_qsl(query, keep_blank_values=True))
    scope = CREDENTIAL_SCOPE.match(exchange.headers.get("Authorization", ""))
    access_key, region, signed_for = (scope[1], scope[2], scope[3]) if scope else ("", None, None)
    if path == "/":
        if exchange.headers.get_content_type() == "application/x-www-form-urlencoded":
            params.update(parse_qsl(exchange.body.decode(errors="replace"), keep_blank_values=True))
        service = QUERY_VERSIONS.get(params.get("Version"))
        action = params.get("Action", "") + ("" if service else " of that version")
        return Request(exchange, service or "sts", action, params, access_key, region, signed_for)
    for action, route in EKS_ROUTES.items():
        if exchange.command == "GET" and (match := route.fullmatch(path)):
            params.update({name: unquote(value) for name, value in match.groupdict().items()})
            return Request(exchange, "eks", action, params, access_key, region, signed_for)
    return Request(exchange, "eks", f"{exchange.command} {path}", params, access_key, region, signed_for)


def decode(request: Request) -> dict[str, Any]:
    form = _Form(request.params)
    parser: Any = EC2QueryParser if request.service == "ec2" else QueryParser
    decoded: dict[str, Any] = parser(MODELS[request.service].operation_model(request.action)).parse({"values": form})
    # moto skips what it does not know, which would turn a misspelled filter into no filter.
    if unknown := form.keys() - form.asked - {"Action", "Version"}:
        raise AwsError("UnknownParameter", f"The parameter {min(unknown)} is not recognized")
    return decoded


class _Form(dict[str, str]):
    """Notes which parameters the parser asked for."""

    def __init__(self, params: dict[str, str]) -> None:
        super().__init__(params)
        self.asked: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)
