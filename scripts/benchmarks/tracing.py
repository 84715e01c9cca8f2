"""Tracing every read and write of a gigabyte, and starting a count, beside perf."""

import json

from .harness import Bench

EVENTS = "syscalls:sys_enter_read,syscalls:sys_enter_write"
WORKLOAD = "tail -c1G /dev/zero >/dev/null"


def with_tracefs(script: str) -> str:
    """perf mounts tracefs for good if it finds none, so both tools get one of their own."""
    return f"unshare -m sh -c 'mount -t tracefs none /sys/kernel/tracing; {script}'"


def with_stacks(bench: Bench) -> None:
    for command in "dd if=/dev/zero of=/dev/null count=5000", "tail -c1G /dev/zero":
        record = f"pcollect -g -e syscalls:sys_enter_write --command-output /dev/null -- {command}"
        ledger = json.loads(bench.output(f"{record} | psym | preport summary --format json"))
        text = f"{ledger['lost']} lost and {ledger['truncated']} truncated, of {ledger['samples']:,}"
        holds = ledger["lost"] == ledger["truncated"] == 0
        bench.row(f"the stack of every write of `{command}`, live", text, "", "none", holds)


def measure(bench: Bench) -> None:
    alone, ours, perf = bench.compare(
        with_tracefs(WORKLOAD),
        with_tracefs(f"pcollect -e {EVENTS} -o trace.raw -- time -f %e -o ours.time {WORKLOAD}"),
        with_tracefs(f"perf record -m 64M -e {EVENTS} -o trace.data -- time -f %e -o perf.time {WORKLOAD}"),
    )
    bench.row(
        f"tracing `tail -c1G`, whole command ({alone.wall:.2f} s untraced)",
        f"{ours.wall:.2f} s",
        f"{perf.wall:.2f} s",
        "no slower",
        ours.wall <= perf.wall,
    )
    inner = [float((bench.folder / f"{tool}.time").read_text()) for tool in ("ours", "perf")]
    bench.row("the same, `tail` alone, last run", f"{inner[0]:.2f} s", f"{inner[1]:.2f} s")
    size, perf_size = ((bench.folder / name).stat().st_size / 1e6 for name in ("trace.raw", "trace.data"))
    bench.row("the same, file size", f"{size:.1f} MB", f"{perf_size:.1f} MB", "at most 1/3", size <= perf_size / 3)
    lost = json.loads(bench.output("psym trace.raw | preport summary --format json"))["lost"]
    bench.row("the same, lost", str(lost), "", "none", lost == 0)

    with_stacks(bench)
    ours, perf = bench.compare("pstat -- true", "perf stat -- true", runs=9)
    bench.row("`pstat -- true`", f"{ours.wall * 1e3:.1f} ms", f"{perf.wall * 1e3:.1f} ms")
