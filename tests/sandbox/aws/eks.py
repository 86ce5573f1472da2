"""The EKS calls."""

from aws.account import ACCOUNT_ID, CREATED, REGION, Account, Cluster, Shape
from aws.errors import AwsError, invalid
from aws.paging import Paging

ARN = f"arn:aws:eks:{REGION}:{ACCOUNT_ID}"


class Eks:
    def __init__(self, account: Account, paging: Paging) -> None:
        self._account = account
        self._paging = paging

    def list_clusters(self, request: Shape) -> Shape:
        return self._list("clusters", set(self._account.clusters), request)

    def describe_cluster(self, request: Shape) -> Shape:
        name = request["name"]
        self._cluster(name)
        return {"cluster": {"name": name, "arn": f"{ARN}:cluster/{name}", "status": "ACTIVE", "createdAt": CREATED}}

    def list_nodegroups(self, request: Shape) -> Shape:
        cluster = self._cluster(request["clusterName"])
        return self._list("nodegroups", cluster.node_groups.keys() | cluster.deleted_but_listed, request)

    def describe_nodegroup(self, request: Shape) -> Shape:
        cluster, name = request["clusterName"], request["nodegroupName"]
        group = self._cluster(cluster).node_groups.get(name)
        if group is None:
            raise AwsError("ResourceNotFoundException", f"No node group found for name: {name}.", 404)
        size = len(group.asg.instances) if group.asg else 0
        description = {
            **group.settings,
            "nodegroupName": name,
            "nodegroupArn": f"{ARN}:nodegroup/{cluster}/{name}/{group.id}",
            "clusterName": cluster,
            "createdAt": CREATED,
            "scalingConfig": {"minSize": 0, "maxSize": max(size, 10), "desiredSize": size},
            "health": {"issues": []},
            "resources": {"autoScalingGroups": [{"name": group.asg.name}]} if group.asg else None,
        }
        if description.get("launchTemplate"):
            description["diskSize"] = None
        return {"nodegroup": description}

    def _cluster(self, name: str) -> Cluster:
        if name not in self._account.clusters:
            raise AwsError("ResourceNotFoundException", f"No cluster found for name: {name}.", 404)
        return self._account.clusters[name]

    def _list(self, member: str, names: set[str], request: Shape) -> Shape:
        limit = request.get("maxResults", 100)
        if not 1 <= limit <= 100:
            raise invalid("eks", "maxResults must be between 1 and 100.")
        page, token = self._paging.page(((name, name) for name in sorted(names)), request.get("nextToken"), limit)
        return {member: page, "nextToken": token}
