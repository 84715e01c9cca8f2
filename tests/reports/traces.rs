//! Histograms, system calls and probes.

use std::collections::BTreeMap;

use perfpipe_formats::named::Sample;
use perfpipe_formats::{Event, EventKind};

use crate::made_up::{Stream, hit, traced};
use crate::support::Scratch;
use crate::{number, project, row, rows};

const READS_AND_WRITES: &str =
    "-e syscalls:sys_enter_read,syscalls:sys_enter_write --command-output /dev/null";

#[test]
#[ignore = "needs root"]
fn a_gigabyte_through_tail_is_counted_exactly() {
    let scratch = Scratch::new();
    scratch.ok(&format!(
        "pcollect {READS_AND_WRITES} -o raw -- tail -c1G /dev/zero; psym raw > named"
    ));
    let counts = project(
        &scratch.json("preport hist --by count --format json named"),
        "event count samples",
    );
    for expected in ["syscalls:sys_enter_read 8192 131072", "syscalls:sys_enter_write 4096 262142"]
    {
        assert!(counts.iter().any(|row| row == expected), "{counts:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn buffers_are_told_apart_and_lead_to_their_code() {
    let scratch = Scratch::new();
    // Each of these stacks takes 64 KiB in the ring, which must hold them all on a busy machine.
    scratch.ok(&format!(
        "pcollect -g -m 64M {READS_AND_WRITES} -- tail -c1M /dev/zero | psym > named"
    ));
    let buffers =
        |flags: &str| scratch.json(&format!("preport hist --by buf {flags} --format json named"));
    let reads = buffers("-e sys_enter_read --where count=8192");
    let writes = buffers("-e sys_enter_write --where count=4096");
    assert_eq!(project(&reads, "samples"), ["128"]);
    assert_eq!(project(&writes, "samples"), ["127", "127"]);
    let stacks = rows(&writes).iter().map(|row| {
        let filter = format!("--where buf={:#x} --where count=4096", row["buf"].as_u64().unwrap());
        let table = scratch.json(&format!("preport tree {filter} --format json named"));
        assert_eq!(table["shown"], 127);
        project(&table, "function")
    });
    let stacks: Vec<_> = stacks.collect();
    assert!(
        stacks.iter().all(|stack| stack.iter().any(|name| name.contains("fwrite"))),
        "{stacks:?}"
    );
    assert_ne!(stacks[0], stacks[1]);
}

#[test]
fn buckets_double_and_sampled_counts_are_called_estimates() {
    let scratch = Scratch::new();
    for (name, period) in [("exact", 1), ("sampled", 10)] {
        let event = Event { period, ..traced("io:read", EventKind::Tracepoint, &["ret"]) };
        let mut stream = Stream::new([event]);
        for ret in [-3, 0, 1, 4, 7, 8] {
            stream.add(1, ("app", 1), "", Sample { period, ..hit(0, 0, &[ret]) });
        }
        stream.save(&scratch, name);
    }
    let table = scratch.json("preport hist --by ret --log2 --format json exact");
    let expected = ["-3 -2 1 -3", "0 0 1 0", "1 1 1 1", "4 7 2 11", "8 15 1 8"];
    assert_eq!(project(&table, "ret ret_max samples sum_ret"), expected);
    let text = scratch.ok("preport hist --by ret --log2 exact");
    assert!(text.contains("4 … 7") && text.contains('█') && !text.contains("stimate"), "{text}");
    let table = scratch.json("preport hist --sum ret --format json sampled");
    assert_eq!(project(&table, "samples estimate sum_ret"), ["6 60 170"]);
    assert!(scratch.ok("preport hist sampled").contains("Counts are estimates"));
}

#[test]
#[ignore = "needs root"]
fn system_calls_and_errors_equal_straces() {
    let scratch = Scratch::new();
    let pattern = regex::Regex::new(r"(?m)^ *(\d+) +(?:(\d+) +)?([a-z]\w+)$").unwrap();
    for flags in ["", "-m32"] {
        scratch.ok(&format!(
            "$CC {flags} errands.c -o errands
            strace -f -c -U calls,errors,name -o strace ./errands
            pcollect --syscalls -- ./errands | psym > named"
        ));
        let mut theirs = BTreeMap::new();
        for parts in pattern.captures_iter(&String::from_utf8(scratch.read("strace")).unwrap()) {
            let errors = parts.get(2).map_or("0", |errors| errors.as_str());
            theirs.insert(parts[3].to_owned(), format!("{} {} {errors}", &parts[3], &parts[1]));
        }
        theirs.remove("total");
        let table = scratch.json("preport syscalls --per all --format json named");
        let mut ours = project(&table, "syscall calls errors");
        ours.sort();
        assert_eq!(ours, theirs.into_values().collect::<Vec<_>>(), "{flags}");
        let sleep =
            rows(&table).iter().find(|row| row["syscall"].to_string().contains("nanosleep"));
        assert!(number(&sleep.unwrap()["total_ns"]) >= 20e6);
    }
    let table = scratch.json("preport syscalls --format json named");
    assert_ne!(row(&table, "syscall", "getppid")["pid"], row(&table, "syscall", "execve")["pid"]);
}

#[test]
#[ignore = "needs root"]
fn single_calls_from_perf_are_paired_and_either_end_can_be_filtered() {
    let scratch = Scratch::new();
    scratch.ok("$CC errands.c -o errands
        unshare -m sh -c 'mount -t tracefs none /sys/kernel/tracing
            perf record -qo perf.data -e syscalls:sys_enter_close,syscalls:sys_exit_close ./errands'
        psym perf.data > named");
    for filter in ["'ret<0'", "'fd>100'"] {
        let table = scratch.json(&format!("preport syscalls --where {filter} --format json named"));
        assert_eq!(project(&table, "syscall calls errors"), ["close 25 25"], "{filter}");
        assert!(number(&rows(&table)[0]["min_ns"]) > 0.0);
    }
}

#[test]
fn call_names_follow_the_recorded_architecture() {
    let scratch = Scratch::new();
    let event = |name| traced(name, EventKind::Tracepoint, &["id", "ret"]);
    let events = ["raw_syscalls:sys_enter", "raw_syscalls:sys_exit"].map(event);
    let mut stream = Stream::on("alpha", "aarch64", events);
    for (event, time_ns, fields) in
        [(0, 10, [63, 0]), (1, 40, [63, 5]), (0, 50, [63, 0]), (1, 60, [63, -9]), (0, 70, [22, 0])]
    {
        stream.add(1, ("app", 1), "", hit(event, time_ns, &fields));
    }
    stream.save(&scratch, "named");
    let table = scratch.json("preport syscalls --format json named");
    let keys = "syscall calls errors total_ns min_ns mean_ns p50_ns p99_ns max_ns";
    assert_eq!(project(&table, keys), ["read 2 1 40 10 20 10 30 30"]);
    assert_eq!(table["unfinished"], 1);
}

#[test]
#[ignore = "needs root"]
fn nested_probes_form_a_tree_with_durations() {
    let scratch = Scratch::new();
    let probes =
        ["outer", "inner"].map(|f| format!("-e uprobe:./nested:{f},uretprobe:./nested:{f}"));
    scratch.ok(&format!(
        "$CC nested.c -o nested; pcollect {} -- ./nested | psym > named",
        probes.join(" ")
    ));
    let table = scratch.json("preport latency --format json named");
    assert_eq!(
        project(&table, "depth function calls errors"),
        ["0 outer 5 0", "1 inner 10 5", "0 inner 1 0"]
    );
    let [outer, inner] = [0, 1].map(|index| &rows(&table)[index]);
    assert!(number(&outer["min_ns"]) >= 10e6 && number(&inner["min_ns"]) >= 4e6);
    assert_eq!(number(&outer["self_ns"]), number(&outer["total_ns"]) - number(&inner["total_ns"]));
    let flat = scratch.json("preport latency --flat --format json named");
    assert_eq!(row(&flat, "function", "inner")["calls"], 11);
}

#[test]
fn a_recursive_probe_counts_its_time_once_and_a_skipped_return_costs_only_its_call() {
    let scratch = Scratch::new();
    let sides = [EventKind::Uprobe, EventKind::Uretprobe];
    let probe = |name: &str| {
        sides.map(|kind| Event {
            probe: name.into(),
            ..traced(&format!("{kind:?}:{name}"), kind, &[])
        })
    };
    let mut stream = Stream::new([probe("f"), probe("g")].concat());
    for (event, time_ns) in [(0, 0), (0, 10), (2, 15), (1, 30), (1, 100)] {
        stream.add(1, ("app", 1), "", hit(event, time_ns, &[]));
    }
    stream.save(&scratch, "named");
    let table = scratch.json("preport latency --format json named");
    assert_eq!(
        project(&table, "function calls total_ns self_ns min_ns max_ns"),
        ["f 2 100 100 20 100"]
    );
    assert_eq!(table["unfinished"], 1);

    let mut stream = Stream::new(probe("f"));
    for (event, time_ns) in [(0, 0), (0, 10), (1, 30)] {
        stream.add(1, ("app", 1), "", hit(event, time_ns, &[]));
    }
    stream.save(&scratch, "unreturned");
    let table = scratch.json("preport latency --format json unreturned");
    assert_eq!(project(&table, "calls total_ns self_ns"), ["1 20 20"]);
}
