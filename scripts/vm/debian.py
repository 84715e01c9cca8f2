"""Fetches Debian packages from the machine's own apt sources and unpacks them. Nothing is installed."""

import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ARCHITECTURES = ("amd64", "arm64")
SERIES = ("6.1", "6.12")
# The RAM disk: a module that needs no other, and is easy to keep busy.
MODULE = "brd.ko*"
QEMU = ["qemu-system-x86", "qemu-system-arm"]
# The files that qemu looks for in its own folder, so they are needed there even if they are installed.
QEMU_FILES = ["qemu-system-common", "qemu-system-data", "seabios"]
CROSS_LIBRARIES = ["libc6-arm64-cross", "libc6-dev-arm64-cross", "linux-libc-dev-arm64-cross", "libgcc-s1-arm64-cross"]


class Packages:
    """The unpacked packages in `folder`. Their package lists are private, so root is not needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.qemu = folder / "qemu"
        self.cross = folder / "cross"

    def kernel(self, series: str, architecture: str) -> Path:
        return next((self.folder / f"linux-{series}-{architecture}/boot").glob("vmlinuz-*"))

    def module(self, series: str, architecture: str) -> Path:
        return next((self.folder / f"linux-{series}-{architecture}").glob(f"**/{MODULE}"))

    def busybox(self, architecture: str) -> Path:
        return next((self.folder / f"busybox-{architecture}").glob("**/bin/busybox"))

    def wanted(self) -> dict[str, list[str]]:
        """The packages to unpack into each folder."""
        wanted = {
            "qemu": QEMU + QEMU_FILES + self._missing_for(QEMU),
            "cross": [*CROSS_LIBRARIES, self._newest(r"libgcc-\d+-dev-arm64-cross", "^libgcc-.*-dev-arm64-cross$")],
        }
        for architecture in ARCHITECTURES:
            wanted[f"busybox-{architecture}"] = [f"busybox-static:{architecture}"]
            for series in SERIES:
                name = rf"linux-image-{re.escape(series)}\.\S+-cloud-{architecture}"
                package = self._newest(name, f"^linux-image-{series}.*-cloud-{architecture}$")
                wanted[f"linux-{series}-{architecture}"] = [f"{package}:{architecture}"]
        return wanted

    def fetch(self) -> None:
        done = self.folder / "complete"
        if done.exists():
            return
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "lists/partial").mkdir(parents=True)
        self._apt("apt-get", "update")
        wanted = self.wanted()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._unpack, wanted, wanted.values()))
        shutil.rmtree(self.folder / "lists")
        (self.folder / "packages.bin").unlink()
        done.touch()

    def _apt(self, tool: str, *arguments: str, cwd: str | None = None) -> str:
        settings = [
            f"Dir::State::lists={self.folder / 'lists'}",
            f"Dir::Cache::pkgcache={self.folder / 'packages.bin'}",
            f"Dir::Cache::srcpkgcache={self.folder / 'lists/sources.bin'}",
            "Acquire::Languages=none",
            "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false",
            "Acquire::Retries=3",
            *(f"APT::Architectures::={architecture}" for architecture in ARCHITECTURES),
        ]
        command = [tool, *(f"-o{setting}" for setting in settings), *arguments]
        result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        # One unreachable source fails `update`; a package that is missing as a result is reported later.
        if result.returncode != 0 and arguments != ("update",):
            raise SystemExit(f"`{tool} {' '.join(arguments)}` failed:\n{result.stderr}")
        return result.stdout

    def _missing_for(self, packages: list[str]) -> list[str]:
        """What installing `packages` would add to this machine."""
        plan = self._apt("apt-get", "install", "--simulate", "--no-install-recommends", *packages)
        return re.findall(r"^Inst (\S+)", plan, re.MULTILINE)

    def _newest(self, name: str, search: str) -> str:
        names = re.findall(rf"^({name}) ", self._apt("apt-cache", "search", "--names-only", search), re.MULTILINE)
        if not names:
            raise SystemExit(f"apt's sources have no package like {search}; those of Debian 12 do")
        return str(max(names, key=lambda found: [int(number) for number in re.findall(r"\d+", found)]))

    def _unpack(self, name: str, packages: list[str]) -> None:
        target = self.folder / name
        target.mkdir()
        # These two come early in a kernel's package, and the rest is slow to unpack.
        members = ["--wildcards", "--occurrence", "*/vmlinuz-*", f"*/{MODULE}"] if name.startswith("linux-") else []
        with tempfile.TemporaryDirectory(dir=self.folder) as downloads:
            self._apt("apt-get", "download", *sorted(set(packages)), cwd=downloads)
            for package in Path(downloads).iterdir():
                archive = ["dpkg-deb", "--fsys-tarfile", str(package)]
                with subprocess.Popen(archive, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as files:
                    subprocess.run(["tar", "-x", "-C", target, *members], stdin=files.stdout, check=True)


class LargePackages(Packages):
    """Runtimes for aarch64 that are too large to be in every guest, and get one of their own."""

    def add_to(self, root: Path, packages: Packages) -> None:
        """Adds them and their workloads to a guest's files. `packages` are those of every guest."""
        raise NotImplementedError
