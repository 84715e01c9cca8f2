//! Replays a ring recorded here as the rings of 128 CPUs, through the real pipeline.
//! It prints what each stage cost, for `scripts/benchmarks/recording.py`.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use perfpipe_formats::Header;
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
/// A ring holds one round of samples. The first rounds only bring the memory into use.
const SAMPLES_IN_ROUND: u32 = 120;
const ROUNDS: u32 = 8;
const FIRST_TIMED_ROUND: u32 = 3;
const STAGES: [&str; 4] = ["drain", "parse", "writer", "encode"];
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

/// The kernel's side of a ring.
struct FakeRing {
    memory: File,
    head: usize,
}

impl FakeRing {
    /// The rings differ in where their records wrap around.
    fn new(cpu: u32) -> (Self, Ring) {
        let memory = File::from(memfd_create("ring", MemfdFlags::CLOEXEC).unwrap());
        memory.set_len((rustix::param::page_size() + RING_BYTES) as u64).unwrap();
        let head = RING_BYTES - 8 * (cpu as usize * 40 + 1);
        for offset in [HEAD_OFFSET, TAIL_OFFSET] {
            memory.write_all_at(&head.to_ne_bytes(), offset as u64).unwrap();
        }
        let ring = Ring::map(&memory, RING_BYTES).unwrap();
        (Self { memory, head }, ring)
    }

    /// Writes the samples with these numbers, which every CPU takes in turn.
    fn fill(&mut self, cpu: u32, turns: Range<u32>, recorded: &[Vec<u8>], start_ns: u64) {
        let mut bytes = Vec::new();
        for turn in turns {
            let words = [u64::from(cpu + 1) << 32 | 1, start_ns + u64::from(turn * CPUS + cpu)];
            let start = bytes.len();
            bytes.extend_from_slice(&recorded[turn as usize % recorded.len()]);
            bytes[start + TASK_OFFSET..][..16]
                .copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        }
        assert!(bytes.len() <= RING_BYTES);
        let (page, at) = (rustix::param::page_size(), self.head % RING_BYTES);
        let (first, second) = bytes.split_at(bytes.len().min(RING_BYTES - at));
        self.memory.write_all_at(first, (page + at) as u64).unwrap();
        self.memory.write_all_at(second, page as u64).unwrap();
        self.head += bytes.len();
    }

    fn publish(&self) {
        self.memory.write_all_at(&self.head.to_ne_bytes(), HEAD_OFFSET as u64).unwrap();
    }

    fn is_drained(&self) -> bool {
        let mut tail = [0; size_of::<usize>()];
        self.memory.read_exact_at(&mut tail, TAIL_OFFSET as u64).unwrap();
        usize::from_ne_bytes(tail) == self.head
    }
}

/// The CPU time of all the threads of each stage.
fn stage_times_ns() -> [u64; STAGES.len()] {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let time_of = |task: std::fs::DirEntry| {
        let read = |name| std::fs::read_to_string(task.path().join(name)).ok();
        Some((read("comm")?, read("schedstat")?.split(' ').next()?.parse::<u64>().ok()?))
    };
    let times: Vec<_> = tasks.flatten().filter_map(time_of).collect();
    STAGES.map(|stage| times.iter().filter(|it| it.0.trim() == stage).map(|it| it.1).sum())
}

/// Puts the rounds through the drains, and prints what the later ones cost. A round's samples are
/// all written before any of the next, so the writer thread is told of a round once it is drained.
fn feed(rings: &mut [FakeRing], recorded: &[Vec<u8>], start_ns: u64, end_round: impl Fn()) {
    let mut before = [0; STAGES.len()];
    for round in 0..ROUNDS {
        if round == FIRST_TIMED_ROUND {
            before = stage_times_ns();
        }
        let turns = round * SAMPLES_IN_ROUND..(round + 1) * SAMPLES_IN_ROUND;
        (0..)
            .zip(&mut *rings)
            .for_each(|(cpu, it)| it.fill(cpu, turns.clone(), recorded, start_ns));
        rings.iter().for_each(FakeRing::publish);
        while !rings.iter().all(FakeRing::is_drained) {
            std::thread::sleep(Duration::from_millis(5));
        }
        end_round();
    }
    let samples = (ROUNDS - FIRST_TIMED_ROUND) * SAMPLES_IN_ROUND * CPUS;
    for ((stage, after), before) in STAGES.iter().zip(stage_times_ns()).zip(before) {
        println!("replayed {stage} {samples} {}", after.saturating_sub(before));
    }
}

/// The stream that the pipeline makes of the rounds.
fn replay(
    opened: &OpenEvents,
    header: Header,
    recorded: &[Vec<u8>],
    parser: &Arc<Parser>,
) -> Vec<u8> {
    let (clock, cpus, start_ns) = (Clock::Monotonic, CPUS as usize, header.start_ns);
    let scripts = Default::default();
    let options = Options {
        live: false,
        self_contained: None,
        arguments: false,
        command: None,
        clock,
        scripts,
    };
    let (embedder, backlog) = (Embedder::new(options), Backlog::new(None, cpus));
    let unheard = crossbeam_channel::unbounded().0;
    let mut drains =
        Drains::start(cpus, (clock, 0), &backlog, &embedder.prefetcher(), &unheard).unwrap();
    let helpers = helpers_for(cpus);
    assert_eq!((drains.threads(), helpers), (8, 8));
    let (mut sorter, mut rings) = (Sorter::new(helpers).unwrap(), Vec::new());
    for cpu in 0..CPUS {
        let ((fake, ring), fd) = (FakeRing::new(cpu), eventfd(0, EventfdFlags::CLOEXEC).unwrap());
        let (reader, queue) = channel(cpu, ring, fd, RingKind::Samples, parser, &Arc::default());
        drains.add(reader);
        sorter.add(queue);
        rings.push(fake);
    }
    let filter = RecordFilter::new(opened.events(), None, None, false);
    let stages = Stages { filter, gap_finder: None, keeps_switches: false, embedder, paused: None };
    // A message is taken only once the one before it has been dealt with.
    let ((sender, messages), prelude) = (crossbeam_channel::bounded(0), Prelude::default());
    let writer =
        WriterThread { header, prelude, messages, sorter, stages, backlog, helpers, pipe: None };
    let write = move || {
        let mut stream = Vec::new();
        writer.run(&mut stream, &|_| ()).map(|_| stream)
    };
    let thread = std::thread::Builder::new().name("writer".into()).spawn(write).unwrap();
    feed(&mut rings, recorded, start_ns, || {
        (0..2).for_each(|_| sender.send(Message::Round).unwrap());
    });
    assert!(drains.finish());
    sender.send(Message::Finish(Ending::default())).unwrap();
    thread.join().unwrap().unwrap()
}

#[test]
#[ignore = "needs perf events"]
fn the_rings_of_128_cpus_merge_in_order_and_whole() {
    let settings = Settings {
        stacks: Some(StackMethod::Dwarf),
        stack_bytes: Some(16 << 10),
        ..Settings::default()
    };
    let header = host::header(&settings);
    let (opened, recorded, parser) = record_own_thread(&settings);
    let start_ns = header.start_ns;
    let header = Header { events: opened.descriptions(), ..header };
    let stream = replay(&opened, header, &recorded, &parser);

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
    assert_eq!(seen, CPUS * SAMPLES_IN_ROUND * ROUNDS);
}
