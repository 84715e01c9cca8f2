"""Boots one kernel in qemu, with no network, and collects what its scripts leave behind."""

import base64
import io
import lzma
import os
import shutil
import subprocess
import tarfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .debian import Packages
from .guest import initramfs

TIMEOUT_SECONDS = 600
# With a thread for each CPU, qemu can still run a breakpoint that the kernel has patched away, and the kernel panics.
COMMON = "-accel tcg,thread=single -m 768 -nic none -nodefaults -display none -serial stdio -no-reboot"
QEMU = {
    "amd64": "qemu-system-x86_64 -smp 2",
    # Counting instructions gives this machine a PMU. An x86 kernel takes very long to start its second CPU that way.
    "arm64": "qemu-system-aarch64 -smp 1 -M virt -cpu max,pauth-impdef=on -icount shift=0,sleep=off",
}
CONSOLE = {"amd64": "ttyS0", "arm64": "ttyAMA0"}


@dataclass(frozen=True)
class Machine:
    """A kernel, the files that it boots with, and the folder for its results."""

    series: str
    architecture: str
    packages: Packages
    root: Path
    folder: Path

    def run(self, scripts: dict[str, str]) -> Iterator[tuple[str, Path]]:
        """Runs `scripts` in order. Yields the name and the folder of each as it finishes."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        files = {f"check-{number:02}-{name}": text.encode() for number, (name, text) in enumerate(scripts.items())}
        files["init"] = Path(__file__).with_name("init.sh").read_bytes()
        module = self.packages.module(self.series, self.architecture)
        files["brd.ko"] = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
        image = self.folder / "initramfs"
        image.write_bytes(initramfs(self.root, files))
        with self._start(image) as qemu:
            timer = threading.Timer(TIMEOUT_SECONDS, qemu.kill)
            timer.start()
            try:
                yield from self._unpack(iter(qemu.stdout or []))
            finally:
                timer.cancel()
                qemu.kill()
                image.unlink()

    def _start(self, image: Path) -> subprocess.Popen[bytes]:
        home = self.packages.qemu
        program, *options = f"{QEMU[self.architecture]} {COMMON}".split()
        options += ["-L", str(home / "usr/share/qemu"), "-L", str(home / "usr/share/seabios")]
        options += ["-kernel", str(self.packages.kernel(self.series, self.architecture)), "-initrd", str(image)]
        options += ["-append", f"console={CONSOLE[self.architecture]} quiet panic=-1 cryptomgr.notests mitigations=off"]
        environment = {
            "LD_LIBRARY_PATH": os.pathsep.join(str(home / lib / "x86_64-linux-gnu") for lib in ("usr/lib", "lib")),
            "QEMU_MODULE_DIR": str(home / "usr/lib/x86_64-linux-gnu/qemu"),
        }
        command = [str(home / "usr/bin" / program), *options]
        return subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )

    def _unpack(self, console: Iterator[bytes]) -> Iterator[tuple[str, Path]]:
        with (self.folder / "console").open("wb", buffering=0) as log:
            for line in console:
                log.write(line)
                if not line.startswith(b"@begin "):
                    continue
                name = line.decode().strip().split("-", 1)[1]
                text = b"".join(iter(lambda: next(console, b"@end").strip(), b"@end"))
                folder = self.folder / name
                folder.mkdir()
                with tarfile.open(fileobj=io.BytesIO(base64.b64decode(text))) as archive:
                    for member in archive:
                        if contents := archive.extractfile(member):
                            (folder / Path(member.name).name).write_bytes(contents.read())
                yield name, folder
