//! The names of system calls. Each line of a table is a number, and the names from that one on.

use std::sync::LazyLock;

use crate::Arch;

/// Since Linux 5.1, a new call has the same number on every architecture.
const COMMON: &str = include_str!("common.txt");

type Names = Vec<Option<&'static str>>;

static X86_64: LazyLock<Names> = LazyLock::new(|| parse(include_str!("x86_64.txt")));
static I386: LazyLock<Names> = LazyLock::new(|| parse(include_str!("i386.txt")));
static AARCH64: LazyLock<Names> = LazyLock::new(|| parse(include_str!("aarch64.txt")));

fn parse(table: &'static str) -> Names {
    let mut names = Vec::new();
    for word in table.split_whitespace().chain(COMMON.split_whitespace()) {
        match word.parse() {
            Ok(number) => names.resize(number, None),
            Err(_) => names.push(Some(word)),
        }
    }
    names
}

/// The name of call `number` in a process on a kernel of `arch`.
pub fn name(arch: Option<Arch>, is_32_bit: bool, number: i64) -> Option<&'static str> {
    let names: &Names = match (arch?, is_32_bit) {
        (Arch::X86_64, false) => &X86_64,
        (Arch::X86_64, true) | (Arch::X86, _) => &I386,
        (Arch::Aarch64, false) => &AARCH64,
        _ => return None,
    };
    *names.get(usize::try_from(number).ok()?)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_architecture_and_the_process() {
        let abis = [(Arch::X86_64, false), (Arch::X86_64, true), (Arch::Aarch64, false)];
        let names = |number| abis.map(|(arch, is_32_bit)| name(Some(arch), is_32_bit, number));
        assert_eq!(names(3), ["close", "read", "io_cancel"].map(Some));
        assert_eq!(names(260), ["fchownat", "timer_settime", "wait4"].map(Some));
        assert_eq!(names(435), [Some("clone3"); 3]);
        assert_eq!([names(-1), names(390), names(1 << 40)], [[None; 3]; 3]);
    }
}
