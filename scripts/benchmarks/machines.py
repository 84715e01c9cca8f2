"""Java and Node, started with no flag: whole and named stacks, impossible ones, slowdown and memory."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

from .churn import MINUTES, footprint
from .harness import PROJECT, Bench

PACKAGES = "apt default-jdk-headless nodejs openjdk-17-source unzip\nnpm typescript@5.9.3"
SOURCES = "/usr/lib/jvm/openjdk-17/lib/src.zip"
TYPESCRIPT = PROJECT / "target/tools/node_modules/typescript"
REAL = {
    "javac": "javac -nowarn --patch-module java.net.http=java.net.http -d classes @sources 2> /dev/null",
    "tsc": f"node {TYPESCRIPT}/bin/tsc --allowJs --target es2017 --lib esnext,dom --outDir out program.js || :",
}
SIDES = {"Java": "java -XX:-Inline Sides", "Node": "node --no-turbo-inlining sides.js"}
IMPOSSIBLE = re.compile(r"left_.*right_|right_.*left_|^(?!.*(_outer|\[truncated\])).*(left|right)_inner")
CHURN = {
    "Java": f"java -XX:+UseSerialGC Shapes unloading {MINUTES * 600}",
    "Node": f"node --expose-gc shapes.js churn {MINUTES * 600}",
}
METHODS = 50_000
MOST_MB = 200


def weights(folded: str) -> list[tuple[str, int]]:
    return [(stack, int(weight)) for stack, _, weight in (line.rpartition(" ") for line in folded.splitlines())]


def real_programs(bench: Bench) -> None:
    bench.run(f"unzip -q {SOURCES} 'java.net.http/*' && find java.net.http -name '[A-Z]*.java' > sources")
    bench.run(f"cp {TYPESCRIPT}/lib/_tsc.js program.js")
    for name, command in REAL.items():
        (bench.folder / "real.sh").write_text(command)
        stacks = weights(bench.output("pcollect -F 999 -- sh real.sh | psym | pfold"))
        total = sum(weight for _, weight in stacks)
        bad = sum(weight for stack, weight in stacks if re.search(r"\[(truncated|script|jit)\]", stack))
        share = 100 * (1 - bad / total)
        bench.row(f"{name}: whole, named stacks", f"{share:.2f}% of {total:,}", "", "99%", share >= 99)


def sides(bench: Bench) -> None:
    for name, command in SIDES.items():
        stacks = weights(bench.output(f"pcollect -F 9999 -- {command} 11 | psym | pfold"))
        total, wrong = sum(it for _, it in stacks), sum(it for stack, it in stacks if IMPOSSIBLE.search(stack))
        bench.row(f"{name}: impossible stacks", f"{wrong} of {total:,}", "", "none", not wrong and total >= 100_000)


def slowdown(bench: Bench) -> None:
    """Each program counts the rounds that it gets through in a fixed time."""
    for name, command in {"Java": "java Shapes rounds 3", "Node": "node shapes.js rounds 3"}.items():
        scripts = [f"{command} > rounds", f"pcollect -F 999 -- sh -c '{command} > rounds' | psym > /dev/null"]
        runs = [[int(bench.output(f"{script}; cat rounds")) for script in scripts] for _ in range(7)]
        alone, recorded = (sorted(counts)[len(counts) // 2] for counts in zip(*runs, strict=True))
        percent = 100 * (alone / recorded - 1)
        bench.row(f"{name}: slowdown at 999 Hz", f"{percent:.1f}%", "", "3%", percent <= 3)


def many_methods(bench: Bench) -> None:
    body = "(int x) { for (int i = 0; i < 300; i++) x = x * 31 + i; return x; }"
    classes = range(METHODS // 500)
    methods = "".join(f"static int m{n}{body}\n" for n in range(500))
    calls = "".join(f"for (int k = 0; k < 1500; k++) x = m{n}(x);\n" for n in range(500))
    source = "".join(f"class C{c} {{ {methods} static int all(int x) {{ {calls} return x; }} }}\n" for c in classes)
    main = "".join(f"x = C{c}.all(x);" for c in classes)
    source += f"class Many {{ public static void main(String[] a) {{ int x = 1; {main} System.out.print(x); }} }}"
    (bench.folder / "Many.java").write_text(source)
    bench.run("javac Many.java")
    readings = watch(bench, "java -Xbatch -XX:TieredStopAtLevel=1 Many", 600, 0.5)
    sampled = len(set(re.findall(r"C\d+\.m\d+", bench.output("pfold named"))))
    for stage, series in readings.items():
        measure = f"Java: {stage} with {METHODS:,} compiled methods, {sampled:,} of them sampled"
        bench.row(measure, f"{max(series):.0f} MB", "", f"{MOST_MB} MB", max(series) < MOST_MB)


def watch(bench: Bench, command: str, seconds: float, step: float) -> dict[str, list[float]]:
    """The resident megabytes of pcollect and psym, every `step` seconds until `command` ends or `seconds` are over."""
    pipeline = bench.start(f"pcollect -F 999 -- {command} | psym > named", stderr=subprocess.DEVNULL)
    readings: dict[str, list[float]] = {"pcollect": [], "psym": []}
    end = time.monotonic() + seconds
    try:
        while time.monotonic() < end and pipeline.poll() is None:
            time.sleep(step)
            for pid in Path(f"/proc/{pipeline.pid}/task/{pipeline.pid}/children").read_text().split():
                readings[Path(f"/proc/{pid}/comm").read_text().strip()].append(footprint(int(pid))[0])
    except (FileNotFoundError, ProcessLookupError):
        pass
    if pipeline.poll() is None:
        os.killpg(pipeline.pid, signal.SIGTERM)
    pipeline.wait()
    return readings


def churn(bench: Bench) -> None:
    for name, command in CHURN.items():
        for stage, series in watch(bench, command, MINUTES * 60, MINUTES).items():
            early, late = max(series[6:12]), max(series[-6:])
            holds = late <= min(MOST_MB, 1.25 * early + 8)
            measure = f"{name}: {stage} under code churn, in minutes 2 and {MINUTES}"
            bench.row(measure, f"{early:.0f} MB, then {late:.0f} MB", "", f"flat, and under {MOST_MB} MB", holds)


def measure(bench: Bench) -> None:
    bench.run(f'"$PROJECT"/scripts/install-packages <<< "{PACKAGES}" && javac Sides.java Shapes.java')
    for part in real_programs, sides, slowdown, many_methods, churn:
        part(bench)
