"""Adds Debian's Java for aarch64 to a guest's files."""

import shutil
import subprocess
from pathlib import Path

from .cross import PROJECT, clang_flags
from .debian import LargePackages, Packages

VERSION = 17
LIBRARIES = ("libstdc++.so.6", "libz.so.1")


class JavaPackages(LargePackages):
    """The JDK's modules, and the libraries that they need."""

    def wanted(self) -> dict[str, list[str]]:
        return {"java": [f"{name}:arm64" for name in (f"openjdk-{VERSION}-jdk-headless", "libstdc++6", "zlib1g")]}

    def add_to(self, root: Path, packages: Packages) -> None:
        """Java goes to /java, and its workloads to /classes."""
        files, tools = self.folder / "java", Path(f"/usr/lib/jvm/java-{VERSION}-openjdk-amd64/bin")
        if not (tools / "jlink").exists():
            raise SystemExit(f"{tools} has no jlink: it takes `apt-get install openjdk-{VERSION}-jdk-headless`")
        image, modules = self.folder / "image", files / f"usr/lib/jvm/java-{VERSION}-openjdk-arm64/jmods"
        if not image.exists():
            options = ["-p", str(modules), "--add-modules", "java.base", "--output", str(image)]
            subprocess.run([tools / "jlink", *options], check=True)
        shutil.copytree(image, root / "java", ignore=shutil.ignore_patterns("legal", "client"))
        for name in LIBRARIES:
            shutil.copy(next(files.glob(f"**/{name}")), root / "lib")
        workloads, classes = PROJECT / "tests/workloads", root / "classes"
        subprocess.run([tools / "javac", "-d", classes, workloads / "Shapes.java"], check=True)
        compiler = ["clang", *clang_flags(packages.cross), "-fuse-ld=lld", "-O2", "-shared", "-fPIC"]
        subprocess.run([*compiler, workloads / "jni.c", "-o", classes / "jni.so"], check=True)
