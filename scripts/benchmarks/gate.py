"""How often pdiff is right about shares.c, with ten fresh runs a side for every comparison."""

import json
import statistics
from typing import Any

from .harness import Bench

COMPARISONS = 20
# 820 runs must fit in a few minutes, so they are short (about 0.2 s) and sampled often.
ROUNDS = 100
FREQUENCY = 9973


def compare(bench: Bench, new_arguments: str) -> Any:
    commands = f"'./shares {ROUNDS}' './shares {new_arguments}'"
    script = f"pdiff run -q --runs 10 -F {FREQUENCY} --fail-above 5% --format json {commands}"
    return json.loads(bench.run(script, statuses=(0, 1, 3))[0])


def regressed(report: Any) -> list[str]:
    return [row["function"] for row in [report["program"], *report["rows"]] if row["verdict"] == "regressed"]


def measure(bench: Bench) -> None:
    bench.run("$CC -o shares shares.c")

    verdicts = [compare(bench, f"{ROUNDS}")["verdict"] for _ in range(COMPARISONS)]
    alarms, doubts = verdicts.count("regressed"), verdicts.count("inconclusive")
    bench.row("pdiff, identical code: regressions", f"{alarms} of {COMPARISONS}", "", "at most 1", alarms <= 1)
    bench.row("pdiff, identical code: inconclusive", f"{doubts} of {COMPARISONS}")

    reports = [compare(bench, f"{ROUNDS} 2") for _ in range(COMPARISONS)]
    found = sum(regressed(report) == ["small"] for report in reports)
    rows = [row for report in reports for row in report["rows"] if row["function"] == "small"]
    change = statistics.median(row["change_percent"] for row in rows)
    ours = f"{found} of {COMPARISONS} (median {change:+.1f}%)"
    bench.row("pdiff, 20% more work in `small`: named alone", ours, "", "at least 18", found >= 18)

    report = compare(bench, f"{2 * ROUNDS}")
    ours = f"{report['verdict']} ({report['program']['change_percent']:+.0f}%)"
    bench.row("pdiff, everything twice as slow", ours, "", "regressed", report["verdict"] == "regressed")
