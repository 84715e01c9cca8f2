"""What recording every wait with its waker costs: loss at 50,000 switches a second, and pgbench's throughput."""

import json
import statistics

from .harness import Bench

SECONDS = 4
PGBENCH = f"pgbench -n -c 4 -T {SECONDS} | sed -n 's/^tps = \\([0-9.]*\\).*/\\1/p'"
ROUNDS = """set -e; . ./postgres.sh; pgbench -qi -s 4 2>/dev/null
for _ in 1 2 3; do
    sh -c "$PGBENCH"
    pcollect -q --off-cpu -p $server --children -o raw --command-output tps -- sh -c "$PGBENCH"; cat tps
done"""


def measure(bench: Bench) -> None:
    bench.run("$CC ping_pong.c -pthread -o ping_pong")
    # The work in each turn is set so that the threads switch at about that rate.
    turns = bench.output("perf stat -x, -e context-switches taskset -c 0 ./ping_pong 500 20000 2>&1 | cut -d, -f1")
    rounds = int(20000 * 2 * int(turns) / 50_000 * 0.5)
    bench.run(f"pcollect --off-cpu -- taskset -c 0 ./ping_pong {SECONDS * 1000} {rounds} | psym >named")
    summary = json.loads(bench.output("preport summary --format json named"))
    turns_taken = json.loads(bench.output("preport sched --format json named"))["rows"]
    rate = sum(row["switches"] for row in turns_taken) / SECONDS
    lost = summary["lost"] + summary.get("lost_side_band", 0)
    bench.row(f"lost at {rate:,.0f} switches a second, live", str(lost), "", "none at 50,000", not lost and rate >= 5e4)

    bench.env["PGBENCH"] = PGBENCH
    rates = [float(line) for line in bench.output(ROUNDS).split()]
    alone, recorded = statistics.median(rates[::2]), statistics.median(rates[1::2])
    share = recorded / alone
    bench.row("pgbench's throughput under `--off-cpu`", f"{share:.0%}", f"{alone:,.0f} tps alone", "90%", share >= 0.9)
