"""The readers on large profiles: a million distinct stacks, and exports of two million samples."""

import random

from .harness import Bench
from .programs import python

STACKS = 1_000_000
SAMPLES = 2_000_000
# Seconds and megabytes.
TARGETS = {
    "pdiff --base base.named --new new.named": (9, 630),
    "flamegraph --reverse base.folded": (None, 334),
    "preport base.named": (None, 257),
}


def write_stacks(bench: Bench, name: str, weights: random.Random) -> None:
    """Each has twelve frames that it shares with others, and then six that it does not."""
    chance = random.Random(1)
    names = [f"module_{index % 50}::function_{index}" for index in range(20_000)]
    with open(bench.folder / f"{name}.folded", "w") as lines:
        for index in range(STACKS):
            outer = [names[(index >> (20 - level)) * 13 + level] for level in range(10)]
            print(";".join(["app", "main", *outer, *chance.choices(names, k=6)]), weights.randint(1, 3), file=lines)
    bench.run(f"pconvert --from folded -o {name}.named {name}.folded")


def distinct_stacks(bench: Bench) -> None:
    for seed, name in enumerate(["base", "new"]):
        write_stacks(bench, name, random.Random(seed))
    for command, (seconds, megabytes) in TARGETS.items():
        (used,) = bench.compare(f"{command} > /dev/null")
        target = f"{seconds} s, {megabytes} MB" if seconds else f"{megabytes} MB"
        holds = used.peak_mb <= megabytes and used.wall <= (seconds or used.wall)
        measure = f"`{command}`, {STACKS:,} distinct stacks"
        bench.row(measure, f"{used.wall:.1f} s, {used.peak_mb:.0f} MB", "", target, holds)


def exports(bench: Bench) -> None:
    """One recording of CPython, read as many times as it takes."""
    bench.run(f"pcollect -e cpu-clock -F 9999 -- {python(200)} | psym -o run.named")
    count = int(bench.output("preport summary --format json run.named | jq .samples"))
    copies = -(-SAMPLES // count)
    for target in "firefox", "speedscope":
        _, used = bench.run(f"pconvert --to {target}{' run.named' * copies} > /dev/null")
        measure = f"`pconvert --to {target}`, {copies} times {count:,} samples"
        bench.row(measure, f"{used.wall:.1f} s, {used.peak_mb:.0f} MB", "", "100 MB", used.peak_mb < 100)


def measure(bench: Bench) -> None:
    distinct_stacks(bench)
    exports(bench)
