//! Turns perf's event syntax into what the kernel is asked to open.
