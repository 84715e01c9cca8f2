//! What psym reads: raw streams, perf.data, stacks, and the files of JIT compilers.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Cursor;
use std::num::NonZeroUsize;

use perfpipe_binary::Image;
use perfpipe_formats::raw::{
    self, CodePage, FileChunk, JitData, JitFormat, Mapping, Record, Region, Sample, Source, Step,
};
use perfpipe_formats::{Arch, Bytes, CallGraph, End, Error, Event, Header, named, perf_data};
use perfpipe_symbolizer::{Options, symbolize};

const CODE: u64 = 0x1000_0000;
const STACK: u64 = 0x7000_0000;
/// The bytes at the start of the `unwind` target's input that are not the ELF file.
const STATE_BYTES: usize = 512;

pub fn raw(input: &[u8]) {
    name(raw::Reader::new(Cursor::new(input.to_vec())));
}

pub fn perf_data(input: &[u8]) {
    let path = crate::sandbox().with_extension(std::process::id().to_string());
    fs::write(&path, input).unwrap();
    let file = File::open(&path).unwrap();
    fs::remove_file(&path).unwrap();
    name(perf_data::Reader::from_file(file));
    name(perf_data::Reader::from_pipe(Cursor::new(input.to_vec())));
}

/// The input is registers and stack words, two bytes each, followed by an ELF file.
pub fn unwind(input: &[u8]) {
    let Some((state, elf)) = input.split_at_checked(STATE_BYTES) else { return };
    let bytes = Bytes::copy_from_slice(elf);
    let Ok(image) = Image::from_bytes(bytes.clone()) else { return };
    let (Some(arch), Some(text)) = (image.arch(), image.section(".text")) else { return };
    let start = image.file_offset(text.address).map_or(0, |offset| offset.0).wrapping_add(CODE);
    let code = |at: u64| start.wrapping_add(at % (text.bytes.len() as u64 + 1));
    let mut words = words_of(state, code);

    let (size, path) = (elf.len() as u64, b"/app".to_vec());
    let mapping =
        Mapping { pid: 1, start: CODE, length: size, path, file: 1, ..Mapping::default() };
    let mut records = vec![
        Record::Mapping(mapping),
        Record::FileChunk(FileChunk { file: 1, size, bytes, ..FileChunk::default() }),
    ];
    for _ in 0..12 {
        records.push(stack_sample(arch, code(words[0].wrapping_mul(7)), &words));
        words[..64].rotate_left(1);
    }
    name(Made::new(if arch == Arch::Aarch64 { "aarch64" } else { "x86_64" }, records));
}

/// The input is registers and stack words, two bytes each, followed by machine code. That code is
/// sent twice, the second time shifted, with a perf map in between.
pub fn generated_code(input: &[u8]) {
    let Some((state, machine_code)) = input.split_at_checked(STATE_BYTES) else { return };
    let code = |at: u64| CODE + at % (machine_code.len() as u64 + 1);
    let mut words = words_of(state, code);
    let arch = [Arch::X86_64, Arch::X86, Arch::Aarch64][usize::from(state[0]) % 3];
    let mapping = Mapping { pid: 1, start: CODE, length: 1 << 20, ..Mapping::default() };
    let mut records = vec![Record::Mapping(mapping)];
    for shift in 0..2 {
        let bytes = machine_code.iter().copied().skip(shift).chain(std::iter::repeat(0));
        let (address, bytes) = (CODE, bytes.take(CodePage::BYTES).collect());
        records.push(Record::CodePage(CodePage {
            pid: 1,
            address,
            bytes,
            read_ns: 2,
            unchanged_ns: 1,
        }));
        for _ in 0..8 {
            records.push(stack_sample(arch, code(words[0].wrapping_mul(7)), &words));
            words[..64].rotate_left(1);
        }
        let bytes = format!("{:x} {:x} f{shift}\n", words[0], words[1] % 512).into();
        records.push(Record::JitData(JitData {
            pid: 1,
            bytes,
            written_by_ns: 1,
            ..JitData::default()
        }));
    }
    name(Made::new(if arch == Arch::Aarch64 { "aarch64" } else { "x86_64" }, records));
}

/// Addresses of code and of the stack, and small numbers.
fn words_of(state: &[u8], code: impl Fn(u64) -> u64) -> Vec<u64> {
    let word = |&pair: &[u8; 2]| match u64::from(u16::from_le_bytes(pair)) {
        number if number % 8 < 4 => code(number / 8),
        number if number % 8 < 7 => STACK + number / 8 % 256 * 8,
        number => (number / 8 % 64).wrapping_sub(32),
    };
    state.as_chunks().0.iter().map(word).collect()
}

fn stack_sample(arch: Arch, ip: u64, words: &[u64]) -> Record {
    let (sp, pc) = if arch == Arch::Aarch64 { (31, 32) } else { (7, 8) };
    let width = if arch == Arch::X86 { 4 } else { 8 };
    let mut registers = words[..33].to_vec();
    registers[pc] = ip;
    registers[sp] = if words[1] % 16 == 15 { words[2] } else { STACK };
    let bytes = words[33..].iter().flat_map(|word| word.to_le_bytes().into_iter().take(width));
    let stack = vec![Region { address: registers[sp], bytes: bytes.collect() }];
    let (register_mask, is_32_bit) = ((1 << 33) - 1, arch == Arch::X86);
    Record::Sample(Box::new(Sample { register_mask, registers, is_32_bit, stack, ..sample(ip, 0) }))
}

/// The input is registers and stack words, two bytes each, followed by a virtual machine's code.
pub fn vm(input: &[u8]) {
    let Some((state, code)) = input.split_at_checked(STATE_BYTES) else { return };
    let length = code.len() as u64 + 1;
    let word = |&pair: &[u8; 2]| match u64::from(u16::from_le_bytes(pair)) {
        number if number & 1 == 0 => CODE + number / 2 % length,
        number => STACK + number / 2 % 256 * 8,
    };
    let words: Vec<_> = state.as_chunks().0.iter().map(word).collect();
    let (pid, function) = (1, Some(raw::VmLocation::default()));
    let start = raw::VmStart {
        pid,
        kind: 2 + i32::from(state[0] < 32),
        code_start: CODE,
        code_end: CODE + length,
        call_stub_return: words[2],
        ..Default::default()
    };
    let mapping = Mapping { pid, start: CODE, length, ..Mapping::default() };
    let method = raw::VmBytecodes { pid, address: words[3], function, ..Default::default() };
    let mut records = vec![Record::Mapping(mapping), Record::VmStart(start)];
    let piece_bytes = code.len() / 4 + 1;
    for (index, piece) in code.chunks(piece_bytes).enumerate() {
        records.push(Record::VmCode(raw::VmCode {
            pid,
            start: CODE + (index * piece_bytes) as u64,
            length: piece.len() as u32,
            kind: (state[8 + index] % 8).into(),
            function: method.function.clone(),
            bytes: Bytes::copy_from_slice(piece),
            frame_bytes: (state[12 + index] % 64).into(),
            positions: (0..piece.len() as u32).step_by(usize::from(state[16]) + 1).collect(),
            deopt_handlers: vec![words[9]],
            original_pc_offset: state[20].into(),
            stubs_offset: state[21].into(),
        }));
    }
    records.push(Record::VmBytecodes(method));
    let arch = if state[1] < 128 { Arch::X86_64 } else { Arch::Aarch64 };
    records.extend(words[..8].iter().map(|&ip| stack_sample(arch, ip, &words)));
    name(Made::new(if arch == Arch::Aarch64 { "aarch64" } else { "x86_64" }, records));
}

pub fn perf_map(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let numbers = text.split_whitespace().filter_map(|word| u64::from_str_radix(word, 16).ok());
    generated(JitFormat::PerfMap, input, &numbers.take(32).collect::<Vec<_>>());
}

pub fn jitdump(input: &[u8]) {
    let words = input.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    generated(JitFormat::Jitdump, input, &words.take(32).collect::<Vec<_>>());
}

/// Sends a JIT compiler's file in pieces, among samples at `addresses`.
fn generated(format: JitFormat, input: &[u8], addresses: &[u64]) {
    let mut records =
        vec![Record::Mapping(Mapping { pid: 1, length: u64::MAX, ..Mapping::default() })];
    let (mut offset, format) = (0, format.into());
    for (piece, time_ns) in input.chunks(input.len() / 3 + 1).zip([0, 1 << 40, u64::MAX]) {
        let bytes = Bytes::copy_from_slice(piece);
        let data = JitData { pid: 1, format, offset, bytes, written_by_ns: time_ns };
        records.push(Record::JitData(data));
        records.extend(addresses.iter().map(|&ip| Record::Sample(sample(ip, time_ns).into())));
        offset += piece.len() as u64;
    }
    name(Made::new("x86_64", records));
}

fn sample(ip: u64, time_ns: u64) -> Sample {
    Sample { pid: 1, tid: 1, period: 1, ip, time_ns, ..Sample::default() }
}

/// Symbolizes, and checks that the result is a stream with as many samples as its ledger says.
fn name(source: impl Source + Send + 'static) {
    let (mut options, mut output) = (Options::default(), Vec::new());
    (options.search, options.threads) = (crate::search(), NonZeroUsize::MIN);
    let sources = std::iter::once(source).map(|it| Ok(Box::new(it) as Box<dyn Source>));
    let ledger = match symbolize(sources, &mut output, &options) {
        Ok(ledger) if !output.is_empty() => ledger,
        Err(error @ perfpipe_symbolizer::Error::Output(_)) => panic!("{error:?}"),
        _ => return,
    };
    let _ = (ledger.to_string(), ledger.advice());
    let mut reader = named::Reader::new(&output[..]);
    while reader.read().unwrap().is_some() {}
    assert_eq!(reader.ledger().samples, ledger.samples);
}

/// A recording of one event that exists only as records.
struct Made(Option<Header>, VecDeque<Record>);

impl Made {
    fn new(arch: &str, records: Vec<Record>) -> Self {
        let event = Event { call_graph: CallGraph::KernelCopy.into(), ..Event::default() };
        let header = Header { arch: arch.to_owned(), events: vec![event], ..Header::default() };
        Self(Some(header), records.into())
    }
}

impl Source for Made {
    fn open(&mut self) -> Result<Option<Header>, Error> {
        Ok(self.0.take())
    }

    fn step(&mut self) -> Step {
        self.1.pop_front().map_or(Step::End(End::default()), Step::Record)
    }

    fn is_drained(&self) -> bool {
        false
    }
}
