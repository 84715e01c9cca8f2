"""Lays out the files of a guest: busybox, the collecting tools, the workloads and their libraries."""

import re
import shutil
import subprocess
from pathlib import Path

from .cross import GUEST_TOOLS, PROJECT, clang_flags
from .debian import Packages

WORKLOADS = ("stacks", "shares", "discard", "vdso", "assembly", "moving")
ARM_LIBRARIES = ("ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libgcc_s.so.1")


def lay_out(root: Path, architecture: str, tools: Path, packages: Packages) -> None:
    """Fills `root`, where the host's psym later finds the same files as the guest ran."""
    shutil.rmtree(root, ignore_errors=True)
    for folder in ("bin", "dev", "lib", "proc", "sys", "tmp"):
        (root / folder).mkdir(parents=True)
    shutil.copy(packages.busybox(architecture), root / "bin")
    for tool in GUEST_TOOLS:
        shutil.copy(tools / tool, root / "bin")
    if architecture == "arm64":
        # The last flag signs return addresses, so that every stack depends on their being stripped.
        compiler = ["clang", *clang_flags(packages.cross), "-fuse-ld=lld", "-mbranch-protection=pac-ret+leaf"]
        for library in ARM_LIBRARIES:
            shutil.copy(packages.cross / "usr/aarch64-linux-gnu/lib" / library, root / "lib")
    else:
        compiler = ["clang"]
        _copy_libraries(tools / GUEST_TOOLS[0], root)
    for name in WORKLOADS:
        source = PROJECT / f"tests/workloads/{name}.c"
        subprocess.run([*compiler, "-O2", "-g", "-fomit-frame-pointer", source, "-o", root / "bin" / name], check=True)


def _copy_libraries(program: Path, root: Path) -> None:
    for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True)):
        copy = root / library.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


def initramfs(root: Path, extras: dict[str, bytes]) -> bytes:
    """A cpio archive of `root`, with `extras` at its top."""
    entries = [(str(path.relative_to(root)), None if path.is_dir() else path.read_bytes()) for path in root.rglob("*")]
    entries += extras.items()
    archive = bytearray()
    for number, (name, contents) in enumerate([*entries, ("TRAILER!!!", b"")]):
        mode = 0o040777 if contents is None else 0o100755
        fields = [number + 1, mode, 0, 0, 1, 0, len(contents or b""), 0, 0, 0, 0, len(name) + 1, 0]
        header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in (header.encode(), contents or b""):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)
