"""Owns the sandbox's folder and child processes, from a process of its own.

The launcher cannot clean up after its own SIGKILL. The keeper can: it is outside the launcher's process group, and
its stdin closes however the launcher ends.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any


class Keeper:
    """The launcher's handle on the keeper process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-I", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self.folder = Path(self._ask("folder", ""))

    def start(self, name: str, command: list[str], environment: dict[str, str]) -> None:
        """Starts a child, killing any earlier one of that name first."""
        self._ask("start", name, command=command, environment=environment)

    def running(self, name: str) -> bool:
        return bool(self._ask("running", name))

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def close(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        if self._process.wait() != 0:
            # The keeper itself was killed, and its children are still in its process group.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            shutil.rmtree(self.folder, ignore_errors=True)

    def _ask(self, verb: str, name: str, **details: object) -> Any:
        assert self._process.stdin and self._process.stdout
        with self._lock:
            self._process.stdin.write(json.dumps({"verb": verb, "name": name, **details}).encode() + b"\n")
            self._process.stdin.flush()
            return json.loads(self._process.stdout.readline())


def _serve(folder: Path, children: dict[str, subprocess.Popen[bytes]]) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        name = request["name"]
        if request["verb"] == "start":
            if name in children:
                children[name].kill()
                children[name].wait()
            with open(folder / f"{name}.log", "w") as log:
                children[name] = subprocess.Popen(
                    request["command"], env=request["environment"], stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
        reply = str(folder) if request["verb"] == "folder" else children[name].poll() is None
        os.write(sys.stdout.fileno(), json.dumps(reply).encode() + b"\n")


def _main() -> None:
    folder = Path(tempfile.mkdtemp(prefix="nodegroup-tagger-"))
    children: dict[str, subprocess.Popen[bytes]] = {}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with contextlib.suppress(BrokenPipeError):
            _serve(folder, children)
    finally:
        for child in children.values():
            child.kill()
        for child in children.values():
            child.wait()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _main()
