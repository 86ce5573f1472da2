"""Runs the test sandbox and the project's pinned tools, installing each on first use."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

if sys.hexversion < 0x030A0000:
    sys.exit("sandbox: Python 3.10 or newer is needed")
if os.name != "posix":
    sys.exit("sandbox: only Linux and macOS are supported; on Windows, use WSL")

from toolbox.cache import InstallError, program
from toolbox.pins import API_SERVERS, ETCD, TOOLS

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]


def become_python(*arguments: str) -> NoReturn:
    python = program(TOOLS["python"])
    # Without the caller's AWS, proxy and Python settings, nothing can point the sandbox at another host.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "BOTO_", "MOTO_", "PYTHON")) and not name.lower().endswith("_proxy")
    }
    os.execve(python, [python, *arguments], environment)


def up(kubernetes: str, issuer: str, region: str) -> NoReturn:
    # Read before installing: the parent may die meanwhile.
    parent = os.getppid()
    os.environ["SANDBOX_REGION"] = region
    become_python(str(HERE / "up.py"), program(ETCD), program(API_SERVERS[kubernetes]), str(parent), issuer)


def lint() -> int:
    ruff, mypy = program(TOOLS["ruff"]), program(TOOLS["mypy"])
    commands = [[ruff, "check"], [ruff, "format", "--check"], [mypy]]
    return int(any([subprocess.call(command, cwd=REPOSITORY) for command in commands]))  # noqa: C419 (run them all)


def selftest() -> NoReturn:
    os.environ.pop("SANDBOX_REGION", None)
    # The tests start a sandbox, and could not install behind a proxy once its settings are gone.
    program(ETCD)
    program(API_SERVERS["current"])
    become_python("-m", "pytest", "-q", "-p", "no:cacheprovider", str(HERE))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser("up", help="run etcd, kube-apiserver and the AWS stand-in until stdin closes")
    start.add_argument("--kubernetes", choices=API_SERVERS, default="current")
    start.add_argument("--issuer", default="https://kubernetes.default.svc", help="of service account tokens")
    start.add_argument("--region", default="us-east-1", help="the one AWS region that it serves")
    commands.add_parser("tool", help="print the path of a pinned program").add_argument("name", choices=TOOLS)
    commands.add_parser("lint", help="check the repository's Python with ruff and mypy")
    commands.add_parser("selftest", help="test the sandbox itself")
    arguments = parser.parse_args()

    if arguments.command == "up":
        up(arguments.kubernetes, arguments.issuer, arguments.region)
    if arguments.command == "selftest":
        selftest()
    if arguments.command == "lint":
        return lint()
    print(program(TOOLS[arguments.name]))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InstallError as error:
        sys.exit(f"sandbox: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
