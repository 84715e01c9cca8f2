"""How much a recorder slows down a program that does equal pieces of work, of about 0.1 ms each."""

from collections.abc import Callable
from itertools import pairwise
from statistics import fmean, median

from .harness import Bench

PERF = "perf record -qg -e cpu-clock -F 999 --"
WINDOW = 100
ROUNDS = 7


def excess(pieces: list[float]) -> float:
    """For a cost that is smaller than the drift of the machine's speed. Samples hit only a few of the pieces, so the
    median of a window shows what they would all have taken at that moment."""
    windows = (pieces[first : first + WINDOW] for first in range(0, len(pieces), WINDOW))
    return median(fmean(window) / median(window) for window in windows)


def slowdowns(bench: Bench, alone: str, recorded: list[str], cost: Callable[[list[float]], float]) -> list[float]:
    """The percentage for each script of `recorded`. A script writes when each piece ended to the file `times`."""

    def run(script: str) -> float:
        # py-spy sometimes fails to reap its child.
        bench.run(f"rm -f raw times; {script}", statuses=(0, 1))
        ends = map(float, (bench.folder / "times").read_text().split())
        return cost([end - start for start, end in pairwise(ends)])

    rounds = [[run(script) for script in (alone, *recorded)] for _ in range(ROUNDS)]
    base, *others = map(median, zip(*rounds, strict=True))
    return [100 * (other / base - 1) for other in others]
