"""A host that is always recorded, and a fleet of them: the sizes of their files, and the time to read those."""

import json
import os

from .harness import PROJECT, Bench, install

PART_SECONDS = 600
PARTS_A_DAY = 86_400 // PART_SECONDS
HOSTS = 1000
DUCKDB = PROJECT / "target/tools/bin/duckdb"
# pgbench keeps two cores busy. In a pid namespace of its own, pcollect reads the memory of no other process.
RECORD = f"""set -e; . ./postgres.sh; pgbench -qi -s 4 2>/dev/null
pgbench -n -c 8 -T 100000 >/dev/null 2>&1 & clients=$!
pcollect -a -F 19 --label service=sql --duration {PART_SECONDS} | psym --rotate {PART_SECONDS + 9}s -o part-%n.zst"""
QUERY = """copy (select stack, sum(duration_ns) as weight, 'nanoseconds' as unit, sum(samples) as samples
from 'hosts/*.parquet' group by stack) to 'all.parquet'"""


def megabytes(bench: Bench, name: str) -> float:
    return (bench.folder / name).stat().st_size / 1e6


def one_host(bench: Bench) -> int:
    """Records ten minutes into `part.zst`, and returns its samples."""
    (bench.folder / "record.sh").write_text(RECORD)
    bench.run("unshare --pid --fork --kill-child --mount-proc bash -o pipefail record.sh; mv part-*.zst part.zst")
    bench.run("pconvert --to parquet part.zst -o part.parquet")
    bench.run("pconvert --to parquet --text-stacks part.zst -o text.parquet")
    summary = json.loads(bench.output("preport summary --format json part.zst"))
    samples = int(summary["samples"]) - int(summary["idle"])
    for name, most in ("part.zst", 50), ("part.parquet", 20), ("text.parquet", 20):
        day = megabytes(bench, name) * PARTS_A_DAY
        measure = f"a day of files like `{name}`, which has {samples:,} samples that are not idle"
        bench.row(measure, f"{day:.1f} MB", "", f"{most} MB", day < most)
    return samples


def export(bench: Bench, samples: int) -> None:
    """Each copy of the part gets a label of its own, or its samples would add to the rows of the others."""
    bench.run("zstd -dq part.zst -o part; mkdir days")
    part = (bench.folder / "part").read_bytes()
    for copies in PARTS_A_DAY, 4 * PARTS_A_DAY:
        for number in range(copies):
            label = b"\n\x07service\x12\x03%03d" % number
            (bench.folder / f"days/{number}").write_bytes(part.replace(b"\n\x07service\x12\x03sql", label, 1))
        _, used = bench.run("pconvert --to parquet days -o days.parquet")
        rate, measure = copies * samples / used.wall, f"`--to parquet`, {copies} times that part"
        text = f"{rate:,.0f} samples a second, {used.peak_mb:.0f} MB"
        bench.row(measure, text, "", "500,000 and 150 MB", rate >= 500_000 and used.peak_mb < 150)


def week(bench: Bench) -> None:
    """The parts are those of a short recording, since only their headers are read, with a real one among them."""
    bench.run("$CC shares.c -o shares; mkdir week")
    bench.run("pcollect --duration 2 -- ./shares 2500 | psym --rotate 1ms -o week/%n.zst")
    parts = sorted((bench.folder / "week").iterdir())
    for part in parts[7 * PARTS_A_DAY - 1 :]:
        part.unlink()
    os.link(bench.folder / "part.zst", bench.folder / "week/real.zst")
    count = len(list((bench.folder / "week").iterdir()))
    (used,) = bench.compare("pfold --time 60s,360s week > /dev/null")
    bench.row(f"five minutes out of {count:,} parts", f"{used.wall:.2f} s", "", "1 s", used.wall < 1)


def fleet(bench: Bench, name: str) -> None:
    bench.run("rm -rf hosts; mkdir hosts")
    for number in range(HOSTS * 3600 // PART_SECONDS):
        os.link(bench.folder / name, bench.folder / f"hosts/{number}.parquet")
    draw = "pconvert --from parquet all.parquet | pfold | flamegraph > fleet.svg"
    _, used = bench.run(f'{DUCKDB} -c "{QUERY}" && {draw}')
    text = f"{used.wall:.1f} s, with {used.cpu:.0f} s of CPU time"
    bench.row(f"an hour of {HOSTS:,} hosts with `{name}`, to a flame graph", text, "", "10 s", used.wall < 10)


def measure(bench: Bench) -> None:
    install("apt postgresql-15 zstd\npip duckdb-cli==1.5.6 duckdb")
    export(bench, one_host(bench))
    week(bench)
    for name in "part.parquet", "text.parquet":
        fleet(bench, name)
