//! Reads the files and pipes of `perf record` as raw records.
