//! Records that this machine's kernel cannot be made to give, in streams that the tests write.

use perfpipe_formats::raw::{
    Branch, Comm, Exit, Fork, KernelImage, KernelSymbol, Mapping, Mode, Record, Sample, Switch,
    Writer,
};
use perfpipe_formats::{CallGraph, End, Event, EventKind, Header};

use crate::ledger;
use crate::support::Scratch;

const BASE: u64 = 0xffff_ffff_9000_0000;

fn write(scratch: &Scratch, event: Event, records: Vec<Record>) {
    write_for("x86_64", scratch, event, records);
}

pub(crate) fn write_for(arch: &str, scratch: &Scratch, event: Event, records: Vec<Record>) {
    let header = Header { arch: arch.into(), events: vec![event], ..Header::default() };
    let mut writer = Writer::new(Vec::new(), &header).unwrap();
    records.into_iter().for_each(|record| writer.write(record).unwrap());
    scratch.write("made.raw", writer.finish(&End { time_ns: 1000, ..End::default() }).unwrap());
}

pub(crate) fn event(call_graph: CallGraph) -> Event {
    let (name, unit) = ("cpu-clock".into(), Event::NANOSECONDS.into());
    Event { name, unit, period: 1, call_graph: call_graph.into(), ..Event::default() }
}

pub(crate) fn sample(pid: u32, mode: Mode, ip: u64) -> Sample {
    Sample { pid, tid: pid, mode: mode.into(), ip, period: 1, ..Sample::default() }
}

fn boxed(sample: Sample) -> Record {
    Record::Sample(Box::new(sample))
}

fn comm(pid: u32, name: &str) -> Record {
    Record::Comm(Comm { pid, tid: pid, name: name.into(), exec: true, time_ns: 0 })
}

fn address_of(scratch: &Scratch, symbol: &str) -> u64 {
    let address = scratch.ok(&format!("nm w | awk '$3 == \"{symbol}\" {{ print $1 }}'"));
    u64::from_str_radix(address.trim(), 16).unwrap()
}

fn mapping(scratch: &Scratch, pid: u32) -> Record {
    let path = scratch.path("w").into_os_string().into_encoded_bytes();
    Record::Mapping(Mapping { pid, start: 0x40_0000, length: 1 << 20, path, ..Mapping::default() })
}

#[test]
fn a_vmlinux_gives_inlined_calls_at_its_displaced_address() {
    let scratch = Scratch::new();
    scratch.ok("$CC -static -Wl,--build-id=0xabcd inline.c -o w && $CC inline.c -o other");
    let ip = BASE + address_of(&scratch, "host") - address_of(&scratch, "main") + 16;
    let (build_id, anchor) = (vec![0xab, 0xcd], "main".into());
    let image = KernelImage { build_id, address: BASE, anchor, ..KernelImage::default() };
    let symbol =
        KernelSymbol { address: ip - 16, length: 32, name: "listed".into(), ..Default::default() };
    let records = vec![
        comm(7, "k"),
        Record::KernelImage(image),
        Record::KernelSymbol(symbol),
        boxed(sample(7, Mode::Kernel, ip)),
    ];
    write(&scratch, event(CallGraph::FramePointers), records);
    assert_eq!(scratch.ok("psym --vmlinux w made.raw | pfold"), "k;host;wrapper;inner 1\n");
    scratch.ok("mkdir -p ids/.build-id/ab && cp w ids/.build-id/ab/cd.debug");
    assert_eq!(scratch.ok("psym --debug-dir ids made.raw | pfold"), "k;host;wrapper;inner 1\n");
    let outcome = scratch.run("psym --vmlinux other made.raw | pfold");
    assert_eq!(outcome.stdout, "k;listed 1\n");
    assert!(outcome.stderr.contains("its build id is not the recorded kernel's"));
}

#[test]
fn guests_idling_and_hidden_kernel_addresses_are_accounted_for() {
    let scratch = Scratch::new();
    let image = KernelImage { unnamed_because: "kptr_restrict".into(), ..KernelImage::default() };
    let samples =
        [sample(7, Mode::Guest, 1), sample(0, Mode::Kernel, BASE), sample(7, Mode::Kernel, BASE)];
    let records = [comm(7, "q"), Record::KernelImage(image)].into_iter().chain(samples.map(boxed));
    write(&scratch, event(CallGraph::FramePointers), records.collect());
    let outcome = scratch.run("psym made.raw | pfold");
    assert_eq!(outcome.stdout, "q;[guest] 1\nq;[kernel] 1\n");
    assert!(outcome.stderr.contains("kernel frames have no names: kptr_restrict"));
    let ledger = ledger(&scratch, "psym made.raw");
    assert_eq!(
        ["guest", "idle", "kernel", "unnamed"].map(|key| ledger[key].as_u64()),
        [Some(1); 4]
    );
}

#[test]
fn a_reused_pid_has_none_of_its_former_mappings() {
    let scratch = Scratch::new();
    scratch.ok("$CC -static chain.c -o w");
    let spin = address_of(&scratch, "spin");
    let fork = |pid, parent| {
        Record::Fork(Fork { pid, tid: pid, parent_pid: parent, parent_tid: parent, time_ns: 0 })
    };
    let hit = || boxed(sample(9, Mode::User, spin));
    let exit = Record::Exit(Exit { pid: 9, tid: 9, time_ns: 0 });
    let records = vec![
        comm(1, "init"),
        comm(7, "old"),
        mapping(&scratch, 7),
        fork(9, 7),
        hit(),
        exit,
        fork(9, 1),
        hit(),
    ];
    write(&scratch, event(CallGraph::None), records);
    assert_eq!(scratch.ok("psym made.raw | pfold"), "init;[unknown] 1\nold;spin 1\n");
}

#[test]
fn a_last_branch_record_is_a_stack() {
    let scratch = Scratch::new();
    scratch.ok("$CC -static chain.c -o w");
    let from = |symbol| Branch { from: address_of(&scratch, symbol) + 1, to: 0, flags: 0 };
    let branches = ["middle", "outer", "main", "__libc_start_call_main"].map(from).to_vec();
    let hit = Sample { branches, ..sample(7, Mode::User, address_of(&scratch, "spin")) };
    write(&scratch, event(CallGraph::Lbr), vec![comm(7, "w"), mapping(&scratch, 7), boxed(hit)]);
    assert_eq!(
        scratch.ok("psym made.raw | pfold"),
        "w;__libc_start_call_main;main;outer;middle;spin 1\n"
    );
}

#[test]
fn waits_keep_their_length_across_rotation_and_past_the_end() {
    let scratch = Scratch::new();
    let switch = |time_ns, out, preempted| {
        Record::Switch(Switch { time_ns, pid: 7, tid: 7, cpu: 0, out, preempted, site: 0 })
    };
    let records = vec![
        comm(7, "w"),
        switch(100, true, true),
        switch(350, false, false),
        switch(400, true, false),
    ];
    write(&scratch, Event { kind: EventKind::OffCpu.into(), ..event(CallGraph::None) }, records);
    for script in ["psym made.raw", "psym made.raw --rotate 200ns -o part && cat part.*"] {
        let folded = scratch.ok(&format!("{script} | pfold --weight period"));
        assert_eq!(folded, "w;[blocked] 600\nw;[runnable] 250\n");
    }
}

/// The kernel may skip the program that announces a stack, since that runs in another task.
#[test]
fn a_long_wait_never_borrows_a_stack_even_if_its_own_is_not_announced() {
    let scratch = Scratch::new();
    scratch.ok("$CC -static chain.c -o w");
    let switch = |time_ns, out, site| {
        Record::Switch(Switch { time_ns, pid: 7, tid: 7, cpu: 0, out, preempted: out, site })
    };
    let stack = |time_ns, function, lends_to| {
        let taken = sample(7, Mode::User, address_of(&scratch, function));
        boxed(Sample { time_ns, wakes: 7, lends_to, ..taken })
    };
    let records = vec![
        comm(7, "w"),
        mapping(&scratch, 7),
        switch(1_000_000, true, 5),
        switch(1_000_001, false, 5),
        stack(1_000_002, "spin", 5),
        switch(10_000_000, true, 5),
        switch(12_000_000, false, 0),
        stack(12_000_001, "middle", 0),
        switch(20_000_000, true, 5),
        switch(21_999_999, false, 0),
        stack(22_000_001, "middle", 0),
        switch(30_000_000, true, 5),
        switch(33_000_000, false, 0),
    ];
    let off_cpu =
        Event { kind: EventKind::OffCpu.into(), reports_gaps: true, ..event(CallGraph::None) };
    write(&scratch, off_cpu, records);
    assert_eq!(
        scratch.ok("psym made.raw | pfold --weight period"),
        "w;[lost] 3000000\nw;middle;[runnable] 2000000\nw;spin;[runnable] 2000000\n"
    );
}
