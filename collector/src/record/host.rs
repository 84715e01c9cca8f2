//! What a stream's header says about this machine.

use std::fs::File;
use std::io::{BufRead, BufReader};

use perfpipe_formats::{Arch, Header, Setup};

use super::Settings;

/// The registers that a sample can have, by the kernel's `PERF_REG_*` numbers.
pub(super) struct Registers {
    /// All that are general, the flags and the instruction pointer.
    pub(super) all: u64,
    pub(super) sp: u32,
    pub(super) ip: u32,
}

/// `None` where perfpipe knows no registers, and only frame pointers give stacks.
pub(super) const ARCH: Option<Arch> = if cfg!(target_arch = "x86_64") {
    Some(Arch::X86_64)
} else if cfg!(target_arch = "aarch64") {
    Some(Arch::Aarch64)
} else {
    None
};

pub(super) const REGISTERS: Registers = match ARCH {
    Some(Arch::Aarch64) => Registers { all: (1 << 33) - 1, sp: 31, ip: 32 },
    _ => Registers { all: 0xff_01ff, sp: 7, ip: 8 },
};

/// The header of a recording that starts now, short of its events.
pub(super) fn header(settings: &Settings) -> Header {
    let uname = rustix::system::uname();
    let text = |text: &std::ffi::CStr| text.to_string_lossy().into_owned();
    let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Header {
        host: text(uname.nodename()),
        kernel: text(uname.release()),
        // `uname` can be told to lie, as under `linux32`.
        arch: std::env::consts::ARCH.to_owned(),
        command_line: settings.command_line.clone(),
        clock: settings.clock.name().to_owned(),
        producer: concat!("pcollect ", env!("CARGO_PKG_VERSION")).to_owned(),
        labels: settings.labels.clone(),
        cpus: crate::target::cpus::online().map_or(0, |cpus| cpus.len() as u32),
        cpu_model: cpu_model().unwrap_or_default(),
        boot_id: boot_id.trim().to_owned(),
        pointer_auth_mask: pointer_auth_mask(),
        setup: Some(Setup {
            // `Header::setup` also knows a recorder with capabilities, by its events.
            privileged: rustix::process::geteuid().is_root(),
            to_file: settings.to_file,
            self_contained: settings.self_contained.is_some(),
            ..Setup::default()
        }),
        start_ns: settings.clock.now_ns(),
        wall_start_ns: super::wall_clock::wall_ns(),
        ..Header::default()
    }
}

/// Only the first processor's entry is read: the whole file is slow on a large machine.
fn cpu_model() -> Option<String> {
    let lines = BufReader::with_capacity(512, File::open("/proc/cpuinfo").ok()?).lines();
    lines.map_while(Result::ok).take_while(|line| !line.is_empty()).find_map(|line| {
        Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned())
    })
}

/// The code goes in the bits above user addresses, whose top is where the kernel puts the stack.
fn pointer_auth_mask() -> u64 {
    const HWCAP_PACA: usize = 1 << 30;
    if ARCH != Some(Arch::Aarch64) || rustix::param::linux_hwcap().0 & HWCAP_PACA == 0 {
        return 0;
    }
    let on_the_stack = rustix::param::linux_execfn().as_ptr() as u64;
    !(u64::MAX >> on_the_stack.leading_zeros())
}
