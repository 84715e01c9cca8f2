"""What Python's own frames cost and how right they are, beside py-spy."""

import re
import shutil
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

from .harness import PROJECT, Bench, install
from .sides import impossible
from .slowdown import PERF, excess, slowdowns

VENV = PROJECT / "target/tools/venv/bin"
PYTHON = "/usr/bin/python3"
AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups bin/pcollect --pause"
RECORD = "-q -e cpu-clock -F 999"
SPY = f"{VENV}/py-spy record -f raw -o spy.txt"
TIMED = """import time
{setup}
ends = [time.monotonic()]
while ends[-1] < ends[0] + 2:
    {work}
    ends.append(time.monotonic())
print(*ends, file=open("times", "w"))
"""
PROGRAMS = {
    "short calls": TIMED.format(
        setup="import sys; sys.argv[1:] = ['0']; from sides import *",
        work="for _ in range(15): right_outer(left_outer(1))",
    ),
    "`ast.unparse`": TIMED.format(
        setup="import ast, bisect; tree = ast.parse(open(bisect.__file__).read()).body[2]", work="ast.unparse(tree)"
    ),
}


def stacks(text: str) -> Counter[str]:
    return Counter({stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in text.splitlines())})


def slowdown(bench: Bench, name: str) -> None:
    alone = f"{PYTHON} program.py"
    recorders = [f"pcollect {RECORD} -o raw --", PERF, f"{AS_NOBODY} {RECORD} -o raw --", f"{SPY} -r 999 --"]
    ours, perf, paused, spy = slowdowns(bench, alone, [f"{recorder} {alone}" for recorder in recorders], excess)
    # This one can stop the program in most of its pieces.
    (native,) = slowdowns(bench, alone, [f"{SPY} -r 999 --native -- {alone}"], fmean)
    peer, target = f"`py-spy --native`: {native:.1f}%; `perf record -g`: {perf:.1f}%", "at most 3%, and 1/10"
    bench.row(f"Python's slowdown at 999 Hz, {name}", f"{ours:.1f}%", peer, target, ours <= min(3, native / 10))
    bench.row(f"the same with `--pause`, {name}", f"{paused:.1f}%", f"py-spy: {spy:.1f}%", "no more", paused <= spy)


def wholeness(bench: Bench, name: str) -> None:
    for mode, recorder in ("", "pcollect"), (" with `--pause`", AS_NOBODY):
        folded = stacks(bench.output(f"rm -f times; {recorder} {RECORD} -- {PYTHON} program.py | psym -q | pfold"))
        sampled = {stack: weight for stack, weight in folded.items() if not stack.endswith("sampled]")}
        whole = sum(weight for stack, weight in sampled.items() if not re.search(r"\[(truncated|script)\]", stack))
        share = 100 * whole / sum(sampled.values())
        bench.row(f"samples with all their Python frames{mode}, {name}", f"{share:.2f}%", "", "99.5%", share >= 99.5)


def cost(bench: Bench, name: str) -> None:
    """The baseline is a copy of Python that claims an unknown version, and so gives only native frames."""
    figures = []
    for python in PYTHON, "./unknown-python":
        bench.run(f"rm -f times; pcollect -q -e cpu-clock -F 9999 -o long.raw -- {python} program.py")
        samples = stacks(bench.output("psym -q long.raw | pfold")).total()
        once, often = bench.compare("psym -q long.raw > named", f"psym -q{' long.raw' * 9} > named")
        rate = 8 * samples / (often.cpu - once.cpu)
        timed = f"bash -c '{python} program.py; times > used'"
        _, usage = bench.run(f"rm -f times; pcollect {RECORD} -o raw -- {timed}")
        used = re.findall(r"(\d+)m([\d.]+)s", (bench.folder / "used").read_text())
        target = sum(60 * int(minutes) + float(seconds) for minutes, seconds in used)
        figures.append(((usage.cpu - target) / stacks(bench.output("psym -q raw | pfold")).total() * 1e6, rate))
    (cpu, rate), (native_cpu, native_rate) = figures
    peer, target_text = "native frames only", "within 1.3 times"
    text = f"{peer}: {native_cpu:.1f} µs"
    bench.row(f"pcollect's CPU time per sample, {name}", f"{cpu:.1f} µs", text, target_text, cpu <= 1.3 * native_cpu)
    text = f"{peer}: {native_rate:,.0f}"
    bench.row(f"psym's samples a CPU second, {name}", f"{rate:,.0f}", text, target_text, 1.3 * rate >= native_rate)


def impossible_stacks(bench: Bench) -> None:
    for mode, recorder in ("", "pcollect"), (" with `--pause`", AS_NOBODY):
        record = f"{recorder} -q -e cpu-clock -F 9999 -- {PYTHON} sides.py 13"
        folded = stacks(bench.output(f"{record} | psym -q | pfold --function driver"))
        wrong = impossible(folded.items())
        bench.row(f"impossible Python stacks{mode}", f"{wrong} in {folded.total():,}", "", "none", wrong == 0)


def shares_with_numpy(bench: Bench) -> None:
    """Both profilers watch the same run. A function's share is that of the samples that have it anywhere."""
    spy = f"{SPY} -r 200 --nolineno"
    bench.run(f"OPENBLAS_NUM_THREADS=1 pcollect {RECORD} -o raw -- {spy} -- {VENV}/python arrays.py 200", (0, 1))

    def shares(folded: Counter[str]) -> Counter[str]:
        within = {stack: weight for stack, weight in folded.items() if "(arrays.py" in stack}
        sums: Counter[str] = Counter()
        for stack, weight in within.items():
            # py-spy gives a function without its class, and a file with its package.
            sums.update(dict.fromkeys(map(" ".join, re.findall(r"([\w<>]+) \((?:[^;]*/)?(\w+\.py)", stack)), weight))
        return Counter({name: 1000 * weight // sum(within.values()) for name, weight in sums.items()})

    ours = shares(stacks(bench.output("psym -q raw | pfold --script-frames")))
    theirs = shares(stacks((bench.folder / "spy.txt").read_text()))
    names = [name for name in ours | theirs if max(ours[name], theirs[name]) >= 10]
    worst = max(abs(ours[name] - theirs[name]) for name in names) / 10
    measure = f"numpy: the largest difference from py-spy in the shares of {len(names)} functions"
    bench.row(measure, f"{worst:.1f} points", "", "at most 3", worst <= 3)


def memory(bench: Bench) -> None:
    script = f"(echo $BASHPID > pcollect; exec pcollect {RECORD} -- {PYTHON} shapes.py 620 reuse)"
    pipeline = bench.start(f"{script} | (echo $BASHPID > psym; exec psym -q) > /dev/null")
    peaks: dict[str, list[float]] = {"pcollect": [], "psym": []}
    for _ in range(2):
        time.sleep(300)
        for tool, so_far in peaks.items():
            status = Path(f"/proc/{int((bench.folder / tool).read_text())}/status").read_text()
            so_far.append(int(status.split("VmHWM:")[1].split()[0]) / 1024)
    pipeline.wait()
    for tool, (early, late) in peaks.items():
        measure = f"{tool}'s peak memory after 5 and 10 minutes of making and freeing Python functions"
        bench.row(measure, f"{early:.0f} MB, {late:.0f} MB", "", "flat", late <= 1.1 * early)


def prepare(bench: Bench) -> None:
    install("apt linux-perf\npip py-spy==0.4.4\npip numpy==2.4.6")
    bench.folder.chmod(0o777)
    bench.run("mkdir bin; cp $(which pcollect) bin")
    address = int(bench.output(f"nm -D {PYTHON} | sed -n 's/ . Py_Version$//p'"), 16)
    dump = bench.output(f"objdump -Fs --start-address {address} --stop-address {address + 1} {PYTHON}")
    with open(shutil.copy(PYTHON, bench.folder / "unknown-python"), "r+b") as copy:
        copy.seek(int(dump.split("file offset: ")[1].split(")")[0], 16) + 2)
        copy.write(bytes([99]))


def measure(bench: Bench) -> None:
    prepare(bench)
    for name, source in PROGRAMS.items():
        (bench.folder / "program.py").write_text(source)
        slowdown(bench, name)
        wholeness(bench, name)
        cost(bench, name)
    impossible_stacks(bench)
    shares_with_numpy(bench)
    memory(bench)
