"""Java, Node, Ruby and PHP, started with no flag: whole and named stacks, impossible ones, slowdown and memory."""

import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .churn import MINUTES, footprint
from .harness import PROJECT, Bench, install
from .sides import impossible
from .slowdown import PERF, excess, slowdowns

PACKAGES = """apt default-jdk-headless linux-perf nodejs openjdk-17-source unzip
apt libfcgi-bin php-league-commonmark php8.2-cli php8.2-fpm php8.2-opcache ruby
npm typescript@5.9.3"""
SOURCES = "/usr/lib/jvm/openjdk-17/lib/src.zip"
TYPESCRIPT = PROJECT / "target/tools/node_modules/typescript"
REAL = {
    "javac": "javac -nowarn --patch-module java.net.http=java.net.http -d classes @sources 2> /dev/null",
    "tsc": f"node {TYPESCRIPT}/bin/tsc --allowJs --target es2017 --lib esnext,dom --outDir out program.js || :",
    "rdoc": "rdoc -q -o rdoc /usr/lib/ruby/3.1.0/net",
    "rdoc with YJIT": "ruby --yjit /usr/bin/rdoc -q -o rdoc-yjit /usr/lib/ruby/3.1.0/net",
    "CommonMark under php-fpm": """php-fpm8.2 -FR -p $PWD -y fpm.conf 2> log & until [ -S socket ]; do sleep 0.1; done
        export SCRIPT_FILENAME=$PWD/page.php REQUEST_METHOD=GET
        for _ in $(seq 60); do cgi-fcgi -bind -connect socket > page.html; done; kill $!; grep -q '<h2>' page.html""",
}
FPM = "[global]\nerror_log = /dev/stderr\n[pool]\nlisten = socket\npm = static\npm.max_children = 2"
PAGE = """<?php require 'League/CommonMark/autoload.php';
echo (new League\\CommonMark\\GithubFlavoredMarkdownConverter)->convert(file_get_contents(__DIR__ . '/page.md'));"""
SIDES = {
    "Java": "java -XX:-Inline Sides",
    "Node": "node --no-turbo-inlining sides.js",
    "Node with missing and extra arguments": "node --no-turbo-inlining arguments.js",
    "Ruby": "ruby sides.rb",
    "Ruby with YJIT": "ruby --yjit uneven_sides.rb",
    "PHP": "php8.2 sides.php",
}
# Each does equal pieces of work at a depth of 30 calls, of about 0.1 ms each, and prints when each ended.
PIECES = {"Java": "java Pieces", "Node": "node pieces.js", "Ruby": "ruby pieces.rb", "PHP": "php8.2 pieces.php"}
PROGRAMS = {
    "fpm.conf": FPM,
    "page.php": PAGE,
    "Pieces.java": """class Pieces {
static int down(int n, int x) {
    if (n > 0) return down(n - 1, x) + 1; for (int i = 0; i < 9999; i++) x = x * 31 ^ i; return x; }
public static void main(String[] a) { long[] times = new long[20000]; int x = 0;
    for (int k = 0; k < times.length; k++) { for (int j = 0; j < 10; j++) x = down(30, x);
        times[k] = System.nanoTime() + (x & 1); }
    for (long time : times) System.out.println(time); } }""",
    "pieces.js": """function down(n, x) {
    if (n) return down(n - 1, x) + 1; for (let i = 0; i < 9999; i++) x = Math.imul(x, 31) ^ i; return x & 65535; }
const times = new Float64Array(20000);
for (let k = 0, x = 0; k < times.length; k++) { for (let j = 0; j < 10; j++) x = down(30, x);
    times[k] = performance.now(); }
console.log(times.join(" "));""",
    "pieces.rb": """def down(n) = n == 0 ? 999.times.sum { |i| i * i } : down(n - 1) + 1
puts Array.new(20000) { 2.times { down(30) }; Process.clock_gettime(Process::CLOCK_MONOTONIC) }""",
    "pieces.php": """<?php function down($n) { if ($n) return down($n - 1) + 1; for ($i = 0; $i < 9999; $i++); }
for ($k = 0; $k < 20000; $k++) { for ($j = 0; $j < 3; $j++) down(30); $times[] = hrtime(true); }
echo implode(" ", $times);""",
    "churn.rb": """(1..).each { |n| eval "def m#{n} = 9999.times { |i| i * i }; m#{n}"
Object.remove_method("m#{n}") }""",
    "churn.php": """<?php for ($n = 0; ; $n++)
eval(str_repeat("\\n", $n % 999) . 'for ($i = 0; $i < 99999; $i++);');""",
}
CHURN = {
    "Java": f"java -XX:+UseSerialGC Shapes unloading {MINUTES * 600}",
    "Node": f"node --expose-gc shapes.js churn {MINUTES * 600}",
    "Ruby": "ruby churn.rb",
    "PHP": "php8.2 churn.php",
}
METHODS = 50_000
MOST_MB = 200


def weights(folded: str) -> list[tuple[str, int]]:
    return [(stack, int(weight)) for stack, _, weight in (line.rpartition(" ") for line in folded.splitlines())]


def real_programs(bench: Bench) -> None:
    bench.run(f"unzip -q {SOURCES} 'java.net.http/*' && find java.net.http -name '[A-Z]*.java' > sources")
    bench.run(f"cp {TYPESCRIPT}/lib/_tsc.js program.js")
    bench.run('cp "$PROJECT"/docs/wire-format.md page.md')
    for name, command in REAL.items():
        (bench.folder / "real.sh").write_text(command)
        stacks = weights(bench.output("pcollect -F 999 -- sh real.sh | psym | pfold"))
        total = sum(weight for _, weight in stacks)
        bad = sum(weight for stack, weight in stacks if re.search(r"\[(truncated|script|jit)\]", stack))
        share = 100 * (1 - bad / total)
        bench.row(f"{name}: whole, named stacks", f"{share:.2f}% of {total:,}", "", "99%", share >= 99)


def sides(bench: Bench) -> None:
    for name, command in SIDES.items():
        stacks = weights(bench.output(f"pcollect -F 9999 -- {command} 16 | psym | pfold"))
        total, wrong = sum(it for _, it in stacks), impossible(stacks)
        bench.row(f"{name}: impossible stacks", f"{wrong} of {total:,}", "", "none", not wrong and total >= 100_000)


def slowdown(bench: Bench) -> None:
    bench.run("javac Pieces.java")
    for name, command in PIECES.items():
        alone = f"sh -c '{command} > times'"
        recorded = [f"pcollect -F 999 -- {alone} | psym > /dev/null", f"{PERF} {alone}"]
        ours, peer = slowdowns(bench, alone, recorded, excess)
        bench.row(f"{name}: slowdown at 999 Hz", f"{ours:.1f}%", f"`perf record -g`: {peer:.1f}%", "3%", ours <= 3)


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
    readings = watch(bench, "java -Xbatch -XX:TieredStopAtLevel=1 Many", "named", 600, 0.5)
    sampled = len(set(re.findall(r"C\d+\.m\d+", bench.output("pfold named"))))
    for stage, series in readings.items():
        measure = f"Java: {stage} with {METHODS:,} compiled methods, {sampled:,} of them sampled"
        bench.row(measure, f"{max(series):.0f} MB", "", f"{MOST_MB} MB", max(series) < MOST_MB)


def watch(bench: Bench, command: str, output: str, seconds: float, step: float) -> dict[str, list[float]]:
    """The resident megabytes of pcollect and psym, every `step` seconds until `command` ends or `seconds` are over."""
    pipeline = bench.start(f"pcollect -F 999 -- {command} | psym > {output}", stderr=subprocess.DEVNULL)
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
    """The runtimes share the ten minutes."""
    with ThreadPoolExecutor(len(CHURN)) as pool:
        runs = pool.map(lambda command: watch(bench, command, "/dev/null", MINUTES * 60, MINUTES), CHURN.values())
    for name, readings in zip(CHURN, runs, strict=True):
        for stage, series in readings.items():
            early, late = max(series[6:12]), max(series[-6:])
            holds = late <= min(MOST_MB, 1.25 * early + 8)
            measure = f"{name}: {stage} under code churn, in minutes 2 and {MINUTES}"
            bench.row(measure, f"{early:.0f} MB, then {late:.0f} MB", "", f"flat, and under {MOST_MB} MB", holds)


def measure(bench: Bench) -> None:
    install(PACKAGES)
    bench.run("javac Sides.java Shapes.java")
    for name, text in PROGRAMS.items():
        (bench.folder / name).write_text(text)
    for part in real_programs, sides, slowdown, many_methods, churn:
        part(bench)
