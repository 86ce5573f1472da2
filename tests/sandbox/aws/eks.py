"""What EKS does and moto does not."""

import copy
import sys
from collections.abc import Callable

from moto.core.responses import ActionResult
from moto.eks.models import EKSBackend
from moto.eks.responses import EKSResponse

from aws.errors import invalid
from aws.handler import Handler, unwrap


class Eks(Handler, EKSResponse):
    ACTIONS = ("ListClusters", "DescribeCluster", "ListNodegroups", "DescribeNodegroup")

    @property
    def eks_backend(self) -> EKSBackend:
        return self.account.eks

    def list_clusters(self) -> ActionResult:
        return self._list("clusters", super().list_clusters, set())

    def list_nodegroups(self) -> ActionResult:
        cluster = self.eks_backend.describe_cluster(self.request.params["clusterName"])
        return self._list("nodegroups", super().list_nodegroups, self.account.deleted_but_listed[cluster.name])

    def describe_nodegroup(self) -> ActionResult:
        group = copy.copy(unwrap(super().describe_nodegroup(), "nodegroup"))
        asg = self.account.asg_behind(group)
        size = len(asg.instances) if asg else 0
        group.scaling_config = {"minSize": 0, "maxSize": max(size, 10), "desiredSize": size}
        if group.launch_template:
            group.disk_size = None
        return ActionResult({"nodegroup": group})

    def _list(self, member: str, listing: Callable[[], ActionResult], deleted: set[str]) -> ActionResult:
        limit = self.request.params.get("maxResults", "100")
        if not (limit.isdecimal() and 1 <= int(limit) <= 100):
            raise invalid("eks", "maxResults must be between 1 and 100.")
        self.querystring = {"maxResults": [sys.maxsize]}
        names = sorted(deleted.union(unwrap(listing(), member)))
        return self.page(member, ((name, name) for name in names), int(limit))
