"""Ten minutes of the live pipeline while processes come and go, each from a binary of its own."""

import os
import signal
import subprocess
import time
from pathlib import Path

from .harness import Bench

MINUTES = 10
CHURN = """
while :; do
    n=$((n + 1)); cp many many-$((n % 500)); ./many-$((n % 500)) threads 3; rm many-$((n % 500)); sleep 0.02
done
"""


def footprint(pid: int) -> tuple[float, int]:
    """Resident megabytes and open files."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20, len(os.listdir(f"/proc/{pid}/fd"))


def measure(bench: Bench) -> None:
    bench.run("$CC many.c -o many")
    (bench.folder / "churn.sh").write_text(CHURN)
    script = "pcollect --off-cpu -- bash churn.sh | psym | pfold --group-by none > /dev/null"
    pipeline = bench.start(script, stderr=subprocess.DEVNULL)
    readings: dict[str, list[tuple[float, int]]] = {}
    try:
        for _ in range(MINUTES * 6):
            time.sleep(10)
            for pid in Path(f"/proc/{pipeline.pid}/task/{pipeline.pid}/children").read_text().split():
                readings.setdefault(Path(f"/proc/{pid}/comm").read_text().strip(), []).append(footprint(int(pid)))
    finally:
        os.killpg(pipeline.pid, signal.SIGTERM)
        pipeline.wait()
    for stage, series in readings.items():
        (early_mb, early_files), (late_mb, late_files) = (
            map(max, zip(*it, strict=True)) for it in (series[6:12], series[-6:])
        )
        text = f"{early_mb:.0f} MB and {early_files} files, then {late_mb:.0f} MB and {late_files} files"
        is_flat = late_mb <= 1.25 * early_mb + 8 and late_files <= early_files + 64
        bench.row(f"{stage} under churn, in minutes 2 and {MINUTES}", text, "", "flat", is_flat)
