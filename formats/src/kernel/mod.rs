//! The layouts of the records that the kernel puts in a ring, and perf in its files.
