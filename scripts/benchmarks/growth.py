"""How the time and memory of psym and pfold grow with ten times the samples, threads, processes or mappings."""

from .harness import Bench

SMALL = 3000


def measure(bench: Bench) -> None:
    bench.run("$CC many.c -o many")
    for kind in "samples", "threads", "processes", "mappings":
        for count in SMALL, 10 * SMALL:
            bench.run(f"pcollect -F 10000 -o {count}.raw -- ./many {kind} {count}")
        small, large = bench.compare(*(f"psym {count}.raw | pfold > /dev/null" for count in (SMALL, 10 * SMALL)))
        ratio = large.wall / small.wall
        text = f"{ratio:.1f} times the time ({large.wall:.2f} s); {small.peak_mb:.0f} MB, then {large.peak_mb:.0f} MB"
        bench.row(f"ten times the {kind}", text, "", "at most 12 times", ratio <= 12)
