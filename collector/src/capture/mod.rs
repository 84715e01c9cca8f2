//! Copies whole stacks in the kernel, with a BPF program.
