"""Control verbs that make, change and delete clusters and groups, as EKS and other tools would."""

from datetime import datetime, timedelta, timezone
from typing import Any, Literal

from aws import asgs, node_groups, templates
from aws.account import DEFAULT_CLUSTER, Account
from aws.arguments import NodeGroupChange, Tags, TemplateVersion, UserData
from aws.asgs import Asg, AsgTag
from verbs import Misuse


class GroupVerbs:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._asgs = account.autoscaling.autoscaling_groups

    def put_cluster(
        self, name: str = DEFAULT_CLUSTER, issuer: str | None = None, version: str | None = None
    ) -> dict[str, str | None]:
        """An empty issuer takes the cluster's identity away."""
        cluster: Any = self._account.cluster(name)
        if issuer is not None:
            cluster.identity = {"oidc": {"issuer": issuer}} if issuer else None
        cluster.version = version or cluster.version
        return {"arn": cluster.arn, "issuer": cluster.identity and cluster.identity["oidc"]["issuer"]}

    def put_node_groups(self, groups: list[NodeGroupChange], cluster: str = DEFAULT_CLUSTER) -> dict[str, str | None]:
        self._account.cluster(cluster)
        return {change["name"]: node_groups.put(self._account, cluster, change) for change in groups}

    def delete_node_group(self, name: str, cluster: str = DEFAULT_CLUSTER, keep_listed: bool = False) -> None:
        listed = self._account.deleted_but_listed[cluster]
        if name in self._account.cluster(cluster).nodegroups:
            if asg := self._account.asg_behind(self._account.eks.delete_nodegroup(cluster, name)):
                self._delete_asg(asg)
        elif name not in listed:
            raise Misuse(f"cluster {cluster} has no node group {name!r}")
        if keep_listed:
            listed.add(name)
        else:
            listed.discard(name)

    def unlist_node_group(self, name: str, cluster: str = DEFAULT_CLUSTER) -> None:
        self._account.unlisted.add(self._arn_of(cluster, name))

    def relist_node_group(self, name: str, cluster: str = DEFAULT_CLUSTER) -> None:
        self._account.unlisted.discard(self._arn_of(cluster, name))

    def put_self_managed(
        self,
        name: str,
        cluster: str = DEFAULT_CLUSTER,
        asg_arn: str | None = None,
        tags: Tags | None = None,
        launch_template: TemplateVersion | None = None,
        user_data: UserData | None = None,
        mixed_instance_types: list[str] | None = None,
        status: str | None = None,
        zones: list[str] | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        desired_size: int | None = None,
        suspended_processes: list[str] | None = None,
        instance_ids: list[str] | None = None,
    ) -> None:
        account = self._account
        account.cluster(cluster)
        asg: Any = self._asgs[name] if account.self_managed.get(name) == cluster else None
        if asg and asg_arn not in (None, asg.arn):
            raise Misuse(f"the ASG {name!r} cannot get another ARN; delete it first")
        old = asgs.tags(asg) if asg else {f"kubernetes.io/cluster/{cluster}": AsgTag("owned", True)}
        new = asgs.merged(old, tags or {})
        given = {
            "zones": zones,
            "minSize": min_size,
            "maxSize": max_size,
            "desiredSize": desired_size,
            "suspendedProcesses": suspended_processes,
            "instanceIds": instance_ids,
        }
        settings: Any = {key: value for key, value in given.items() if value is not None}
        asgs.check(asg, settings)
        template = self._template_for(name, launch_template, user_data)

        asg = asg or asgs.create(account.autoscaling, name, asg_arn)
        account.self_managed[name] = cluster
        asgs.replace_tags(asg, new)
        asgs.launch_from(
            asg, template, asgs.instance_types(asg) if mixed_instance_types is None else mixed_instance_types
        )
        asgs.configure(asg, settings)
        if status is not None:
            asg.status = status or None

    def delete_self_managed(self, name: str) -> None:
        if self._account.self_managed.pop(name, None) is None:
            raise Misuse(f"there is no self-managed ASG {name!r}")
        self._delete_asg(self._asgs[name])

    def delete_asg(self, group: str, cluster: str = DEFAULT_CLUSTER) -> None:
        asg = self._account.asg(cluster, group)
        self._account.self_managed.pop(asg.name, None)
        self._delete_asg(asg)

    def add_activity(
        self,
        group: str,
        status: Literal["InProgress", "Successful", "Failed", "Cancelled"],
        message: str | None = None,
        instance: str | None = None,
        minutes_ago: int = 0,
        cluster: str = DEFAULT_CLUSTER,
    ) -> None:
        """Records a launch as the ASG's latest activity."""
        name = self._account.asg(cluster, group).name
        activities = self._account.activities[name]
        activities.append(
            {
                "ActivityId": f"activity-{len(activities)}",
                "AutoScalingGroupName": name,
                "Description": "Launching a new EC2 instance" + (f": {instance}" if instance else "."),
                "Cause": "The desired capacity was raised.",
                "StartTime": datetime.now(timezone.utc) - timedelta(minutes=minutes_ago),
                "StatusCode": status,
                "StatusMessage": message,
            }
        )

    def all_asgs(self, cluster: str = DEFAULT_CLUSTER) -> dict[str, dict[str, str]]:
        return {group: {"name": asg.name, "arn": asg.arn} for group, asg in self._account.asgs(cluster).items()}

    def _template_for(
        self, asg: str, reference: TemplateVersion | None, user_data: UserData | None
    ) -> templates.Template | None:
        ec2 = self._account.ec2
        if user_data is None:
            return templates.resolve(ec2, reference) if reference else None
        source = templates.data_of(ec2, reference) if reference else {"InstanceType": asgs.DEFAULT_TYPE}
        return templates.keep_current(ec2, f"self-managed-{asg}", templates.overridden(source, {"userData": user_data}))

    def _arn_of(self, cluster: str, name: str) -> str:
        if group := self._account.cluster(cluster).nodegroups.get(name):
            return group.arn
        raise Misuse(f"cluster {cluster} has no node group {name!r}")

    def _delete_asg(self, asg: Asg) -> None:
        for state in asgs.launched(asg):
            self._account.ec2.terminate(state.instance)
        asg.instance_states = []
        self._account.autoscaling.delete_auto_scaling_group(asg.name)
