//! What uprobes see. They go into the tests' own programs, and into a private copy of libc.

use std::collections::BTreeSet;

use crate::hits::Recording;
use crate::support::Scratch;

fn allocations() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(r#"cp "$(gcc -print-file-name=libc.so.6)" .
        $CC allocations.c -o allocations -pthread -Wl,-rpath,'$ORIGIN'"#);
    scratch
}

#[test]
fn every_malloc_of_every_thread_and_child_has_its_size_and_caller() {
    let scratch = allocations();
    let recording =
        Recording::of(&scratch, "-e 'uprobe:libc:malloc(bytes,arg1,rdi)' ./allocations");
    let copy = scratch.path("libc.so.6").canonicalize().unwrap();
    assert!(recording.ledger.notices.contains(&format!("libc is {}", copy.display())));
    for field in ["bytes", "arg1", "rdi"] {
        assert_eq!(["24", "4096"].map(|size| recording.count("uprobe", field, size)), [1000, 100]);
    }
    let tasks: BTreeSet<_> = recording.hits.iter().map(|hit| (hit.pid, hit.tid)).collect();
    let processes: BTreeSet<_> = tasks.iter().map(|(pid, _)| pid).collect();
    assert_eq!((tasks.len(), processes.len(), recording.ledger.lost), (5, 2, 0));
    for (size, caller, calls) in [(24, "small", 1000), (4096, "large", 100)] {
        let folded = scratch.folded(&format!("pfold --where bytes={size} named"));
        assert_eq!(
            folded.weight(&format!("(_start;.*;main|start_thread);share;{caller};malloc$")),
            calls
        );
    }
}

#[test]
fn return_probes_leave_the_stacks_of_inner_calls_whole() {
    let scratch = allocations();
    let events = "uretprobe:./allocations:large,uprobe:./libc.so.6:malloc";
    let recording = Recording::of(&scratch, &format!("-e {events} ./allocations"));
    assert_eq!(recording.of_event("uretprobe").count(), 5);
    assert_eq!(recording.of_event("uprobe:./allocations").count(), 0);
    let folded = scratch.folded("pfold -e uprobe:./libc.so.6:malloc named");
    assert_eq!(folded.weight("(_start;.*;main|start_thread);share;large;malloc$"), 100);
}

#[test]
fn arguments_and_results_are_read_at_any_level_of_optimisation() {
    let scratch = Scratch::new();
    for compiler in ["$CC", "gcc -O0 -g", "clang -O0 -g", "$CC -m32"] {
        scratch.ok(&format!("{compiler} -w arguments.c -o 'my app'"));
        let events =
            "uprobe:./my app:mix(first,word,last,arg4,at=word:x32),uretprobe:././my app:mix";
        let recording = Recording::of(&scratch, &format!("-e '{events}' './my app'"));
        assert_eq!(recording.values("uprobe", "first"), "1 2 3", "{compiler}");
        let word = if compiler.ends_with("32") { "0x" } else { "two words two words" };
        assert!(recording.values("uprobe", "word").starts_with(word), "{compiler}");
        assert_eq!(recording.values("uprobe", "last"), "-70 -70 -70", "{compiler}");
        assert_eq!(recording.values("uprobe", "arg4"), "1 1 1", "{compiler}");
        assert!(recording.values("uprobe", "at").starts_with("0x"), "{compiler}");
        assert_eq!(recording.values("uretprobe", "retval"), "-2 -4 -6", "{compiler}");
        let probes: Vec<_> = recording.header.events.iter().map(|event| &event.probe).collect();
        assert_eq!(probes, ["./my app:mix"; 2]);
    }
}

#[test]
fn a_probe_on_a_line_reads_locals_and_statics() {
    let scratch = Scratch::new();
    for compiler in ["$CC", "gcc -O0 -g"] {
        scratch.ok(&format!("{compiler} arguments.c -o app"));
        let line = scratch.ok("grep -n 'calls++' arguments.c | cut -d: -f1");
        let event = format!("uprobe:./app:arguments.c:{}(doubled,calls)", line.trim());
        let recording = Recording::of(&scratch, &format!("-e '{event}' ./app"));
        assert_eq!(recording.values(&event, "doubled"), "2 4 6", "{compiler}");
        assert_eq!(recording.values(&event, "calls"), "0 1 2", "{compiler}");
    }
}

#[test]
fn a_name_covers_all_overloads_unless_it_has_parameters() {
    let scratch = Scratch::new();
    let source =
        "namespace ns { int f(int x) { return x; } int f(long y, int z) { return y + z; } }
        int main() { return ns::f(-1) + ns::f(5, -4); }";
    scratch.write("overloads.cpp", source);
    scratch.ok("g++ -g overloads.cpp -o app");
    let events = "uprobe:./app:ns::f(arg1:s32),uprobe:./app:f(long, int)(z)";
    let recording = Recording::of(&scratch, &format!("-e '{events}' ./app"));
    assert_eq!(recording.values("uprobe:./app:ns::f", "arg1"), "-1 5");
    assert_eq!(recording.values("uprobe:./app:f(", "z"), "-4");
    assert!(scratch.run("pstat -e 'uprobe:./app:f(arg1)' ./app").stderr.contains("one overload"));
}

#[test]
fn the_kernel_filters_a_probe_by_its_arguments() {
    let scratch = allocations();
    let arguments = "-e 'uprobe:./libc.so.6:malloc(bytes)' --filter 'bytes == 4096' ./allocations";
    assert_eq!(Recording::of(&scratch, arguments).hits.len(), 100);
}

#[test]
fn a_running_process_is_probed_in_a_file_that_has_been_deleted() {
    let scratch = Scratch::new();
    scratch.ok("$CC patched.c -o patched && mkfifo input output
        ./patched < input > output & exec 3> input 4< output
        read -u 4 && rm patched
        pcollect -p $! -e 'uprobe:patched:hit(x)' -- sh -c 'echo >&3; head -n 1 <&4' | psym > named");
    assert_eq!(Recording::read(&scratch).values("uprobe", "x"), "1");
}

#[test]
fn list_shows_the_variables_at_a_probe() {
    let scratch = allocations();
    assert!(scratch.ok("pcollect --list uprobe:libc:malloc").contains("size_t bytes"));
    scratch.ok("gcc -O0 -g arguments.c -o app");
    let listed = scratch.json("pcollect --list uprobe:./app:mix --format json");
    let fields = listed["rows"][0]["fields"].as_array().unwrap();
    let names: Vec<_> = fields.iter().map(|field| field["name"].as_str().unwrap()).collect();
    assert_eq!(names[..7], ["first", "word", "a", "b", "c", "d", "last"]);
}

#[test]
fn a_return_probe_is_refused_where_it_would_crash_the_target() {
    let scratch = Scratch::new();
    let outcome = scratch.run(r#"pstat -e "uretprobe:$(go env GOROOT)/bin/gofmt:main.main" true"#);
    assert!(outcome.status == 125 && outcome.stderr.contains("crash a Go program"), "{outcome:?}");
}
