"""The real programs that several benchmarks profile, as shell text."""

RUSTC = "$(rustc --print sysroot)/bin/rustc -O --emit obj generics.rs"
NODE = "node --perf-basic-prof --interpreted-frames-native-stack calls.js"


def python(rounds: int) -> str:
    """Debian's CPython, which has no frame pointers, parsing and compiling source."""
    return f"/usr/bin/python3 parse.py {rounds}"


def repeated(command: str, times: int) -> str:
    return f"sh -c 'for _ in $(seq {times}); do {command}; done'"


def perf_to_folded(file: str) -> str:
    return f"perf script --no-inline -i {file} | inferno-collapse-perf"
