"""What copying a stack costs the target at each sample, by its depth, and whether deep stacks are lost."""

import json

from .harness import Bench

RATE = 4999
RUNS = 5
# Each frame of deep.c takes about 100 bytes.
DEPTHS = {"shallow": 1, "30 KB": 300, "480 KB": 5000}
RECORDERS = ["pcollect", "pcollect --call-graph dwarf", "perf record -g", "perf record --call-graph dwarf,65528"]


def target_seconds(bench: Bench, recorder: str, depth: int) -> float:
    """The CPU time of a fixed amount of work, the interrupts that sample it included."""
    timed = f"""bash -c 'TIMEFORMAT="%3U %3S"; {{ time ./deep {depth}; }} 2>seconds'"""
    return sum(map(float, bench.output(f"rm -f out; {recorder} {timed}; cat seconds").split()))


def cost_to_target(bench: Bench) -> None:
    """Noise only adds time, and is as large as the cost, so the least of several runs counts."""
    recorders = ["", *(f"{recorder} -e cpu-clock -F {RATE} -o out --" for recorder in RECORDERS)]
    for name, depth in DEPTHS.items():
        rounds = [[target_seconds(bench, recorder, depth) for recorder in recorders] for _ in range(RUNS)]
        alone, *sampled = map(min, zip(*rounds, strict=True))
        auto, dwarf, perf_pointers, perf_dwarf = (f"{(1 - alone / it) / RATE * 1e6:.0f} µs" for it in sampled)
        ours, peer = f"{auto}; `dwarf`: {dwarf}", f"`-g`: {perf_pointers}; `dwarf,65528`: {perf_dwarf}"
        bench.row(f"cost to the target for each sample, {name} stack", ours, peer)


def loss(bench: Bench) -> None:
    busy = "sh -c 'for _ in $(seq $(nproc)); do ./stacks 2000 large roomy deep spin & done; wait'"
    ledger = json.loads(bench.output(f"pcollect -F 10000 -- {busy} | psym | preport summary --format json"))
    text = f"{ledger['lost']} of {ledger['samples']:,}"
    bench.row("loss at 10 kHz with 360 KB stacks, all cores busy, live", text, "", "none", ledger["lost"] == 0)


def measure(bench: Bench) -> None:
    bench.run("$CC deep.c -o deep && $CC stacks.c -pthread -o stacks")
    cost_to_target(bench)
    loss(bench)
