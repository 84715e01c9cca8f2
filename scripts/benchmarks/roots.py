"""The share of real programs' stacks that reach their thread's entry point, beside perf's two modes."""

import re

from .harness import Bench
from .programs import NODE, RUSTC, perf_to_folded, python

JAVA = "java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Hot"
PROGRAMS = {
    "python3": (python(60), 99.0),
    "xz": ("xz -kf -T2 --block-size=2M data", 99.0),
    "gofmt": ("gofmt -l $(go env GOROOT)/src/{net,runtime,go/ast,crypto}/", 99.0),
    "gcc": ("g++ -O2 -c names.cpp throws.cpp", 95.0),
    "Node": (f"{NODE} 3000", 95.0),
    "Java": (JAVA, 95.0),
    "rustc": (RUSTC, 99.5),
}
# perf does not say whether a stack is whole. It counts as whole if one of these is among its outermost frames.
ENTRY = re.compile(
    r"_start|_dl_start\w*|__libc_start\w*|start_thread|(__GI___|__)?clone3?"
    r"|runtime\.(goexit|mstart|mcall|morestack|systemstack|rt0_go|sigtramp)(\.abi0)?"
)


def share(folded: str, is_ours: bool) -> float:
    whole = total = 0
    for line in folded.splitlines():
        stack, _, weight = line.rpartition(" ")
        frames = stack.split(";")[1:]
        total += int(weight)
        if "[truncated]" not in frames if is_ours else any(map(ENTRY.fullmatch, frames[:3])):
            whole += int(weight)
    return 100 * whole / total


def measure(bench: Bench) -> None:
    bench.run("cp /usr/bin/python3 data && javac Hot.java")
    # perf cannot name Debian's gofmt, which is stripped, so it gets a copy that is not.
    bench.run("mkdir for-perf && go build -o for-perf/gofmt cmd/gofmt")
    for name, (command, target) in PROGRAMS.items():
        ours, copied = (
            share(bench.output(f"pcollect --call-graph {mode} -- {command} | psym | pfold"), is_ours=True)
            for mode in ("auto", "dwarf")
        )
        peers = []
        for mode in "fp", "dwarf,65528":
            record = f"perf record -o perf.data -e cpu-clock -F 999 -m 64M --call-graph {mode} -- {command} > /dev/null"
            folded = bench.output(f"PATH=$PWD/for-perf:$PATH; {record} && {perf_to_folded('perf.data')}")
            peers.append(f"`{mode}`: {share(folded, is_ours=False):.1f}%")
        text = f"{ours:.1f}%; without BPF {copied:.1f}%"
        bench.row(f"{name}: stacks that reach their root", text, ", ".join(peers), f"{target}%", ours >= target)
