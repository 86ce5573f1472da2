"""Installs conda-forge packages without conda: `conda_forge.py PREFIX SPEC...`, run where py-rattler is installed."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def create(prefix: Path, specs: list[str]) -> None:
    # Inside the prefix, so that an interrupted download is thrown away with it.
    downloads = prefix / ".downloads"
    gateway = Gateway(cache_dir=downloads / "index")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty())
    shutil.rmtree(downloads)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(create(Path(sys.argv[1]), sys.argv[2:]))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        status = 1
    # rattler's native threads may still call into an interpreter that is shutting down.
    os._exit(status)
