"""The shapes of the objects that the account's verbs take."""

from typing import Literal, TypedDict

Tags = dict[str, str | tuple[str, bool]]
"""A value alone is propagated."""


class Encoded(TypedDict):
    base64: str


UserData = str | Encoded
InterfaceType = Literal["interface", "efa", "efa-only"]


class TemplateVersion(TypedDict):
    id: str
    version: str | int


class _TaintKey(TypedDict):
    key: str
    effect: Literal["NO_SCHEDULE", "NO_EXECUTE", "PREFER_NO_SCHEDULE"]


class Taint(_TaintKey, total=False):
    value: str | None


class HealthIssue(TypedDict):
    code: str
    message: str


class AsgSettings(TypedDict, total=False):
    zones: list[str]
    minSize: int
    maxSize: int
    desiredSize: int
    suspendedProcesses: list[str]
    instanceIds: list[str]


class TemplateOverrides(TypedDict, total=False):
    """Where the template that EKS makes for the ASG differs from the user's."""

    userData: UserData | None
    metadataTags: bool | None


class _Named(TypedDict):
    name: str


class NodeGroupChange(_Named, AsgSettings, TemplateOverrides, total=False):
    labels: dict[str, str]
    taints: list[Taint]
    tags: dict[str, str]
    instanceTypes: list[str] | None
    amiType: str
    capacityType: str
    diskSize: int | None
    launchTemplate: TemplateVersion | None
    status: str
    healthIssues: list[HealthIssue]
    asgName: str
    asgArn: str
    asgTags: Tags
