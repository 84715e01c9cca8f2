//! Tracepoints, breakpoints, groups and presets in recordings.

use perfpipe_formats::EventKind;

use crate::hits::Recording;
use crate::support::Scratch;

const GETPPID: &str = "syscalls:sys_enter_getppid";

fn faults() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("$CC faults.c -o faults -pthread -no-pie");
    scratch
}

#[test]
fn fields_decode_as_strings_arrays_and_signed_numbers() {
    let scratch = Scratch::new();
    let events = "-e sched:sched_process_exec,syscalls:sys_???t_openat,syscalls:sys_enter_openat \
                  -e raw_syscalls:sys_enter --filter 'id == 231'";
    let recording =
        Recording::of(&scratch, &format!("{events} /bin/sh -c 'true < /no/such/file; exit 0'"));
    assert_eq!(recording.values("sched:", "filename"), "/bin/sh");
    assert!(recording.values("syscalls:sys_exit_openat", "ret").ends_with("-2"));
    assert!(recording.values("syscalls:sys_enter_openat", "dfd").starts_with("-100"));
    let arguments = recording.values("raw_syscalls:", "args");
    assert!(arguments.starts_with("[0,") && arguments.matches(',').count() == 5, "{arguments}");
}

#[test]
fn a_burst_of_system_calls_loses_no_stack() {
    let scratch = Scratch::new();
    let command = "sh -c 'true | true; dd if=/dev/zero of=/dev/null count=5000 status=none; true'";
    scratch.ok(&format!("pcollect -g -e syscalls:sys_enter_write -- {command} | psym >named"));
    let folded = scratch.folded("pfold named");
    assert_eq!((folded.weight("^dd;.*__libc_start_main;.*write$"), folded.total()), (5000, 5000));
    let summary = scratch.json("preport summary --format json named");
    assert!(summary["lost"] == 0 && summary["truncated"] == 0, "{summary:#}");
}

#[test]
fn a_filter_applies_to_the_preceding_event_alone() {
    let scratch = Scratch::new();
    let events = "-e syscalls:sys_enter_read -e syscalls:sys_enter_write --filter 'count > 2' --filter 'fd == 1'";
    let recording =
        Recording::of(&scratch, &format!("{events} dd if=/dev/zero ibs=1 obs=3 count=7"));
    assert_eq!(recording.count("syscalls:sys_enter_read", "count", "1"), 7);
    assert_eq!(recording.values("syscalls:sys_enter_write", "count"), "3 3");
}

#[test]
fn every_hit_is_recorded_without_a_stack_unless_asked_otherwise() {
    let scratch = faults();
    let plain = Recording::of(&scratch, &format!("-e {GETPPID} ./faults"));
    assert!(plain.header.events[0].records_every_hit() && plain.hits.len() == 4000);
    assert!(plain.hits.iter().all(|hit| hit.depth <= 1));
    let sampled = Recording::of(&scratch, &format!("-e {GETPPID} -c 100 -g ./faults"));
    assert!(!sampled.header.events[0].records_every_hit());
    assert!((35..=40).contains(&sampled.hits.len()) && sampled.hits[0].period == 100);
    scratch.folded("pfold named").assert_share("start_thread;touch;getppid", 1.0);
}

#[test]
fn tracefs_is_reached_without_leaving_a_mount() {
    let scratch = Scratch::new();
    let script = "umount /sys/kernel/tracing /sys/kernel/debug/tracing 2> /dev/null; cat /proc/mounts > before; \
                  pcollect -e sched:sched_process_exec -o raw cat /proc/mounts > during; cmp before during";
    scratch.ok(&format!("unshare -m sh -c '{script}' && psym raw > named"));
    assert_eq!(Recording::read(&scratch).hits.len(), 1);
}

#[test]
fn tracing_writes_does_not_feed_on_the_pipeline_s_own() {
    let scratch = Scratch::new();
    // A cgroup stands in for the whole machine: it holds the pipeline, and nobody else's processes.
    scratch.ok(r#"mkdir groups && unshare -m bash -o pipefail -c '
        mount -t cgroup2 none groups && group=groups/perfpipe-events-$$ && mkdir $group || exit 1
        (echo $BASHPID > $group/cgroup.procs
         pcollect -G $PWD/$group -e syscalls:sys_enter_write -- sh -c "echo once; sleep 1" | cat | psym | cat > named)
        status=$?; rmdir $group; exit $status'"#);
    let recording = Recording::read(&scratch);
    let writers: Vec<_> = recording.hits.iter().map(|hit| hit.comm.as_str()).collect();
    assert_eq!(writers, ["sh"]);
}

#[test]
fn a_breakpoint_sees_each_write_with_its_address() {
    let scratch = faults();
    let address = scratch.ok("nm faults | sed -n 's/ B writes//p'");
    let address = u64::from_str_radix(address.trim(), 16).unwrap();
    let recording =
        Recording::of(&scratch, &format!("-e mem:{address:#x}/8:w --call-graph none ./faults"));
    let event = &recording.header.events[0];
    assert_eq!(
        (event.kind(), event.breakpoint_access, event.breakpoint_bytes),
        (EventKind::Breakpoint, 2, 8)
    );
    let writes = |name| {
        recording
            .hits
            .iter()
            .filter(|hit| hit.comm == name && hit.data_address == Some(address))
            .count()
    };
    assert_eq!(["few", "many"].map(writes), [1000, 3000]);
}

#[test]
fn a_group_with_s_reads_its_members_at_each_sample() {
    let scratch = faults();
    let group = format!("'{{{GETPPID}/period=100/,page-faults}}:S'");
    let recording = Recording::of(&scratch, &format!("-e {group} ./faults"));
    let faults: u64 = recording.of_event("page-faults").map(|hit| hit.period).sum();
    // Each thread touches one page for each call; those after its last sample on a CPU are not read.
    assert!((3500..4100).contains(&faults), "{faults}");
}

#[test]
fn presets_choose_the_events_that_the_views_read() {
    let scratch = faults();
    let names = |recording: &Recording| {
        recording.header.events.iter().map(|e| e.name.clone()).collect::<Vec<_>>().join(" ")
    };
    let syscalls = Recording::of(&scratch, "--syscalls -c 50 ./faults");
    assert_eq!(names(&syscalls), "raw_syscalls:sys_enter raw_syscalls:sys_exit");
    assert_eq!(syscalls.count("raw_syscalls:sys_exit", "id", &libc::SYS_getppid.to_string()), 4000);
    let sched = Recording::of(&scratch, "--sched ./faults");
    assert_eq!(
        sched.of_event("sched:sched_wakeup_new").filter(|hit| hit.comm == "faults").count(),
        2
    );
    assert!(sched.count("sched:sched_switch", "next_comm", "many") > 0);
}
