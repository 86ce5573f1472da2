"""Runs one sandbox: `up.py ETCD KUBE_APISERVER PARENT_PID ISSUER`, started by launch.py."""

import gc
import json
import os
import select
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module

from keeper import Keeper
from kube.cluster import Cluster, StartError

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def stop(*_: object) -> None:
    # A second signal must not interrupt the clean-up.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit()


def start(keeper: Keeper, etcd: str, api_server: str, issuer: str) -> dict[str, str]:
    cluster = Cluster(keeper, etcd, api_server, issuer)
    # Importing moto takes seconds, which are otherwise spent waiting for the API server.
    with ThreadPoolExecutor() as background:
        background.submit(import_module, "endpoint")
        cluster.start()

    from aws.account import ACCOUNT_ID, REGION
    from endpoint import serve

    # Each full collection would otherwise walk moto's EC2 catalogues, and stall the calls in flight.
    gc.freeze()

    return {
        "dir": str(keeper.folder),
        "kubeconfig": str(cluster.kubeconfig),
        "server": cluster.url,
        "caFile": str(cluster.certificates.authority),
        "adminToken": cluster.admin_token,
        "aws": f"http://127.0.0.1:{serve(cluster).port}",
        "region": REGION,
        "account": ACCOUNT_ID,
    }


def wait_until_abandoned(parent: int) -> None:
    # A terminal, or a pipe that a sibling inherited, stays open after the parent has died.
    while os.getppid() == parent:
        readable, _, _ = select.select([sys.stdin], [], [], 0.5)
        if readable and not os.read(sys.stdin.fileno(), 4096):
            return


def main(etcd: str, api_server: str, parent: str, issuer: str) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    with closing(Keeper()) as keeper:
        try:
            print(json.dumps(start(keeper, etcd, api_server, issuer)), flush=True)
        except StartError as error:
            sys.exit(f"sandbox: {error}")
        wait_until_abandoned(int(parent))


if __name__ == "__main__":
    main(*sys.argv[1:])
