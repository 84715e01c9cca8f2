"""pfold and flamegraph on a large profile: speed beside inferno, and memory over many files."""

import json
import random

from .harness import Bench

FILES = 1000


def write_profile(bench: Bench, name: str, samples: int) -> None:
    """Stacks like a compiler's: 50 to 300 long names, nearly all distinct at their inner ends."""
    chance = random.Random(1)
    names = [f"compiler::pass_{index % 40}::Context<Query{index}>::visit_{index}" for index in range(5000)]
    stack: list[str] = []
    with open(bench.folder / f"{name}.jsonl", "w") as lines:
        for index in range(samples):
            del stack[max(40, len(stack) - chance.randint(1, 30)) :]
            stack += chance.choices(names, k=chance.randint(1, 30))
            stack = stack[:300] + names[len(stack) : 50]
            print(json.dumps({"comm": "compiler", "time_ns": index * 1_000_000, "stack": stack}), file=lines)
    bench.run(f"pconvert --from jsonl -o {name}.named {name}.jsonl && rm {name}.jsonl")


def measure(bench: Bench) -> None:
    samples = 6_000
    write_profile(bench, "large", samples)
    bench.run("pfold -o large.folded large.named")
    size = (bench.folder / "large.folded").stat().st_size / 1e6
    fold, draw, peer = bench.compare(
        "pfold large.named > /dev/null",
        "flamegraph large.folded > /dev/null",
        "inferno-flamegraph large.folded > /dev/null",
    )
    bench.row(f"pfold, {samples:,} distinct made-up stacks ({size:.0f} MB of text)", f"{fold.wall:.2f} s")
    bench.row(
        "flamegraph on that text",
        f"{draw.wall:.2f} s, {draw.peak_mb:.0f} MB",
        f"inferno: {peer.wall:.2f} s, {peer.peak_mb:.0f} MB",
    )

    write_profile(bench, "small", 1000)
    bench.run(f"mkdir ranks && for rank in $(seq {FILES}); do ln small.named ranks/$rank.named; done")
    for tool in ("pfold", "pconvert --to pprof"):
        _, used = bench.run(f"{tool} ranks/*.named > /dev/null")
        bench.row(
            f"`{tool}`, {FILES:,} copies of a file of 1,000 stacks",
            f"{used.peak_mb:.0f} MB",
            target="200 MB",
            holds=used.peak_mb <= 200,
        )
