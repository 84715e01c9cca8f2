"""From a recording to folded stacks, beside perf with inferno and beside samply."""

from .harness import Bench
from .programs import NODE, RUSTC, perf_to_folded, python

# Each with the size of perf's stack copies.
WORKLOADS = {"CPython": (python(60), 32768), "rustc": (RUSTC, 65528), "Node": (f"{NODE} 10000", 32768)}
# How many times faster than perf a raw stream is to be.
RAW_TARGETS = {"CPython": 20, "rustc": 15, "Node": 15}
SAMPLING = "-e cpu-clock -F 4999"


def samples(bench: Bench, file: str) -> int:
    return int(bench.output(f"psym -q {file} | preport summary --format json | jq .samples"))


def speed(bench: Bench, name: str, command: str, copy: int) -> float:
    """Returns perf's samples a second."""
    bench.run(f"rm -f perf.data; perf record {SAMPLING} -m 64M --call-graph dwarf,{copy} -o perf.data -- {command}")
    bench.run(f"pcollect {SAMPLING} -o run.raw -- {command}; sync")
    count, own_count = samples(bench, "perf.data"), samples(bench, "run.raw")
    ours, own, perf, samply, cat = bench.compare(
        "psym perf.data | pfold > /dev/null",
        "psym run.raw | pfold > /dev/null",
        f"{perf_to_folded('perf.data')} > /dev/null",
        "samply import --save-only -o samply.json perf.data",
        "cat perf.data > /dev/null",
        runs=5,
    )
    size = (bench.folder / "perf.data").stat().st_size / 1e6
    measure, text = f"{name}: perf.data to folded ({count:,} samples, {size:,.0f} MB)", f"{ours.wall:.2f} s"
    for peer, usage, target in ("perf", perf, 15), ("samply", samply, 4):
        ratio = usage.wall / ours.wall
        bench.row(measure, text, f"{peer}: {usage.wall:.2f} s, {ratio:.1f} times", f"{target} times", ratio >= target)
    ratio = ours.wall / cat.wall
    bench.row(measure, text, f"`cat`: {cat.wall:.2f} s, {ratio:.1f} times less", "1.5 times", ratio <= 1.5)
    if name == "CPython":
        # The two stages run at once, so their peaks add up.
        peak = sum(bench.run(it)[1].peak_mb for it in ("psym perf.data -o run.named", "pfold run.named > /dev/null"))
        peer = f"samply: {samply.peak_mb:.0f} MB"
        bench.row(f"{name}: peak memory for that", f"{peak:.0f} MB", peer, "no more", peak <= samply.peak_mb)

    rate, perf_rate = own_count / own.wall, count / perf.wall
    peer = f"perf: {perf_rate:,.0f}, {rate / perf_rate:.1f} times"
    measure = f"{name}: raw stream of {own_count:,} samples to folded, samples a second, start-up included"
    bench.row(measure, f"{rate:,.0f}", peer, f"{RAW_TARGETS[name]} times", rate >= RAW_TARGETS[name] * perf_rate)
    return perf_rate


def steady_state(bench: Bench, perf_rate: float) -> None:
    """What a longer run adds, which leaves out the loading of debug info."""
    for name, rounds in ("short", 100), ("long", 600):
        bench.run(f"pcollect {SAMPLING} -o {name}.raw -- {python(rounds)}; sync")
    short, long = bench.compare(*(f"psym {name}.raw | pfold > /dev/null" for name in ("short", "long")), runs=5)
    rate = (samples(bench, "long.raw") - samples(bench, "short.raw")) / (long.wall - short.wall)
    peer = f"perf: {perf_rate:,.0f}, {rate / perf_rate:.1f} times"
    bench.row("CPython: the same in the steady state", f"{rate:,.0f}", peer, "50 times", rate >= 50 * perf_rate)


def size_and_memory(bench: Bench) -> None:
    peaks: dict[str, list[float]] = {}
    for rounds in 100, 1000:
        for stage, script in {
            "pcollect": f"pcollect -o run.raw -- {python(rounds)}",
            "psym": "psym run.raw -o run.named",
            "pfold": "pfold run.named -o run.folded",
            "flamegraph": "flamegraph run.folded -o run.svg",
        }.items():
            peaks.setdefault(stage, []).append(bench.run(script)[1].peak_mb)
    for stage, (short, long) in peaks.items():
        measure = f"CPython: peak memory of {stage}, and for ten times the run"
        holds = long < min(150, 1.25 * short + 4)
        bench.row(measure, f"{short:.0f} MB, {long:.0f} MB", "", "under 150 MB, and flat", holds)
    size = (bench.folder / "run.named").stat().st_size / samples(bench, "run.raw")
    bench.row("named bytes per sample, CPython", f"{size:.0f}", "", "at most 100", size <= 100)


def measure(bench: Bench) -> None:
    for name, (command, copy) in WORKLOADS.items():
        perf_rate = speed(bench, name, command, copy)
        if name == "CPython":
            steady_state(bench, perf_rate)
    size_and_memory(bench)
