//! How many arguments a system call takes. The registers past those hold whatever the program had
//! in them. Each line of the table is a count and some calls, as the `format` files of Linux's
//! `syscalls:sys_enter_*` tracepoints give them; a call that is not listed takes none.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::names::name;
use crate::Arch;

static COUNTS: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| {
    let lines = include_str!("arguments.txt").lines().filter_map(|line| line.split_once(' '));
    let counts = lines.filter_map(|(count, names)| Some((count.parse().ok()?, names)));
    counts.flat_map(|(count, names)| names.split(' ').map(move |name| (name, count))).collect()
});

/// How many of `arguments` call `number` takes in a process on a kernel of `arch`. It is 0 for an
/// unknown call. The constants here are the same on x86 and Arm.
pub fn argument_count(
    arch: Option<Arch>,
    is_32_bit: bool,
    number: i64,
    arguments: &[u64; 6],
) -> usize {
    const CREATES: u64 = 0o100 | 0o20_000_000;
    const MREMAP_FIXED: u64 = 2;
    let Some(name) = name(arch, is_32_bit, number) else { return 0 };
    match name {
        // On i386 these take the address of their arguments.
        "mmap" | "select" if is_32_bit || arch == Some(Arch::X86) => 1,
        "open" if arguments[1] & CREATES == 0 => 2,
        "openat" if arguments[2] & CREATES == 0 => 3,
        "mremap" if arguments[3] & MREMAP_FIXED == 0 => 4,
        // F_GETFD, F_GETFL, F_GETOWN, F_GETSIG, F_GETLEASE, F_GETPIPE_SZ and F_GET_SEALS.
        "fcntl" | "fcntl64" if [1, 3, 9, 11, 1025, 1032, 1034].contains(&(arguments[1] as u32)) => {
            2
        }
        "futex" | "futex_time64" => futex_argument_count(arguments[1]),
        // Few of its options take more than one, and libc passes on all that it finds.
        "prctl" => 2,
        _ => COUNTS.get(name).copied().unwrap_or(0),
    }
}

fn futex_argument_count(operation: u64) -> usize {
    const FLAGS: u32 = 128 | 256;
    match operation as u32 & !FLAGS {
        // WAKE.
        1 => 3,
        // WAIT, LOCK_PI and LOCK_PI2.
        0 | 6 | 13 => 4,
        // REQUEUE and WAIT_REQUEUE_PI.
        3 | 11 => 5,
        // CMP_REQUEUE, WAKE_OP, WAIT_BITSET, WAKE_BITSET and CMP_REQUEUE_PI.
        4 | 5 | 9 | 10 | 12 => 6,
        _ => 2,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_follow_the_process_and_the_operation() {
        let count = |is_32_bit, number, second| {
            argument_count(Some(Arch::X86_64), is_32_bit, number, &[0, second, 0, 0, 0, 0])
        };
        // read, getpid, mmap and no call at all; then i386's restart_syscall, mkdir and old mmap.
        assert_eq!([0, 39, 9, 390].map(|number| count(false, number, 0)), [3, 0, 6, 0]);
        assert_eq!([0, 39, 90].map(|number| count(true, number, 0)), [0, 2, 1]);
        // futex with WAKE_PRIVATE and WAIT_BITSET_PRIVATE, and open without and with O_CREAT.
        assert_eq!([129, 137].map(|operation| count(false, 202, operation)), [3, 6]);
        assert_eq!([0, 0o101].map(|flags| count(false, 2, flags)), [2, 3]);
    }
}
