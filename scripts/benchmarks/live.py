"""The whole pipeline as it runs: its share of the machine, and its last second."""

import os
import signal
import subprocess
import time

from .harness import Bench
from .programs import RUSTC, python, repeated

PIPELINE = "psym | pfold | flamegraph"


def share_of_the_machine(bench: Bench) -> None:
    cores = os.cpu_count() or 1
    # In a pid namespace of its own, pcollect reads the memory of no process but the load's.
    bench.run("javac Shapes.java")
    programs = [python(1_000_000), "java Shapes rounds 1000", "node shapes.js rounds 1000"]
    (bench.folder / "load").write_text(" & ".join(programs * -(-cores // len(programs))) + " & wait")
    load = bench.start("exec unshare --pid --fork --kill-child --mount-proc bash load")
    try:
        time.sleep(3)
        enter = f"nsenter --pid=/proc/{load.pid}/ns/pid_for_children --mount=/proc/{load.pid}/ns/mnt"
        short, used = (bench.run(f"{enter} pcollect -a --duration {it} | {PIPELINE} > /dev/null")[1] for it in (5, 60))
    finally:
        os.killpg(load.pid, signal.SIGKILL)
        load.wait()
    share = 100 * used.cpu / (used.wall * cores)
    measure = "the live pipeline's share of a machine busy with Python, Java and Node, 99 Hz, 60 s"
    bench.row(measure, f"{share:.2f}%", "", "under 0.5%", share < 0.5)
    share = 100 * (used.cpu - short.cpu) / ((used.wall - short.wall) * cores)
    bench.row("the same without its start and its end, which a run of 5 s has too", f"{share:.2f}%")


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
    after_ctrl_c(bench)
