"""What every benchmark shares: a scratch folder, timed commands, and the table of results."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Usage:
    """What a command cost, its children included."""

    wall: float
    cpu: float
    peak_mb: float


def install(packages: str) -> None:
    """Takes lines for scripts/install-packages."""
    subprocess.run([PROJECT / "scripts/install-packages"], input=packages + "\n", text=True, check=True)


class Bench:
    """Runs commands in a scratch copy of tests/workloads, with the release build on the path."""

    def __init__(self, folder: Path, tools: list[Path]) -> None:
        self.folder = folder
        self.missed: list[str] = []
        shutil.copytree(PROJECT / "tests/workloads", folder, dirs_exist_ok=True)
        # Recordings hold the environment, so the commands get next to none.
        self.env = {
            "PATH": os.pathsep.join([*map(str, tools), os.environ["PATH"]]),
            "HOME": str(folder),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
            "LANG": "C.UTF-8",
            "CC": "gcc -O2 -g -fomit-frame-pointer",
            "PROJECT": str(PROJECT),
        }

    def start(self, script: str, stdout: int | None = None, stderr: int | None = None) -> subprocess.Popen[bytes]:
        """Starts `script` in a process group of its own."""
        return subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            process_group=0,
        )

    def run(self, script: str, statuses: tuple[int, ...] = (0,)) -> tuple[str, Usage]:
        """The output and the cost of `script`, which must end with one of `statuses`."""
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            began = time.monotonic()
            process = self.start(script, out.fileno(), err.fileno())
            _, status, used = os.wait4(process.pid, 0)
            wall = time.monotonic() - began
            process.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            err.seek(0)
            if process.returncode not in statuses:
                raise SystemExit(f"`{script}` exited with {process.returncode}:\n{err.read().decode(errors='replace')}")
            return out.read().decode(errors="replace"), Usage(
                wall, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
            )

    def output(self, script: str) -> str:
        return self.run(script)[0]

    def compare(self, *scripts: str, runs: int = 3) -> list[Usage]:
        """The median cost of each script. They take turns, so that noise falls on all alike."""
        rounds = [[self.run(script)[1] for script in scripts] for _ in range(runs)]
        return [
            Usage(
                statistics.median(usage.wall for usage in usages),
                statistics.median(usage.cpu for usage in usages),
                statistics.median(usage.peak_mb for usage in usages),
            )
            for usages in zip(*rounds, strict=True)
        ]

    def row(self, measure: str, ours: str, peer: str = "", target: str = "", holds: bool | None = None) -> None:
        """Prints one row of the Markdown table."""
        verdict = {None: "", True: "holds", False: "missed"}[holds]
        print(f"| {measure} | {ours} | {peer} | {target} | {verdict} |", flush=True)
        if holds is False:
            self.missed.append(measure)
