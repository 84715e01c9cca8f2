"""What pcollect costs beside perf record, what it loses at 10 kHz, and what 128 CPUs would ask of it."""

import json
import os
import re
import shlex
from pathlib import Path

from .harness import Bench
from .programs import RUSTC

# Parses the standard library for about as many seconds of CPU time as its argument says.
PARSE = """
import ast, glob, os, sys, time
paths = sorted(glob.glob(os.path.dirname(ast.__file__) + "/*.py"))
while time.process_time() < float(sys.argv[1]):
    paths.append(paths.pop(0))
    ast.parse(open(paths[-1], "rb").read())
# The recorder's own cost is what its whole tree used, less this.
print(time.process_time())
"""
SECONDS = 8
CARGO_HOME = shlex.quote(os.environ.get("CARGO_HOME", str(Path.home() / ".cargo")))


def recorder_cost(bench: Bench, recorder: str, count: str) -> tuple[float, int]:
    """The recorder's CPU time for each sample of CPython, start-up included, and the number of samples."""
    target_cpu, usage = bench.run(f"rm -f out; {recorder} -e cpu-clock -F 999 -o out -- python3 parse.py {SECONDS}")
    samples = int(bench.output(count))
    return (usage.cpu - float(target_cpu)) / samples * 1e6, samples


def cpu_and_size(bench: Bench) -> None:
    ours = "psym -q out | preport summary --format json | jq .samples"
    perfs = "perf script -i out -F tid -G | wc -l"
    pointers, _ = recorder_cost(bench, "perf record -g", perfs)
    dwarf, _ = recorder_cost(bench, "perf record --call-graph dwarf,65528", perfs)
    for mode in "auto", "dwarf":
        cost, samples = recorder_cost(bench, f"pcollect --call-graph {mode}", ours)
        measure, text = f"pcollect's CPU time per sample, `{mode}`", f"{cost:.1f} µs"
        bench.row(measure, text, f"`perf record -g`: {pointers:.1f} µs", "no more", cost <= pointers)
        bench.row(measure, text, f"`dwarf,65528`: {dwarf:.1f} µs", "at most 1/2", cost <= dwarf / 2)
        size = (bench.folder / "out").stat().st_size / samples
        bench.row(f"raw bytes per sample, CPython, `{mode}`", f"{size:.0f}", "", "at most 1,000", size <= 1000)


def start_up(bench: Bench) -> None:
    ours, perf = bench.compare("pcollect -o true.raw -- true", "perf record -o true.data -- true", runs=5)
    text, peer = f"{ours.wall * 1e3:.0f} ms", f"`perf record`: {perf.wall * 1e3:.0f} ms"
    bench.row("`pcollect -- true`", text, peer, "at most 1/10", ours.wall <= perf.wall / 10)


def loss(bench: Bench) -> None:
    busy = "sh -c 'for _ in $(seq $(nproc)); do python3 parse.py 5 & done; wait'"
    for mode in "auto", "dwarf":
        pipeline = f"pcollect -F 10000 --call-graph {mode} -- {busy} | psym | preport summary --format json"
        ledger = json.loads(bench.output(pipeline))
        text = f"{ledger['lost']} of {ledger['samples']:,}; the timer skipped {ledger['skipped']} ticks"
        bench.row(f"loss at 10 kHz, all cores busy, live, `{mode}`", text, "", "none", ledger["lost"] == 0)


def loss_on_rustc(bench: Bench) -> None:
    bench.run(f"pcollect -F 9999 -o rustc.raw -- {RUSTC}")
    ledger = json.loads(bench.output("psym rustc.raw | preport summary --format json"))
    text = f"{ledger['lost']} of {ledger['samples']:,}"
    bench.row("loss at 9,999 Hz on rustc, to a file", text, "", "none", ledger["lost"] == 0)


def many_cpus(bench: Bench) -> None:
    test = "test --release -p perfpipe-collector --lib the_rings_of_128_cpus -- --ignored --nocapture"
    output = bench.output(f'cd "$PROJECT" && CARGO_HOME={CARGO_HOME} cargo {test}')
    stages = re.findall(r"replayed (\w+) (\d+) (\d+)", output)
    if not stages:
        raise SystemExit(f"the replay printed no figures:\n{output}")
    for stage, samples, cost_ns in stages:
        rate = 1e9 * int(samples) / int(cost_ns)
        measure = f"128 replayed rings: samples for each CPU second of the `{stage}` threads"
        bench.row(measure, f"{rate:,.0f}", "", "250,000", rate >= 250_000)


def measure(bench: Bench) -> None:
    (bench.folder / "parse.py").write_text(PARSE)
    cpu_and_size(bench)
    start_up(bench)
    loss(bench)
    loss_on_rustc(bench)
    many_cpus(bench)
