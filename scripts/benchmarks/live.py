"""The whole pipeline as it runs: its share of the machine, its cost to the target, and its last second."""

import os
import signal
import subprocess
import time

from .harness import Bench
from .programs import RUSTC, python, repeated

PIPELINE = "psym | pfold | flamegraph"


def share_of_the_machine(bench: Bench) -> None:
    cores = os.cpu_count() or 1
    load = bench.start(f"for _ in $(seq {cores}); do {python(1_000_000)} & done; wait")
    try:
        _, used = bench.run(f"pcollect -a --duration 60 | {PIPELINE} > /dev/null")
    finally:
        os.killpg(load.pid, signal.SIGKILL)
        load.wait()
    share = 100 * used.cpu / (used.wall * cores)
    measure = "the live pipeline's share of a busy machine's CPU time, 99 Hz, 60 s"
    bench.row(measure, f"{share:.2f}%", "", "under 1%", share < 1)


def cost_to_the_target(bench: Bench) -> None:
    """The target's own CPU time for a fixed amount of work, with and without sampling."""
    bench.run("$CC deep.c -o deep")
    recorders = {
        "none": "",
        "`auto`": "pcollect -e cpu-clock -F 10000 -o out --",
        "`dwarf`": "pcollect -e cpu-clock -F 10000 --call-graph dwarf -o out --",
        "`perf record -g`": "perf record -e cpu-clock -F 10000 -g -o out --",
        "`dwarf,65528`": "perf record -e cpu-clock -F 10000 --call-graph dwarf,65528 -m 64M -o out --",
    }
    seconds: dict[str, list[float]] = {name: [] for name in recorders}
    for _ in range(7):
        for name, recorder in recorders.items():
            bench.run(f"rm -f out; {recorder} bash -c 'TIMEFORMAT=%3U+%3S; {{ time ./deep 100; }} 2> cpu'")
            seconds[name].append(sum(map(float, (bench.folder / "cpu").read_text().split("+"))))
    alone = min(seconds.pop("none"))
    costs = [f"{name}: {(1 - alone / min(runs)) * 100:.1f} µs" for name, runs in seconds.items()]
    bench.row("cost to the target for each sample of a 10 KB stack", ", ".join(costs[:2]), ", ".join(costs[2:]))


def after_ctrl_c(bench: Bench) -> None:
    script = f"trap : INT; pcollect -- {repeated(RUSTC, 1000)} | {PIPELINE} > out.svg"
    pipeline = bench.start(script, stderr=subprocess.DEVNULL)
    time.sleep(30)
    os.killpg(pipeline.pid, signal.SIGINT)
    began = time.monotonic()
    pipeline.wait()
    took = time.monotonic() - began
    if not (bench.folder / "out.svg").read_text().rstrip().endswith("</svg>"):
        raise SystemExit("Ctrl-C left no whole picture")
    bench.row("from Ctrl-C to the finished SVG, after 30 s of rustc", f"{took:.2f} s", "", "under 1 s", took < 1)


def measure(bench: Bench) -> None:
    share_of_the_machine(bench)
    cost_to_the_target(bench)
    after_ctrl_c(bench)
