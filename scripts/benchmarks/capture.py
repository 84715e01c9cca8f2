"""What copying a stack costs the target at each sample, by its depth, and whether deep stacks are lost."""

import json
import statistics

from .harness import Bench

RATE = 4999
# Each frame of deep.c takes about 100 bytes.
DEPTHS = {"shallow": 1, "30 KB": 300, "480 KB": 5000}
RECORDERS = {
    "auto": "pcollect -q",
    "dwarf": "pcollect -q --call-graph dwarf",
    "perf": "perf record -q --call-graph dwarf,65528",
}


def target_seconds(bench: Bench, recorder: str, depth: int) -> float:
    """The CPU time of a fixed amount of work, the interrupts that sample it included."""
    timed = f"""bash -c 'TIMEFORMAT="%3U %3S"; {{ time ./deep {depth}; }} 2>seconds'"""
    script = f"rm -f out; {recorder} {timed}; cat seconds"
    return statistics.median(sum(map(float, bench.output(script).split())) for _ in range(3))


def cost_to_target(bench: Bench) -> None:
    for name, depth in DEPTHS.items():
        alone = target_seconds(bench, "", depth)
        costs = {}
        for key, recorder in RECORDERS.items():
            sampled = target_seconds(bench, f"{recorder} -e cpu-clock -F {RATE} -o out --", depth)
            costs[key] = f"{(sampled - alone) / (sampled * RATE) * 1e6:.0f} µs"
        ours = f"{costs['auto']}; `dwarf`: {costs['dwarf']}"
        bench.row(f"cost to the target for each sample, {name} stack", ours, f"`dwarf,65528`: {costs['perf']}")


def loss(bench: Bench) -> None:
    busy = "sh -c 'for _ in $(seq $(nproc)); do ./stacks 2000 large roomy deep spin & done; wait'"
    ledger = json.loads(bench.output(f"pcollect -F 10000 -- {busy} | psym | preport summary --format json"))
    text = f"{ledger['lost']} of {ledger['samples']:,}"
    bench.row("loss at 10 kHz with 360 KB stacks, all cores busy, live", text, "", "none", ledger["lost"] == 0)


def measure(bench: Bench) -> None:
    bench.run("$CC deep.c -o deep && $CC stacks.c -pthread -o stacks")
    cost_to_target(bench)
    loss(bench)
