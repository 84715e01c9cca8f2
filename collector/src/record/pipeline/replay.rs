//! Replays a ring recorded here as the rings of 128 CPUs, through the real drains and writer
//! thread. It prints what each stage cost, for `scripts/benchmarks/recording.py`.

use std::fs::File;
use std::os::unix::fs::FileExt;

use perfpipe_formats::kernel::Head;
use perfpipe_formats::raw::{Reader, Record, Source, Step};
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::time::{ClockId, clock_gettime};

use super::*;
use crate::embed::{Embedder, Options};
use crate::events::Selection;
use crate::record::open::OpenEvents;
use crate::record::{Settings, host};
use crate::sys::ring::{HEAD_OFFSET, TAIL_OFFSET};
use crate::target::{Subject, Target};
use crate::{Clock, StackMethod};

const CPUS: u32 = 128;
/// What such a machine gets by default.
const RING_BYTES: usize = 2 << 20;
const SAMPLES_PER_CPU: u32 = 120;
/// Where a sample has its task, and then its time.
const TASK_OFFSET: usize = 24;

fn cpu_time_ns(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// Samples this thread, and gives the records of the fullest ring with their parser.
fn record_own_thread(settings: &Settings) -> (OpenEvents, Vec<Vec<u8>>, Arc<Parser>) {
    let tid = rustix::thread::gettid().as_raw_pid() as u32;
    let target = Target { tids: vec![tid], ..Target::default() };
    let subjects = vec![Subject::Thread(tid)];
    let mut opened =
        OpenEvents::new(Selection::cpu_clock().events, None, &target, subjects, settings).unwrap();
    let readers = opened.connect().unwrap().into_iter().map(|(reader, _)| reader);
    opened.enable().unwrap();
    let end = cpu_time_ns(ClockId::ThreadCPUTime) + 100_000_000;
    while cpu_time_ns(ClockId::ThreadCPUTime) < end {
        std::hint::black_box((0..1000).map(|number: u32| number.to_string()).max());
    }
    opened.disable();
    let reader = readers.max_by_key(|reader| reader.ring.unread().0.len()).unwrap();
    let (mut bytes, mut samples) = (reader.ring.unread().0, Vec::new());
    while let Some(head) = Head::of(bytes) {
        let record = bytes.split_off(..usize::from(head.size)).unwrap();
        samples.extend((record.len() > 16 << 10).then(|| record.to_vec()));
    }
    (opened, samples, reader.parser)
}

/// A ring whose records wrap around its end, and whose times interleave with all other CPUs'.
fn filled_ring(cpu: u32, recorded: &[Vec<u8>], start_ns: u64) -> Ring {
    let mut bytes = Vec::new();
    for (turn, sample) in (0..SAMPLES_PER_CPU).zip(recorded.iter().cycle()) {
        let words = [u64::from(cpu + 1) << 32 | 1, start_ns + u64::from(turn * CPUS + cpu)];
        let start = bytes.len();
        bytes.extend_from_slice(sample);
        bytes[start + TASK_OFFSET..][..16]
            .copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    }
    assert!(bytes.len() <= RING_BYTES);
    let (page, before_end) = (rustix::param::page_size(), 8 * (cpu as usize * 40 + 1));
    let tail = RING_BYTES - before_end;
    let memory = File::from(memfd_create("ring", MemfdFlags::CLOEXEC).unwrap());
    for (offset, piece) in [
        (page + tail, &bytes[..before_end]),
        (page, &bytes[before_end..]),
        (TAIL_OFFSET, &tail.to_ne_bytes()),
        (HEAD_OFFSET, &(tail + bytes.len()).to_ne_bytes()),
    ] {
        memory.write_all_at(piece, offset as u64).unwrap();
    }
    Ring::map(memory, RING_BYTES).unwrap()
}

#[test]
#[ignore = "needs perf events"]
fn the_rings_of_128_cpus_merge_in_order_and_whole() {
    let settings = Settings {
        stacks: Some(StackMethod::Dwarf),
        stack_bytes: Some(16 << 10),
        ..Settings::default()
    };
    let (opened, recorded, parser) = record_own_thread(&settings);
    let header =
        perfpipe_formats::Header { events: opened.descriptions(), ..host::header(&settings) };
    let start_ns = header.start_ns;
    let (readers, queues): (Vec<RingReader>, Vec<RingQueue>) = (0..CPUS)
        .map(|cpu| {
            let (ring, wakeup_fd) =
                (filled_ring(cpu, &recorded, start_ns), eventfd(0, EventfdFlags::CLOEXEC));
            channel(cpu, ring, wakeup_fd.unwrap(), RingKind::Samples, &parser, &Arc::default())
        })
        .unzip();
    let options = Options {
        live: false,
        self_contained: None,
        arguments: false,
        command: None,
        clock: settings.clock,
        scripts: Default::default(),
    };
    let (embedder, backlog) = (Embedder::new(options), Backlog::new(None, CPUS as usize));
    let (sender, messages) = crossbeam_channel::unbounded();
    queues.into_iter().for_each(|queue| sender.send(Message::RingQueue(Box::new(queue))).unwrap());

    let began_ns = cpu_time_ns(ClockId::ProcessCPUTime);
    let drains = Drains::start(
        CPUS as usize,
        Clock::Monotonic,
        &backlog,
        &embedder.prefetcher(),
        &crossbeam_channel::unbounded().0,
    );
    let drains = drains.unwrap();
    assert_eq!(drains.threads(), 8);
    readers.into_iter().for_each(|reader| drains.add(reader));
    drop(drains);
    let drained_ns = cpu_time_ns(ClockId::ProcessCPUTime);
    sender.send(Message::Finish(Ending::default())).unwrap();
    let (filter, sorter) =
        (RecordFilter::new(opened.events(), None, None, false), Sorter::default());
    let stages = Stages { filter, gap_finder: None, keeps_switches: false, embedder, paused: None };
    let (prelude, pipe, mut stream) = (Prelude::default(), None, Vec::new());
    let writer = WriterThread { header, prelude, messages, sorter, stages, backlog, pipe };
    let samples = writer.run(&mut stream, &|_| ()).unwrap().samples;
    let (drain_ns, write_ns) =
        (drained_ns - began_ns, cpu_time_ns(ClockId::ProcessCPUTime) - drained_ns);
    println!("replayed {samples} {drain_ns} {write_ns}");

    let mut reader = Reader::new(&stream[..]);
    reader.open().unwrap();
    let mut seen = 0;
    while let Step::Record(record) = reader.step() {
        let Record::Sample(sample) = record else { continue };
        let original = parser.parse(&recorded[(seen / CPUS) as usize % recorded.len()]);
        let Record::Sample(original) = original.unwrap().unwrap().record else { panic!() };
        assert_eq!((sample.time_ns - start_ns, sample.tid), (seen.into(), seen % CPUS + 1));
        assert!(sample.stack == original.stack && sample.registers == original.registers);
        seen += 1;
    }
    assert_eq!(seen, CPUS * SAMPLES_PER_CPU);
}
