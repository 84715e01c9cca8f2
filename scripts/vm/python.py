"""Adds Debian's Python to a guest."""

import shutil
from pathlib import Path

from .cross import PROJECT
from .debian import ARCHITECTURES, Packages

PACKAGES = ("python3.11-minimal", "libpython3.11-minimal", "libexpat1", "zlib1g")


class PythonPackages(Packages):
    def wanted(self) -> dict[str, list[str]]:
        return {architecture: [f"{name}:{architecture}" for name in PACKAGES] for architecture in ARCHITECTURES}

    def add_to(self, root: Path, architecture: str) -> None:
        self.fetch()
        files = self.folder / architecture
        shutil.copy(files / "usr/bin/python3.11", root / "bin/python3")
        shutil.copytree(files / "usr/lib/python3.11", root / "lib/python3.11", ignore_dangling_symlinks=True)
        for library in [*files.rglob("libexpat.so.1"), *files.rglob("libz.so.1")]:
            shutil.copy(library, root / "lib")
        if architecture == "amd64":
            shutil.copy("/lib/x86_64-linux-gnu/libm.so.6", root / "lib")
        shutil.copy(PROJECT / "tests/workloads/shapes.py", root)
