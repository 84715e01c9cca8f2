//! Several events, groups, tracepoints, switches and data addresses.

use perfpipe_formats::named::{Item, Reader};

use crate::support::Scratch;
use crate::{RECORD, WORKLOAD, counts, counts_by_perf, ledger, scratch_with};

/// The two ways to have perf write `perf.data`.
const OUTPUTS: [&str; 2] = ["-o perf.data", "-o - > perf.data"];

/// Calls `visit` with each item of the file `named`.
fn for_each_item(scratch: &Scratch, mut visit: impl FnMut(Item<'_>, &perfpipe_formats::Header)) {
    let bytes = scratch.read("named");
    let mut reader = Reader::new(&bytes[..]);
    while let Some((item, tables)) = reader.read().unwrap() {
        visit(item, tables.header());
    }
}

#[test]
fn several_events_and_the_header() {
    for output in OUTPUTS {
        let scratch = scratch_with("");
        let events = "-e '{cpu-clock,page-faults/period=1/}' -e task-clock:u";
        scratch.ok(&format!("{RECORD} {events} -k mono {output} {WORKLOAD}"));
        let ours = counts(&ledger(&scratch, "psym perf.data"));
        assert_eq!((ours.len(), &ours), (3, &counts_by_perf(&scratch)));
        let machine = scratch.ok("uname -nrm");
        for_each_item(&scratch, |_, header| {
            assert_eq!(format!("{} {} {}\n", header.host, header.kernel, header.arch), machine);
            assert_eq!(Vec::from_iter(header.events.iter().map(|event| event.group)), [1, 1, 0]);
            assert_eq!((&header.clock[..], &header.command_line[1][..]), ("monotonic", "record"));
        });
    }
}

#[test]
fn a_group_that_is_read_at_each_sample() {
    let scratch = scratch_with("");
    scratch.ok(&format!("{RECORD} -e '{{cpu-clock,task-clock}}:S' -c 1000000 {WORKLOAD}"));
    let ours = ledger(&scratch, "psym perf.data");
    assert_eq!(counts(&ours), counts_by_perf(&scratch));
    let sum =
        "perf script -F period,event | awk '/task-clock/ { n += $1 } END { printf \"%.0f\", n }'";
    assert_eq!(ours.events[1].period.to_string(), scratch.ok(sum));
}

#[test]
fn tracepoints_have_their_fields() {
    for output in OUTPUTS {
        let scratch = Scratch::new();
        scratch.ok(&format!(
            "unshare --mount sh -c 'mount -t tracefs none /sys/kernel/tracing
             {RECORD} -e syscalls:sys_enter_write -e sched:sched_process_exec {output} \
                 /bin/dd if=/dev/zero of=/dev/null bs=777 count=25 status=none'"
        ));
        assert_eq!(counts(&ledger(&scratch, "psym perf.data")), counts_by_perf(&scratch));
        let writes = "pfold -e syscalls:sys_enter_write --where count=777 named";
        assert_eq!(scratch.folded(writes).total(), 25);
        let execs = "pfold -e sched:sched_process_exec --where filename=/bin/dd named";
        assert_eq!(scratch.folded(execs).total(), 1);
    }
}

#[test]
fn data_addresses_and_switches() {
    let scratch = Scratch::new();
    scratch.ok(&format!("{RECORD} -e page-faults -c 1 -d --switch-events sleep 0.01"));
    ledger(&scratch, "psym perf.data");
    let (mut addresses, mut switches) = (String::new(), 0);
    for_each_item(&scratch, |item, _| match item {
        Item::Sample(sample) => {
            addresses += &format!("{:x}\n", sample.data.as_ref().unwrap().address)
        }
        Item::Switch(_) => switches += 1,
        _ => {}
    });
    assert_eq!(addresses, scratch.ok("perf script -F addr | tr -d ' '"));
    let by_perf = scratch.ok("perf script --show-switch-events | grep -c PERF_RECORD_SWITCH");
    assert_eq!(format!("{switches}\n"), by_perf);
}
