"""The AWS account: moto's backends, and the few facts for which they have no place."""

import hashlib
import os
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

from moto.autoscaling.models import autoscaling_backends
from moto.core.model_instances import reset_model_data
from moto.ec2.models import ec2_backends
from moto.eks import models as eks_models
from moto.eks.models import Cluster, Nodegroup, eks_backends
from moto.eks.utils import validate_role_arn
from moto.iam.models import iam_backends
from moto.sts.models import sts_backends

from aws.arguments import AsgSettings, TemplateOverrides
from aws.asgs import Asg, AsgTag
from aws.ec2_backend import Ec2Backend
from aws.templates import Data
from verbs import Misuse

ACCOUNT_ID = "123456789012"
REGION = os.environ.get("SANDBOX_REGION", "us-east-1")
DEFAULT_CLUSTER = "prod"
KUBERNETES_VERSION = "1.34"
ROLE = f"arn:aws:iam::{ACCOUNT_ID}:role/sandbox"

# Loading them would slow down every reset.
os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
# It opens a boto3 session, which would cost over 100 ms for each node group.
vars(eks_models)["validate_role_arn"] = cache(validate_role_arn)


@dataclass(frozen=True)
class PlannedAsg:
    name: str
    tags: dict[str, AsgTag]
    arn: str | None = None
    settings: AsgSettings = field(default_factory=AsgSettings)


class Account:
    lock = threading.Lock()
    """moto is not thread-safe, and its registries belong to the whole process."""

    def __init__(self) -> None:
        with self.lock:
            # Dropped, where moto's own reset would empty them in place under the calls still in flight.
            for registry in (eks_backends, autoscaling_backends, ec2_backends, sts_backends, iam_backends):
                registry.clear()
            reset_model_data()
            self.ec2 = ec2_backends[ACCOUNT_ID][REGION] = Ec2Backend(REGION, ACCOUNT_ID)
            self.autoscaling = autoscaling_backends[ACCOUNT_ID][REGION]
            self.eks = eks_backends[ACCOUNT_ID][REGION]
            self.cluster(DEFAULT_CLUSTER)
        self.credentials_seconds = 3600
        self.self_managed: dict[str, str] = {}
        """The cluster of each self-managed ASG, which a test may strip of its tags."""
        self.planned: dict[str, PlannedAsg] = {}
        """By the ARN of a node group that is still being created."""
        self.copied: dict[str, tuple[Data, TemplateOverrides]] = {}
        """What EKS makes its own launch template from, by the node group's ARN."""
        self.deleted_but_listed: dict[str, set[str]] = defaultdict(set)
        self.activities: dict[str, list[dict[str, object]]] = defaultdict(list)
        """Oldest first, by the name of the ASG."""
        self.unlisted: set[str] = set()
        """The ARNs of the node groups that EKS denies having."""

    def cluster(self, name: str) -> Cluster:
        if name not in self.eks.clusters:
            id = hashlib.sha256(name.encode()).hexdigest()[:32].upper()
            cluster = self.eks.create_cluster(name, ROLE, {}, version=KUBERNETES_VERSION)
            cluster.identity = {"oidc": {"issuer": f"https://oidc.eks.{REGION}.amazonaws.com/id/{id}"}}
        return self.eks.clusters[name]

    def asg_behind(self, group: Nodegroup) -> Asg | None:
        if not group.resources:
            return None
        [asg] = group.resources["autoScalingGroups"]
        return self.autoscaling.autoscaling_groups.get(asg["name"])  # type: ignore[index]

    def find_asg(self, cluster: str, group: str) -> Asg | None:
        """By the name of a node group, or of a self-managed ASG."""
        if node_group := self.cluster(cluster).nodegroups.get(group):
            return self.asg_behind(node_group)
        return self.autoscaling.autoscaling_groups.get(group) if self.self_managed.get(group) == cluster else None

    def asgs(self, cluster: str) -> dict[str, Asg]:
        groups = [*self.self_managed, *self.cluster(cluster).nodegroups]
        return {group: asg for group in groups if (asg := self.find_asg(cluster, group))}

    def asg(self, cluster: str, group: str) -> Asg:
        if asg := self.find_asg(cluster, group):
            return asg
        raise Misuse(f"cluster {cluster} has no ASG for {group!r}")
