//! Source lines and instructions.

use perfpipe_formats::named::{Frame, Location, Module, Sample};

use crate::made_up::{Stream, clock};
use crate::support::Scratch;
use crate::{number, row, rows};

#[test]
#[ignore = "needs perf events"]
fn lines_inline_origins_and_jumps_are_shown_and_stale_files_are_said() {
    let scratch = Scratch::new();
    scratch.ok("mkdir src && mv inline.c spin.h src && $CC src/inline.c -o inline
        pcollect -e cpu-clock -- ./inline | psym > named");
    let table = scratch.json("preport annotate host --format json named");
    let hottest = rows(&table).iter().max_by_key(|row| row["samples"].as_u64()).unwrap();
    assert_eq!(
        (&hottest["line"], &hottest["inlined"]),
        (&3.into(), &"inner, inlined at inline.c:4 ← inline.c:5".into())
    );
    assert!(number(&hottest["line_percent"]) > 99.0, "{hottest}");
    let jump = rows(&table).iter().find(|row| !row["target"].is_null()).unwrap();
    assert_eq!(row(&table, "address", jump["target"].clone())["is_target"], true);

    let text = scratch.ok("preport annotate inner named");
    for part in ["host in inline", "INLINE void inner(void)", "→ imul", "↑", "skid"] {
        assert!(text.contains(part), "no {part} in\n{text}");
    }
    assert!(!text.contains("The source"), "{text}");
    let text = scratch.ok("touch -d tomorrow src/inline.c; preport annotate host named");
    assert!(text.contains("inline.c is newer than the binary"), "{text}");
    let text =
        scratch.ok("mv src moved; mkdir src; mkfifo src/inline.c; preport annotate host named");
    assert!(text.contains("inline.c is missing") && text.contains("imul"), "{text}");
    assert!(scratch.ok("preport annotate host --source-dir moved named").contains("INLINE void"));

    let outcome = scratch.run(
        "mkdir old; mv inline old; $CC -O1 moved/inline.c -o inline; preport annotate host named",
    );
    assert!(outcome.status == 2 && outcome.stderr.contains("build id"), "{outcome:?}");
    assert!(scratch.ok("preport annotate host --debug-dir old named").contains("imul"));
}

#[test]
#[ignore = "needs clang"]
fn aarch64_code_is_decoded_and_cold_stretches_are_folded() {
    let scratch = Scratch::new();
    scratch.write(
        "count.s",
        ".globl count\n.type count, @function\ncount:\n.rept 20\nnop\n.endr\n\
         1: subs x0, x0, #1\nb.ne 1b\nret\n.size count, . - count\n",
    );
    let start = scratch
        .ok("clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -shared -Wl,--build-id=none count.s -o count.so
        llvm-nm count.so | grep ' count$' | cut -d' ' -f1");
    let start = u64::from_str_radix(start.trim(), 16).unwrap();
    let mut stream = Stream::on("alpha", "aarch64", [clock(1000)]);
    let writer = &mut stream.writer;
    let (name, function) = (writer.string("count.so").unwrap(), writer.string("count").unwrap());
    let path = scratch.path("count.so").into_os_string().into_encoded_bytes();
    let module = writer.module(&Module { name, path, ..Module::default() }).unwrap();
    for (function_offset, count) in [(80, 3), (84, 1)] {
        let (address, locations) =
            (start + function_offset, vec![Location { function, ..Location::default() }]);
        let frame =
            writer.frame(Frame { module, address, function_offset, locations, ..Frame::default() });
        let stack = writer.stack(0, &[frame.unwrap()]).unwrap();
        (0..count).for_each(|_| writer.sample(&Sample { stack, ..Sample::default() }).unwrap());
    }
    stream.save(&scratch, "named");
    let text = scratch.ok("preport annotate count named");
    let line = |part: &str| {
        text.lines().find(|line| line.contains(part)).unwrap_or_else(|| panic!("{text}"))
    };
    assert!(line("→ subs").contains("75.00%") && line("b.ne").contains("25.00%"), "{text}");
    assert!(text.contains("count.so has no build id"), "{text}");
    assert!(text.contains("17 instructions without samples"), "{text}");
    assert_eq!(scratch.ok("preport annotate count --all named | grep -c nop"), "20\n");
}
