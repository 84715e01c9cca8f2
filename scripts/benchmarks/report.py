"""psym and preport's default view beside `perf report`, on one perf.data with DWARF stacks."""

import json

from .harness import Bench

SECONDS = 5
WORKLOAD = f"""
import ast, inspect, time
source = inspect.getsource(inspect)
while time.process_time() < {SECONDS}:
    ast.dump(ast.parse(source))
"""


def measure(bench: Bench) -> None:
    (bench.folder / "parse.py").write_text(WORKLOAD)
    bench.run(
        "perf record -qo perf.data -m 16M -e cpu-clock -F 4999 --call-graph dwarf,32768 /usr/bin/python3 parse.py"
    )
    samples = json.loads(bench.output("psym -q perf.data | tee named | preport --format json"))["samples"]
    ours, alone, perf = bench.compare(
        "psym -q perf.data | preport > /dev/null",
        "preport named > /dev/null",
        "perf report --stdio --no-inline > /dev/null",
    )
    bench.row(
        f"psym and preport from perf.data, CPython, {samples:,} samples",
        f"{ours.wall:.2f} s ({perf.wall / ours.wall:.1f} times as fast)",
        f"{perf.wall:.2f} s",
        "1/10 of `perf report --stdio --no-inline`",
        ours.wall <= perf.wall / 10,
    )
    bench.row("preport alone on that profile", f"{alone.wall:.3f} s, {alone.peak_mb:.0f} MB")
