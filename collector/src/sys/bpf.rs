//! The `bpf` system call.
