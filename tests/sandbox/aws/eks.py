"""What EKS does and moto does not."""

import copy
from collections.abc import Iterable

from moto.core.responses import ActionResult
from moto.eks.models import EKSBackend
from moto.eks.responses import EKSResponse

from aws import asgs
from aws.errors import AwsError, invalid
from aws.handler import Handler, unwrap


class Eks(Handler, EKSResponse):
    ACTIONS = ("ListClusters", "DescribeCluster", "ListNodegroups", "DescribeNodegroup")

    @property
    def eks_backend(self) -> EKSBackend:
        return self.account.eks

    def list_clusters(self) -> ActionResult:
        return self._list("clusters", self.eks_backend.clusters)

    def list_nodegroups(self) -> ActionResult:
        cluster = self.eks_backend.describe_cluster(self.request.params["clusterName"])
        listed = {name for name, group in cluster.nodegroups.items() if group.arn not in self.account.unlisted}
        return self._list("nodegroups", listed | self.account.deleted_but_listed[cluster.name])

    def describe_nodegroup(self) -> ActionResult:
        group = copy.copy(unwrap(super().describe_nodegroup(), "nodegroup"))
        if group.arn in self.account.unlisted:
            raise AwsError("ResourceNotFoundException", f"No node group found for name: {group.nodegroup_name}.", 404)
        planned = self.account.planned.get(group.arn)
        sizes = asgs.sizes(self.account.asg_behind(group), planned.settings if planned else {})
        group.scaling_config = {"minSize": sizes.min, "maxSize": sizes.max, "desiredSize": sizes.desired}
        if group.launch_template:
            group.disk_size = None
        return ActionResult({"nodegroup": group})

    def _list(self, member: str, names: Iterable[str]) -> ActionResult:
        limit = self.request.params.get("maxResults", "100")
        if not (limit.isdecimal() and 1 <= int(limit) <= 100):
            raise invalid("eks", "maxResults must be between 1 and 100.")
        return self.page(member, ((name, name) for name in sorted(names)), int(limit))
