"""Finds the stacks that the `sides` workloads cannot have."""

import re
import sys
from collections.abc import Iterable

LEFT, RIGHT, INNER = "left_(outer|inner)", "right_(outer|inner)", "(left|right)_inner"
# One side calls the other, or an inner function lacks its caller.
IMPOSSIBLE = re.compile(
    rf"{LEFT}.*{RIGHT}|{RIGHT}.*{LEFT}|driver[^;]*;[^;]*{INNER}|^(?!.*(_outer|\[truncated\])).*{INNER}"
)


def impossible(stacks: Iterable[tuple[str, int]]) -> int:
    """The weight of the impossible stacks. Each is printed, since it may not come again in millions of samples."""
    found = [(stack, weight) for stack, weight in stacks if IMPOSSIBLE.search(stack)]
    for stack, weight in found:
        print(f"impossible: {stack} {weight}", file=sys.stderr)
    return sum(weight for _, weight in found)
