"""Keeps one folder per set of pins, and fills it on first use."""

import fcntl
import hashlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from toolbox.pins import RATTLER, Tool


class InstallError(Exception):
    pass


def program(tool: Tool) -> str:
    """Returns the tool's absolute path, installing it if need be."""
    try:
        return _cached(tool)
    except InstallError as error:
        # Only some systems have apt, and it pins no version, so any other copy is as good.
        if tool.source != "apt":
            raise
        if found := shutil.which(tool.program):
            print(f"sandbox: using the {tool.program} on PATH instead", file=sys.stderr)
            return os.path.abspath(found)
        raise InstallError(f"{error} Or install {tool.program} yourself and put it on PATH.") from error


def _cached(tool: Tool) -> str:
    folder = _root() / _folder_name(tool)
    path, complete = folder / "bin" / tool.program, folder / ".complete"

    def usable() -> bool:
        # A virtual environment's interpreter is a link, which dangles once that Python is uninstalled.
        return complete.exists() and path.exists() and (tool.source != "PyPI" or (folder / "bin/python").exists())

    if usable():
        return str(path)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{folder}.lock", "w") as lock:
            _acquire(lock.fileno(), tool)
            if not usable():
                shutil.rmtree(folder, ignore_errors=True)
                _install(tool, folder, lock.fileno())
                if not path.exists():
                    raise InstallError(f"{tool.packages[0]} has no {tool.program} for {_platform()}")
                complete.touch()
    except OSError as error:
        raise InstallError(f"cannot install into {folder}: {error}. NODEGROUP_TAGGER_CACHE moves the cache.") from error
    return str(path)


def _root() -> Path:
    if chosen := os.environ.get("NODEGROUP_TAGGER_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "nodegroup-tagger"


def _platform() -> str:
    return f"{platform.system()} {platform.machine()}"


def _folder_name(tool: Tool) -> str:
    interpreter = sys.implementation.cache_tag if tool.source == "PyPI" else None
    digest = hashlib.sha256(repr((tool.packages, _platform(), interpreter)).encode()).hexdigest()
    return f"{tool.packages[0].replace('==', '-')}-{digest[:8]}"


def _acquire(lock: int, tool: Tool) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print(f"sandbox: waiting for another process to install {tool.packages[0]}", file=sys.stderr)
        fcntl.flock(lock, fcntl.LOCK_EX)


def _install(tool: Tool, folder: Path, lock: int) -> None:
    if tool.source == "PyPI":
        if not (importlib.util.find_spec("venv") and importlib.util.find_spec("ensurepip")):
            raise InstallError(
                "this Python cannot make virtual environments. On Debian or Ubuntu, install python3-venv."
            )
        steps = [
            [sys.executable, "-I", "-m", "venv", str(folder)],
            [
                str(folder / "bin/python"),
                "-I",
                "-m",
                "pip",
                "--disable-pip-version-check",
                "install",
                "-q",
                *tool.packages,
            ],
        ]
    elif tool.source == "apt":
        script = str(Path(__file__).with_name("debian.py"))
        steps = [[sys.executable, "-I", script, str(folder), tool.program, *tool.packages]]
    else:
        steps = [[program(RATTLER), "-I", str(Path(__file__).with_name("conda_forge.py")), str(folder), *tool.packages]]

    print(f"sandbox: installing {tool.packages[0]} from {tool.source} into {folder}", file=sys.stderr)
    for step in steps:
        # The installer inherits the lock, so one that outlives a killed launcher cannot race the next attempt.
        if subprocess.call(step, stdin=subprocess.DEVNULL, stdout=sys.stderr, pass_fds=[lock]) != 0:
            raise InstallError(
                f"could not install {tool.packages[0]}; the cause is above. "
                f"Check that {tool.source} can be reached and has a build for {_platform()}."
            )
