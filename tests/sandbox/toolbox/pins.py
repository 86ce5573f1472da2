"""Every program that the sandbox installs, and its version."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Tool:
    program: str
    source: Literal["PyPI", "conda-forge", "apt"]
    packages: tuple[str, ...]


def pypi(program: str, *packages: str) -> Tool:
    return Tool(program, "PyPI", packages)


def conda(program: str, *packages: str) -> Tool:
    return Tool(program, "conda-forge", packages)


RATTLER = pypi("python", "py-rattler==0.30.0")
PYTHON = pypi("python", "moto==5.2.7", "boto3==1.45.8", "botocore==1.45.8", "cryptography==51.0.1", "pytest==9.2.0")

ETCD = conda("etcd", "etcd==3.4.16")
API_SERVERS = {
    "current": conda("kube-apiserver", "kubernetes-server==1.34.3"),
    "oldest": conda("kube-apiserver", "kubernetes-server==1.30.3"),
}

TOOLS = {
    "python": PYTHON,
    "kubectl": conda("kubectl", "kubernetes-client==1.34.3"),
    "helm": conda("helm", "kubernetes-helm==4.2.0"),
    "helm3": conda("helm", "kubernetes-helm==3.19.0"),
    "kustomize": conda("kustomize", "kustomize==5.8.1"),
    "prometheus": conda("prometheus", "prometheus==2.34.0"),
    # conda-forge's prometheus package leaves promtool out. Debian has it in one of these two, depending on the release.
    "promtool": Tool("promtool", "apt", ("promtool", "prometheus")),
    # The language version that Argo CD runs health checks in.
    "lua": conda("lua", "lua==5.1.5"),
    # The default shell on a Mac.
    "zsh": conda("zsh", "zsh==5.9"),
    "cargo-deny": conda("cargo-deny", "cargo-deny==0.19.0"),
    "actionlint": conda("actionlint", "actionlint==1.7.12"),
    "ruff": pypi("ruff", "ruff==0.17.8"),
    # mypy reads the types of whatever the sandbox imports.
    "mypy": pypi("mypy", "mypy==2.5.0", *PYTHON.packages, *RATTLER.packages),
    "custodian": pypi("custodian", "c7n==0.9.53"),
    "aws": pypi("aws", "awscli==1.46.3"),
}
