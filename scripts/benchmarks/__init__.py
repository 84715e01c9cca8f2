"""The benchmarks that scripts/bench runs: each module with a `measure` function is one."""
