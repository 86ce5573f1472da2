"""Control verbs that read and change tags, as a person or another tool would."""

from aws import asgs
from aws.account import DEFAULT_CLUSTER, Account
from aws.arguments import Tags
from aws.asgs import AsgTag
from aws.limits import check_tag_limit
from verbs import Misuse


class TagVerbs:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._ec2 = account.ec2

    def tags(self, group: str, cluster: str = DEFAULT_CLUSTER) -> dict[str, AsgTag] | None:
        asg = self._account.find_asg(cluster, group)
        return asgs.tags(asg) if asg else None

    def all_tags(self, cluster: str = DEFAULT_CLUSTER) -> dict[str, dict[str, AsgTag]]:
        return {group: asgs.tags(asg) for group, asg in self._account.asgs(cluster).items()}

    def set_tags(self, group: str, tags: Tags, cluster: str = DEFAULT_CLUSTER) -> None:
        asg = self._account.asg(cluster, group)
        asgs.replace_tags(asg, asgs.merged(asgs.tags(asg), tags))

    def delete_tags(self, group: str, keys: list[str], cluster: str = DEFAULT_CLUSTER) -> None:
        name = self._account.asg(cluster, group).name
        self._account.autoscaling.delete_tags([{"ResourceId": name, "Key": key} for key in keys])

    def resource_tags(self, ids: list[str]) -> dict[str, dict[str, str]]:
        return {id: dict(self._ec2_tags(id)) for id in ids}

    def set_resource_tags(self, id: str, tags: dict[str, str]) -> None:
        check_tag_limit([*self._ec2_tags(id), *tags])
        self._ec2_tags(id).update(tags)

    def _ec2_tags(self, id: str) -> dict[str, str]:
        if not any(id in kind for kind in (self._ec2.instances, self._ec2.volumes, self._ec2.enis)):
            raise Misuse(f"there is no instance, volume or network interface {id!r}")
        return self._ec2.tags[id]
