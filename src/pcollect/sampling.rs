//! The flags that say how to sample.

use std::time::Duration;

use perfpipe_collector::record::Settings;
use perfpipe_collector::{Clock, StackMethod};
use perfpipe_formats::limits::STACK_BYTES;

use crate::shell::units;

/// The kernel refuses larger rings long before this.
const MOST_RING_BYTES: u64 = 1 << 30;

/// Rates, stacks, times and buffers.
#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub(super) struct SamplingArgs {
    /// Samples a second, or `max` [default: 999; 99 with -a; every hit of a tracepoint or probe]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency)]
    freq: Option<u64>,
    /// Take a sample each time the event has counted this much
    #[arg(short = 'c', long, value_name = "PERIOD", conflicts_with = "freq")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,
    /// Take stacks for tracepoints too; the same as --call-graph auto
    #[arg(short = 'g')]
    stacks: bool,
    /// How to take stacks: auto, dwarf[,SIZE], fp, lbr or none [default: auto]
    #[arg(long, value_name = "MODE", value_parser = call_graph)]
    call_graph: Option<(StackMethod, Option<u32>)>,
    /// The most stack that a sample copies [default: 1M with BPF, otherwise the kernel's 64K]
    #[arg(long, value_name = "SIZE", value_parser = stack_size)]
    stack_size: Option<u32>,
    /// Also record the time that threads are blocked or wait for a CPU, with their stacks
    #[arg(long)]
    off_cpu: bool,
    /// Without BPF, get an interpreter's own frames by stopping its thread briefly at each sample
    #[arg(long)]
    pause: bool,
    /// Stop sampling after this long, such as 30s; a bare number is seconds
    #[arg(long, value_name = "TIME", value_parser = units::seconds)]
    duration: Option<Duration>,
    /// Start sampling after this long, such as 500ms
    #[arg(short = 'D', long, value_name = "TIME", value_parser = units::duration)]
    delay: Option<Duration>,
    /// The size of each CPU's ring: a number of pages, or a size such as 8M [default: to suit]
    #[arg(short = 'm', long, value_name = "PAGES", value_parser = ring_size)]
    mmap_pages: Option<usize>,
    /// How much may wait for a slow reader before samples are lost [default: 144M a CPU, up to 1G]
    #[arg(long, value_name = "SIZE", value_parser = queue_size)]
    queue_size: Option<usize>,
    /// The clock of the stream's times: monotonic, monotonic_raw or boottime
    #[arg(short = 'k', long, value_name = "CLOCK", value_parser = clock)]
    #[arg(default_value = "monotonic")]
    clockid: Clock,
}

impl SamplingArgs {
    pub(super) fn is_timed(&self) -> bool {
        self.duration.is_some()
    }

    pub(super) fn settings(&self) -> Settings {
        let (stacks, size) = self.call_graph.unzip();
        let mut settings = Settings::default();
        settings.frequency = self.freq;
        settings.period = self.count;
        settings.stacks = stacks.or(self.stacks.then_some(StackMethod::Auto));
        settings.stack_bytes = self.stack_size.or(size.flatten());
        settings.off_cpu = self.off_cpu;
        settings.pause = self.pause;
        settings.duration = self.duration;
        settings.delay = self.delay.unwrap_or_default();
        settings.ring_bytes = self.mmap_pages;
        settings.queue_bytes = self.queue_size;
        settings.clock = self.clockid;
        settings
    }
}

fn frequency(text: &str) -> Result<u64, String> {
    let frequency = if text == "max" { Some(u64::MAX) } else { text.parse().ok() };
    frequency.filter(|&hz| hz > 0).ok_or("expected a whole number above 0, or max".to_owned())
}

fn call_graph(text: &str) -> Result<(StackMethod, Option<u32>), String> {
    let (mode, size) = text.split_once(',').map_or((text, None), |(mode, size)| (mode, Some(size)));
    let stacks = match (mode, size) {
        ("auto", _) => StackMethod::Auto,
        ("dwarf", _) => StackMethod::Dwarf,
        ("fp", None) => StackMethod::FramePointers,
        ("lbr", None) => StackMethod::Lbr,
        ("none" | "no", None) => StackMethod::None,
        _ => return Err("expected auto, dwarf, dwarf,SIZE, fp, lbr or none".to_owned()),
    };
    Ok((stacks, size.map(stack_size).transpose()?))
}

fn stack_size(text: &str) -> Result<u32, String> {
    let bytes = units::size(text)?;
    if (8..=STACK_BYTES as u64).contains(&bytes) {
        Ok(bytes as u32)
    } else {
        Err(format!("expected between 8 bytes and {}M", STACK_BYTES >> 20))
    }
}

fn ring_size(text: &str) -> Result<usize, String> {
    let bytes = match text.parse::<u64>() {
        Ok(pages) => pages.saturating_mul(rustix::param::page_size() as u64),
        Err(_) => units::size(text)?,
    };
    if (1..=MOST_RING_BYTES).contains(&bytes) {
        Ok(bytes as usize)
    } else {
        Err("expected between one page and 1G".to_owned())
    }
}

fn queue_size(text: &str) -> Result<usize, String> {
    let bytes = units::size(text)?;
    if bytes >= 1 << 20 { Ok(bytes as usize) } else { Err("expected at least 1M".to_owned()) }
}

/// perf's spellings: a name in either case, with or without `CLOCK_`, or the clock's number.
fn clock(text: &str) -> Result<Clock, String> {
    match text.to_ascii_lowercase().trim_start_matches("clock_") {
        "monotonic" | "mono" | "1" => Ok(Clock::Monotonic),
        "monotonic_raw" | "raw" | "4" => Ok(Clock::MonotonicRaw),
        "boottime" | "boot" | "7" => Ok(Clock::Boottime),
        _ => Err("expected monotonic, monotonic_raw or boottime".to_owned()),
    }
}
