use std::io::Write;

use perfpipe_formats::raw::CodePage;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The last name given to each start, and the first trouble, when `bytes` come `piece` at a time.
fn decode(format: JitFormat, bytes: &[u8], piece: usize) -> (Vec<Function>, Option<String>) {
    let mut decoder = Decoder::default();
    let (mut functions, mut trouble) = (Vec::<Function>::new(), None);
    for (index, bytes) in bytes.chunks(piece).enumerate() {
        let (offset, bytes) = ((index * piece) as u64, bytes.to_vec().into());
        let data = JitData { format: format.into(), offset, bytes, ..JitData::default() };
        let update = decoder.decode(&data);
        for function in update.functions {
            functions.retain(|known| known.start != function.start);
            functions.push(function);
        }
        trouble = trouble.or(update.trouble);
    }
    (functions, trouble)
}

fn summary(functions: &[Function]) -> Vec<(u64, u64, &str)> {
    functions.iter().map(|it| (it.start, it.end, it.name.as_str())).collect()
}

#[test]
fn a_perf_map_reads_the_same_however_it_was_saved_and_split() {
    let clean = "1000 10 one two\n0x2000 0x20 é\n";
    let messy = "\u{feff}# code\r\n\r\n1000\t10  one two  \r\n0x2000 0x20 é";
    let utf16: Vec<u8> = messy.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    for bytes in [clean.as_bytes(), messy.as_bytes(), &utf16, &gzip.finish().unwrap()] {
        for piece in [2, 7, 1000] {
            let (functions, trouble) = decode(JitFormat::PerfMap, bytes, piece);
            assert_eq!(summary(&functions), [(0x1000, 0x1010, "one two"), (0x2000, 0x2020, "é")]);
            assert_eq!(trouble, None);
        }
    }
}

#[test]
fn a_bad_line_is_reported_and_costs_only_itself() {
    let (functions, trouble) = decode(JitFormat::PerfMap, b"10 1 a\nzz 1 b\n30 1 c\n", 5);
    assert_eq!(summary(&functions), [(0x10, 0x11, "a"), (0x30, 0x31, "c")]);
    assert_eq!(trouble.unwrap(), "line 2 of its perf map is not `START SIZE name`");
}

fn jitdump() -> Vec<u8> {
    let words =
        |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let record = |kind: u64, time_ns, body: Vec<u8>| {
        [words(&[kind | (16 + body.len() as u64) << 32, time_ns]), body].concat()
    };
    [
        words(&[0x1_4a69_5444, 40, 0, 5, 0]),
        record(2, 6, [words(&[0x100, 1, 0x104, 42]), b"a.js\0".to_vec()].concat()),
        record(0, 7, [words(&[0, 0x100, 0x100, 8, 1]), b"f\0codecode".to_vec()].concat()),
        record(1, 9, words(&[0, 0x200, 0x100, 0x200, 8, 1])),
    ]
    .concat()
}

#[test]
fn a_jitdump_gives_times_lines_and_moves() {
    for piece in [1, 33, 1000] {
        let (functions, trouble) = decode(JitFormat::Jitdump, &jitdump(), piece);
        assert_eq!(summary(&functions), [(0x100, 0x108, "f"), (0x200, 0x208, "f")]);
        assert_eq!((functions[0].since_ns, functions[1].since_ns), (Some(7), Some(9)));
        assert_eq!(functions[0].line(0x105).map(|it| (&*it.file, it.number)), Some(("a.js", 42)));
        assert_eq!((functions[0].line(0x103), trouble), (None, None));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn damage_never_yields_a_backward_range(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
        piece in 1..64usize,
    ) {
        let map = b"ffffffffffffff00 10 one\n2000 20 two\n".to_vec();
        for (format, mut bytes) in [(JitFormat::Jitdump, jitdump()), (JitFormat::PerfMap, map)] {
            for (index, byte) in &changes {
                *index.get_mut(&mut bytes) = *byte;
            }
            prop_assert!(decode(format, &bytes, piece).0.iter().all(|it| it.start <= it.end));
        }
    }
}

fn untimed(start: u64, end: u64, name: &str) -> Function {
    Function { start, end, name: name.to_owned(), since_ns: None, lines: Vec::new() }
}

fn name_at(table: &FunctionTable, address: u64, time_ns: u64) -> &str {
    match table.get(address, time_ns).0 {
        Lookup::Named(function) => &function.name,
        Lookup::Contested => "either",
        Lookup::Unknown => "none",
    }
}

#[test]
fn an_address_that_two_lines_claim_has_no_name_until_the_second_was_written() {
    let mut table = FunctionTable::default();
    table.insert(untimed(0, 20, "old"), 100);
    table.insert(untimed(10, 30, "new"), 200);
    table.insert(untimed(10, 30, "new"), 300);
    assert_eq!([5, 15, 25].map(|address| name_at(&table, address, 199)), ["old", "either", "new"]);
    assert_eq!([5, 15, 25].map(|address| name_at(&table, address, 200)), ["none", "new", "new"]);
}

#[test]
fn what_is_left_of_a_replaced_function_is_not_given_to_a_later_line() {
    let mut table = FunctionTable::default();
    for (end, name) in [(30, "first"), (20, "second"), (10, "third"), (30, "fourth")] {
        table.insert(untimed(0, end, name), 100);
    }
    assert_eq!([99, 100].map(|time_ns| name_at(&table, 15, time_ns)), ["either", "fourth"]);
}

#[test]
fn code_is_replaced_only_by_more_than_a_patch_or_an_addition() {
    let page = |parts: &[(u8, usize)]| {
        let mut bytes: Vec<_> = parts.iter().flat_map(|&(byte, count)| vec![byte; count]).collect();
        bytes.resize(CodePage::BYTES, 0);
        CodePage { bytes: bytes.into(), unchanged_ns: 100, read_ns: 200, ..CodePage::default() }
    };
    let old = page(&[(1, 200)]).bytes;
    assert!(Rewrite::between(&old, &page(&[(2, 12), (1, 188), (3, 500)])).is_none());
    let rewrite = Rewrite::between(&old, &page(&[(1, 100), (2, 100)])).unwrap();

    let mut table = FunctionTable::default();
    table.insert(untimed(0, 100, "kept"), 50);
    table.insert(untimed(100, 150, "replaced"), 50);
    table.insert(untimed(150, 200, "its successor"), 150);
    assert_eq!(table.replaced_by(&rewrite).iter().map(|it| it.start).collect::<Vec<_>>(), [100]);
    // Samples can come long after the page that was read for an earlier one.
    table.retire(&(100..150), &rewrite);
    assert_eq!([99, 100].map(|time_ns| name_at(&table, 120, time_ns)), ["replaced", "none"]);
    table.insert(untimed(100, 150, "later"), 900);
    assert_eq!([199, 200].map(|time_ns| name_at(&table, 120, time_ns)), ["either", "later"]);

    let mut rewrites = Rewrites::default();
    rewrites.add(&rewrite);
    assert!(rewrites.has_replaced(100..2000, 150, 199));
    assert!(!rewrites.has_replaced(100..2000, 150, 200) && !rewrites.has_replaced(0..100, 99, 0));
}
