"""The sandbox's plain HTTP port: the control API under /_sandbox/, and AWS everywhere else."""

import json
import traceback

import verbs
from aws.ec2_verbs import Ec2Verbs
from aws.group_verbs import GroupVerbs
from aws.stand_in import StandIn
from aws.tag_verbs import TagVerbs
from aws.traffic_verbs import TrafficVerbs
from kube.cluster import Cluster
from kube.verbs import KubeVerbs
from loopback import Exchange, Reply, Server

CONTROL_PREFIX = "/_sandbox/"


class Endpoint:
    def __init__(self, cluster: Cluster | None) -> None:
        self._aws = StandIn()
        self._kube = KubeVerbs(cluster) if cluster else None

    def reset(self) -> None:
        # Calls in flight keep the old stand-in, so none of them can reach the new account.
        old, self._aws = self._aws, StandIn()
        old.faults.clear(drop=True)

    def __call__(self, exchange: Exchange) -> None:
        try:
            reply = self._route(exchange)
        except Exception:
            traceback.print_exc()
            reply = Reply.json(500, {"message": f"the sandbox has a bug: {traceback.format_exc()}"})
        exchange.reply(reply)

    def _route(self, exchange: Exchange) -> Reply | None:
        if not exchange.path.startswith(CONTROL_PREFIX):
            return self._aws.answer(exchange)
        verb = exchange.path.removeprefix(CONTROL_PREFIX)
        if (exchange.command, verb) == ("GET", "pod-identity"):
            return self._aws.pod_identity(exchange.headers.get("Authorization", ""))
        try:
            if exchange.command != "POST":
                raise verbs.Misuse("use POST")
            return Reply.json(200, self._control(verb, json.loads(exchange.body or b"{}")))
        except (verbs.Misuse, json.JSONDecodeError, UnicodeDecodeError) as error:
            return Reply.json(400, {"message": f"{verb}: {error}"})

    def _control(self, verb: str, body: object) -> object:
        aws = self._aws
        account_verbs = GroupVerbs(aws.account), TagVerbs(aws.account), Ec2Verbs(aws.account)
        method = verbs.find(verb, self, *account_verbs, TrafficVerbs(aws), self._kube)
        if getattr(method, "__self__", None) not in account_verbs:
            return verbs.call(method, body)
        with aws.account.lock:
            return verbs.call(method, body)


def serve(cluster: Cluster | None) -> Server:
    return Server(Endpoint(cluster))
