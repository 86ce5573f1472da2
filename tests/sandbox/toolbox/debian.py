"""Takes one program out of a Debian package, without root: `debian.py PREFIX PROGRAM PACKAGE...`.

The first package that apt offers and that holds the program is used. Its dependencies are not installed.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def unpack(prefix: Path, program: str, packages: list[str]) -> None:
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        sys.exit("this system has no apt-get or no dpkg-deb")
    (prefix / "bin").mkdir(parents=True)
    failures = []
    for package in packages:
        with tempfile.TemporaryDirectory(dir=prefix) as scratch:
            download = subprocess.run(["apt-get", "download", package], cwd=scratch, capture_output=True, text=True)
            for archive in list(Path(scratch).glob("*.deb")):
                subprocess.check_call(["dpkg-deb", "--extract", archive, scratch])
            unpacked = Path(scratch, "usr/bin", program)
            if unpacked.is_file():
                unpacked.rename(prefix / "bin" / program)
                return
            failures.append(f"{package}: {download.stderr.strip() if download.returncode else f'has no {program}'}")
    sys.exit("\n".join([*failures, "If apt's package lists are missing or old, `apt-get update` renews them."]))


if __name__ == "__main__":
    unpack(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
