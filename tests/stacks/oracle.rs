//! Stacks beside gdb's, address by address.

use perfpipe_formats::named::{Item, Mode, Reader};

use crate::support::Scratch;

/// Prints the file offset of each real frame's address, for the thread that is running.
const GDB_SCRIPT: &str = r#"
maps = [line.split() for line in open(f"/proc/{gdb.selected_inferior().pid}/maps")]
max(gdb.selected_inferior().threads(), key=lambda thread: thread.num).switch()
frame = gdb.newest_frame()
while frame:
    if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
        pc = frame.pc()
        path = next(m[5] for m in maps if int(m[0].split("-")[0], 16) <= pc < int(m[0].split("-")[1], 16))
        base = min(int(m[0].split("-")[0], 16) for m in maps if m[5:] == [path])
        print("frame", pc - base)
    frame = frame.older()
"#;

#[test]
fn a_stack_through_libc_and_a_signal_equals_gdbs() {
    for compiler in ["$CC", "clang -O2 -g -fuse-ld=lld"] {
        let scratch = Scratch::new();
        scratch.write("frames.py", GDB_SCRIPT);
        let printed = scratch.ok(&format!(
            "{compiler} -pthread stopped.c -o w && mkfifo ready || exit
             ./w > ready & trap \"kill $!\" EXIT; read -r < ready
             pcollect -e cpu-clock:u -p $! --duration 500ms | psym -o w.named &&
             gdb -q -batch -nx -p $! -x frames.py"
        ));
        let theirs = printed.lines().filter_map(|line| line.strip_prefix("frame ")?.parse().ok());
        let theirs: Vec<u64> = theirs.collect();
        let ours = last_stack(&scratch.read("w.named"));
        assert!(ours.len() > 10 && ours.len() == theirs.len(), "{ours:x?} and {theirs:x?}");
        // A caller's address is the last byte of its call, and gdb's is the next.
        let differences: Vec<_> =
            theirs.iter().zip(&ours).map(|(a, b)| a.wrapping_sub(*b)).collect();
        assert!(differences.iter().all(|&by| by <= 1), "{ours:x?} and {theirs:x?}");
        assert_eq!(
            differences.iter().filter(|&&by| by == 0).count(),
            3,
            "the leaf, and a signal's two"
        );
    }
}

fn last_stack(stream: &[u8]) -> Vec<u64> {
    let mut reader = Reader::new(stream);
    let mut addresses = Vec::new();
    while let Some((item, tables)) = reader.read().unwrap() {
        if let Item::Sample(sample) = item
            && sample.mode() == Mode::User
        {
            addresses = tables.frames(sample.stack).map(|id| tables.frame(id).address).collect();
        }
    }
    addresses
}
