//! Generated code, in made-up samples.

use perfpipe_formats::CallGraph;
use perfpipe_formats::raw::{CodePage, JitData, Mapping, Mode, Record, Region, Sample};

use crate::events::{event, sample, write_for};
use crate::support::Scratch;

const CODE: u64 = 0x10_0000;
const STACK: u64 = 0x20_0000;
const IN_CALLER: u64 = CODE + 0x804;
const IN_OUTER: u64 = CODE + 0x904;

/// Each instruction, and whether the frame is linked before it runs.
const FUNCTION: &[(&str, bool)] = &[
    ("paciasp", false),
    ("cbz x0, 2f", false),
    ("sub sp, sp, #32", false),
    ("stp x29, x30, [sp, #16]", false),
    ("add x29, sp, #16", false),
    ("1: add x0, x0, #1", true),
    ("blr x1", true),
    ("cbnz x0, 1b", true),
    ("b 3f", true),
    ("2: str x0, [x1]", false),
    ("b 4f", false),
    ("3: ldp x29, x30, [sp, #16]", true),
    ("add sp, sp, #32", false),
    ("4: autiasp", false),
    ("ret", false),
];

#[test]
fn each_instruction_of_an_aarch64_function_has_the_right_caller() {
    let scratch = Scratch::new();
    scratch.write("f.s", FUNCTION.iter().flat_map(|(line, _)| [line, "\n"]).collect::<String>());
    scratch.ok(
        "clang --target=aarch64-linux-gnu -march=armv8.3-a -c f.s && llvm-objcopy -O binary f.o f",
    );
    let mut bytes = scratch.read("f");
    bytes.resize(CodePage::BYTES, 0);
    let map = "100000 100 leaf\n100800 100 caller\n100900 100 outer\n";
    let mut records = vec![
        Record::Mapping(Mapping { pid: 1, start: CODE, length: 4096, ..Mapping::default() }),
        Record::JitData(JitData { pid: 1, bytes: map.into(), ..JitData::default() }),
        Record::CodePage(CodePage {
            pid: 1,
            address: CODE,
            bytes: bytes.into(),
            ..CodePage::default()
        }),
    ];
    // The frame records of `leaf`, `caller` and `outer`.
    let words = [STACK + 16, IN_CALLER, STACK + 32, IN_OUTER, 0, 0].map(u64::to_le_bytes);
    for (&(_, is_linked), pc) in FUNCTION.iter().zip((CODE..).step_by(4)) {
        let (fp, link) = if is_linked { (STACK, CODE + 28) } else { (STACK + 16, IN_CALLER) };
        records.push(Record::Sample(Box::new(Sample {
            register_mask: 0xf << 29,
            registers: vec![fp, link, STACK, pc],
            stack: vec![Region { address: STACK, bytes: words.concat().into() }],
            ..sample(1, Mode::User, pc)
        })));
    }
    write_for("aarch64", &scratch, event(CallGraph::BpfCopy), records);
    let expected = format!(":1;[truncated];outer;caller;leaf {}\n", FUNCTION.len());
    assert_eq!(scratch.ok("psym made.raw | pfold"), expected);
}

#[test]
fn a_java_map_that_lacks_sampled_code_is_said_to_be_in_doubt() {
    let scratch = Scratch::new();
    for (ip, is_in_doubt) in [(CODE, false), (CODE + 0x200, true)] {
        let mapping = |start, path: &str| Mapping {
            pid: 1,
            start,
            length: 4096,
            path: path.into(),
            ..Mapping::default()
        };
        let records = vec![
            Record::Mapping(mapping(STACK, "/made-up/libjvm.so")),
            Record::Mapping(mapping(CODE, "//anon")),
            Record::JitData(JitData {
                pid: 1,
                bytes: "100000 100 kept\n".into(),
                ..JitData::default()
            }),
            Record::Sample(Box::new(sample(1, Mode::User, ip))),
        ];
        write_for("x86_64", &scratch, event(CallGraph::None), records);
        let said = scratch.run("psym made.raw > named").stderr;
        assert_eq!(said.contains("has freed compiled code"), is_in_doubt, "{said}");
    }
}
