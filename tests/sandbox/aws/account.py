"""The AWS account: moto's backends, and the few facts for which they have no place."""

import os
import threading
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from moto.autoscaling.models import autoscaling_backends
from moto.core.model_instances import reset_model_data
from moto.ec2.models import ec2_backends
from moto.eks import models as eks_models
from moto.eks.models import Cluster, Nodegroup, eks_backends
from moto.eks.utils import validate_role_arn
from moto.iam.models import iam_backends
from moto.sts.models import sts_backends

from aws.asgs import Asg, AsgTag
from aws.ec2_backend import Ec2Backend

ACCOUNT_ID = "123456789012"
REGION = "us-east-1"
DEFAULT_CLUSTER = "prod"
ROLE = f"arn:aws:iam::{ACCOUNT_ID}:role/sandbox"

# Loading them would slow down every reset.
os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
# It opens a boto3 session, which would cost over 100 ms for each node group.
vars(eks_models)["validate_role_arn"] = cache(validate_role_arn)


class PlannedAsg(NamedTuple):
    name: str
    tags: dict[str, AsgTag]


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
        self.deleted_but_listed: dict[str, set[str]] = defaultdict(set)

    def cluster(self, name: str) -> Cluster:
        return self.eks.clusters.get(name) or self.eks.create_cluster(name, ROLE, {})

    def asg_behind(self, group: Nodegroup) -> Asg | None:
        if not group.resources:
            return None
        [asg] = group.resources["autoScalingGroups"]
        return self.autoscaling.autoscaling_groups[asg["name"]]  # type: ignore[index]
