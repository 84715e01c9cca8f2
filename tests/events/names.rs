//! Event names: what they mean beside perf, how mistakes are answered, and `--list`.

use regex::Regex;

use crate::support::Scratch;

/// What `tool` first asks the kernel for, whether or not this machine has it.
fn first_request(scratch: &Scratch, tool: &str, event: &str) -> Vec<String> {
    let trace = scratch
        .run(&format!(
            "strace -v -X raw -e trace=perf_event_open -o trace {tool} -e {event} true; cat trace"
        ))
        .stdout;
    let request = trace.lines().find(|line| line.contains("inherit=1")).expect(event);
    let keys = r"\b(type|config|exclude_(user|kernel|hv|idle|host)|pinned|bp_\w+)=[^,]+";
    let settings: Vec<_> = Regex::new(keys)
        .unwrap()
        .find_iter(request)
        .map(|found| found.as_str().to_owned())
        .collect();
    assert!(settings.len() >= 8, "{request}");
    settings
}

#[test]
fn names_mean_what_they_mean_to_perf() {
    let scratch = Scratch::new();
    let events = "cycles:u instructions:kD branches:G idle-cycles-backend ref-cycles:uhI L1-dcache-load-misses \
        LLC-loads dTLB-stores iTLB-load-misses branch-load-misses node-prefetches l1d-read-miss \
        r01c2:k faults cs:k major-faults mem:0x1000/8:w mem:0x1000 mem:0x1000:x mem:4096/2:rw:u";
    for event in events.split_whitespace() {
        assert_eq!(
            first_request(&scratch, "pstat", event),
            first_request(&scratch, "perf stat", event),
            "{event}"
        );
    }
}

#[test]
fn mistakes_are_refused_with_the_nearest_names_before_the_command_runs() {
    let scratch = Scratch::new();
    scratch.ok("$CC arguments.c -o app");
    for (arguments, words) in [
        ("-e cylces", "cycles"),
        ("-e sched_switch", "sched:sched_switch"),
        ("-e sched:sched_swich", "sched:sched_switch"),
        ("-e 'sched:zz*'", "no tracepoint"),
        ("-e cpu-clock:x", "no modifier x"),
        ("-e cpu-clock/perod=5/", "period"),
        ("-e '{cpu-clock,faults'", "closing brace"),
        ("-e mem:0x1000/9", "1 to 8 bytes"),
        ("-e uprobe:./app:mox", "mix"),
        ("-e 'uprobe:./app:mix(frist)'", "first"),
        ("-e 'uprobe:./app:mix(scale)'", "double"),
        ("-e 'uretprobe:./app:mix(first)'", "entry probe"),
        ("-e uprobe:./app:arguments.c:1", "nearest lines"),
        ("-e uprobe:./arguments.c:mix", "not a program"),
        ("-e uprobe:lbic:malloc", "libc"),
        ("-e syscalls:sys_enter_read --filter 'cuont > 1'", "count"),
        ("-e syscalls:sys_enter_read --filter 'count >'", "filter"),
        ("-e cpu-clock --filter 'count > 1'", "tracepoints and probes only"),
        ("--filter 'count > 1' -e syscalls:sys_enter_read", "must follow"),
    ] {
        for tool in ["pstat", "pcollect -o raw"] {
            let outcome = scratch.run(&format!("{tool} {arguments} touch ran"));
            assert!(
                outcome.status == 125 && outcome.stderr.contains(words),
                "{tool} {arguments}: {outcome:?}"
            );
            assert!(!scratch.path("ran").exists());
        }
    }
}

#[test]
fn an_event_that_was_named_is_never_swapped_for_another() {
    // No processor has stores to its instruction cache.
    let outcome = Scratch::new().run("pcollect -e L1-icache-stores -o raw true");
    assert!(outcome.status == 125 && outcome.stderr.contains("L1-icache-stores"), "{outcome:?}");
}

fn listed(scratch: &Scratch, script: &str) -> Vec<String> {
    let rows = scratch.json(script)["rows"].take();
    rows.as_array().unwrap().iter().map(|row| row["event"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn list_shows_what_can_be_opened_and_the_fields_of_tracepoints() {
    let scratch = Scratch::new();
    let mut counters = listed(&scratch, "pcollect --list --format json");
    assert!(counters.len() > 500 && !counters.contains(&"L1-icache-stores".to_owned()));
    counters.retain(|name| !name.contains(':'));
    let counted = scratch
        .json(&format!("pstat -a --duration 0.3 -o - --format json -e {}", counters.join(",")));
    for row in counted["rows"].as_array().unwrap() {
        assert!(row["value"].is_number(), "{row}");
    }
    assert_eq!(
        listed(&scratch, "pcollect --list 'sched:*_sw?tch' --format json"),
        ["sched:sched_switch"]
    );
    assert!(
        scratch
            .ok("pcollect --list sys_enter_read")
            .contains("unsigned int fd, char *buf, size_t count")
    );
    assert!(scratch.run("pcollect --list page-fualts").stderr.contains("page-faults"));
}

#[test]
fn an_ordinary_user_is_shown_no_tracepoints_and_told_why() {
    let scratch = Scratch::new();
    let names = listed(&scratch, &scratch.as_nobody("pcollect --list --format json 2> notes"));
    assert!(
        names.contains(&"cpu-clock".to_owned())
            && !names.iter().any(|name| name.starts_with("sched:"))
    );
    assert!(String::from_utf8(scratch.read("notes")).unwrap().contains("sudo"));
    let outcome = scratch.run(&scratch.as_nobody("pstat -e sched:sched_switch true"));
    assert!(outcome.status == 125 && outcome.stderr.contains("sudo"), "{outcome:?}");
}
