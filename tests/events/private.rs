//! A named stream, and all that is made from it, holds nothing private unless a flag asks for it.

use crate::support::Scratch;

/// The first is put in registers, and the second is written.
const COMMAND: &str = "./markers REGISTER WRITTEN-MARKER --token=ARGUMENT-MARKER";
const EVENTS: &str = "-e cpu-clock -e raw_syscalls:sys_enter -e sched:sched_process_exec \
    -e syscalls:sys_enter_write,syscalls:sys_enter_futex,syscalls:sys_enter_fcntl \
    -e syscalls:sys_enter_openat";

/// Makes every artifact of `named`, with whatever is compressed also unpacked.
const ARTIFACTS: &str = r#"set -e; rm -rf made; mkdir made; cp named made; cd made
    pfold -e cpu-clock named >folded; flamegraph <folded >svg
    preport html named >html; preport script named >script; preport summary named >summary
    preport summary --format json named >summary.json; pconvert --to jsonl named >jsonl
    for format in pprof firefox speedscope; do pconvert --to $format named | gzip -dcf >$format; done
    $PROJECT/scripts/decode named >decoded"#;

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("$CC markers.c -o markers");
    scratch
}

/// Runs `recorder`, which writes `named`, and gives the kinds of marker that any artifact holds.
fn leaks(scratch: &Scratch, recorder: &str) -> Vec<&'static str> {
    scratch.ok(&format!("export SECRET=ENVIRONMENT-MARKER; {recorder}"));
    scratch.ok(ARTIFACTS);
    // The recorder's flags, the program, paths and the arguments that a call takes always stay.
    scratch.ok("grep -q 'cpu-clock.* ./markers' made/summary && grep -q 'count=14' made/script
        grep -qE ' id=[0-9]+ args=.[0-9]+,[0-9]+,14,' made/script");
    let register = u64::from_le_bytes(*b"REGISTER");
    let markers = [
        ("environment", "ENVIRONMENT-MARKER".to_owned()),
        ("arguments", "ARGUMENT-MARKER".to_owned()),
        ("data", "WRITTEN-MARKER".to_owned()),
        // In any spelling, and the half of it that an `int` holds.
        ("registers", format!("REGI|{register}|{register:x}|{0}|{0:x}", register as u32)),
    ];
    // Where the arguments stay, they spell out the other markers.
    scratch.ok("cat made/* | sed -E 's/REGISTER.{1,9}WRITTEN-MARKER.{1,9}--token//g' >all");
    let is_found = |pattern: &str| scratch.run(&format!("grep -qaE '{pattern}' all")).status == 0;
    markers.into_iter().filter(|(_, pattern)| is_found(pattern)).map(|(kind, _)| kind).collect()
}

/// What `--data` lets in. Only recent kernels record the written data.
fn with_data(scratch: &Scratch) -> Vec<&'static str> {
    match scratch.ok("pcollect --list syscalls:sys_enter_write").contains("__buf_val") {
        true => vec!["data", "registers"],
        false => vec!["registers"],
    }
}

#[test]
fn markers_reach_the_artifacts_of_pcollect_only_with_the_flags() {
    let scratch = scratch();
    let with = |pcollect: &str, psym: &str| {
        let recorder = format!("pcollect {pcollect} -g {EVENTS} {COMMAND} | psym {psym} -o named");
        leaks(&scratch, &recorder)
    };
    assert_eq!(with("", ""), [""; 0]);
    assert_eq!(with("--args", ""), ["arguments"]);
    assert_eq!(with("--data", ""), with_data(&scratch));
    assert_eq!(with("", "--args --data")[1..], with_data(&scratch));
}

#[test]
fn markers_reach_the_artifacts_of_perf_only_with_the_flags() {
    let scratch = scratch();
    let record = |output: &str| {
        let mount = "mount -t tracefs none /sys/kernel/tracing";
        format!("unshare -m sh -c '{mount}; perf record -qN -o {output} {EVENTS} {COMMAND}'")
    };
    assert_eq!(leaks(&scratch, &format!("{} && psym data -o named", record("data"))), [""; 0]);
    assert_eq!(leaks(&scratch, &format!("{} | psym -o named", record("-"))), [""; 0]);
    assert_eq!(leaks(&scratch, "psym --args data -o named"), ["arguments"]);
    assert_eq!(leaks(&scratch, "psym --data data -o named"), with_data(&scratch));
}

#[test]
fn a_string_that_a_probe_asks_for_stays() {
    let probe = "-e 'uprobe:./markers:greet(text=name)'";
    let script = scratch().ok(&format!("pcollect {probe} {COMMAND} | psym | preport script"));
    assert!(script.contains("text=asked-for"), "{script}");
}
