//! Each cure is offered to a recording that lacks it, and not to one that used it.

use perfpipe_formats::named::{Frame, Gap, Location, Module, Sample, StackEnd, Writer};
use perfpipe_formats::{CallGraph, End, Event, EventKind, Header, Lost, Setup, Throttle, Total};

const MS: u64 = 1_000_000;

type Stream = Writer<Vec<u8>>;
type Change = fn(&mut Setup, &mut Vec<Event>);

/// The advice for an ordinary user's default recording to a pipe, after `change`.
fn advice(change: Change, fill: &dyn Fn(&mut Stream)) -> String {
    let mut events = vec![Event {
        name: "cpu-clock".into(),
        unit: Event::NANOSECONDS.into(),
        frequency: 1000,
        call_graph: CallGraph::KernelCopy.into(),
        stack_bytes: 16 << 10,
        excludes_kernel: true,
        ..Event::default()
    }];
    let mut setup = Setup::default();
    change(&mut setup, &mut events);
    let header = Header { events, setup: Some(setup), ..Header::default() };
    let mut writer = Writer::new(Vec::new(), &header).unwrap();
    fill(&mut writer);
    writer.finish(&End::default()).unwrap().1.advice().unwrap_or_default()
}

/// Checks that `cure` is in the advice, and that after `change` there is advice without it.
#[track_caller]
fn is_dropped(cure: &str, change: Change, fill: &dyn Fn(&mut Stream)) {
    let (before, after) = (advice(|_, _| {}, fill), advice(change, fill));
    assert!(before.contains(cure), "{before}");
    assert!(!after.is_empty() && !after.contains(cure), "{after}");
}

/// Checks that `cure` is in the advice only after `change`.
#[track_caller]
fn is_added(cure: &str, change: Change, fill: &dyn Fn(&mut Stream)) {
    let (before, after) = (advice(|_, _| {}, fill), advice(change, fill));
    assert!(!before.contains(cure) && after.contains(cure), "{before}\n{after}");
}

fn sample() -> Sample {
    Sample { period: MS, ..Sample::default() }
}

const ROOT: Change = |setup, _| setup.privileged = true;
const TO_FILE: Change = |setup, _| setup.to_file = true;
const CHAINS: Change = |_, events| events[0].call_graph = CallGraph::FramePointers.into();
const PROBE: Change = |_, events| {
    let (name, unit, kind) = ("uprobe:f".into(), Event::EVENTS.into(), EventKind::Uprobe.into());
    events[0] = Event { name, unit, kind, period: 1, ..Event::default() };
};

const BY_PERIOD: Change = |_, events| (events[0].frequency, events[0].period) = (0, MS);
/// As in a profile that was converted from another format.
const NO_RATE: Change = |_, events| events[0].frequency = 0;
const DEBUG_DIRS: Change = |setup, _| setup.debug_dirs = true;

#[test]
fn a_good_profile_gets_none() {
    assert_eq!(advice(|_, _| {}, &|stream| stream.sample(&sample()).unwrap()), "");
}

#[test]
fn loss_and_throttling() {
    let lose = |in_queue| {
        move |stream: &mut Stream| {
            stream.sample(&sample()).unwrap();
            stream.lost(&Lost { count: 1, in_queue, ..Lost::default() }).unwrap();
        }
    };
    assert!(advice(|_, _| {}, &lose(false)).starts_with("50.0% of the time was lost"));
    is_dropped("-o FILE", TO_FILE, &lose(true));
    is_dropped("-F", PROBE, &lose(false));
    is_added("-c N", PROBE, &lose(false));
    is_dropped("--stack-size", CHAINS, &lose(false));
    is_added("faster disk", TO_FILE, &lose(true));
    is_dropped("read too slowly", TO_FILE, &lose(true));
    is_dropped("with -m", NO_RATE, &lose(false));
    assert!(!advice(|_, _| {}, &lose(true)).contains("with -m"));
    assert!(!advice(TO_FILE, &lose(false)).contains("faster disk"));
    is_added("raise -c", BY_PERIOD, &lose(false));
    let waits: Change = |_, events| events[0].kind = EventKind::OffCpu.into();
    is_added("without --off-cpu", waits, &lose(false));
    let throttle = |stream: &mut Stream| stream.throttle(&Throttle::default()).unwrap();
    is_dropped("-F", |_, events| (events[0].frequency, events[0].period) = (0, 999), &throttle);
}

#[test]
fn throttling_and_late_timers_count_only_when_they_are_frequent() {
    let among_2000 = |throttled, skipped| {
        advice(|_, _| {}, &|stream| {
            (0..2000).for_each(|_| stream.sample(&sample()).unwrap());
            (0..throttled).for_each(|_| stream.throttle(&Throttle::default()).unwrap());
            stream.total(&Total { skipped, ..Total::default() }).unwrap();
        })
    };
    assert_eq!(among_2000(1, 99), "");
    assert!(among_2000(2, 0).contains("throttled sampling 2 times"));
    assert!(among_2000(0, 100).contains("100 ticks gave no sample: lower -F"));
}

#[test]
fn perf_users_get_the_flags_of_perf() {
    let advice = |producer: &str, call_graph: CallGraph, end: StackEnd| {
        let event = Event { frequency: 1000, call_graph: call_graph.into(), ..Event::default() };
        let header = Header { events: vec![event], producer: producer.into(), ..Header::default() };
        let mut writer = Writer::new(Vec::new(), &header).unwrap();
        writer.sample(&Sample { end: end.into(), ..sample() }).unwrap();
        writer.finish(&End::default()).unwrap().1.advice().unwrap()
    };
    for (call_graph, end, ours, perfs) in [
        (CallGraph::KernelCopy, StackEnd::CopyFull, "--stack-size", "dwarf,SIZE"),
        (CallGraph::FramePointers, StackEnd::BrokenChain, "graph auto", "graph dwarf"),
    ] {
        let [own, of_perf] = ["pcollect 1", "perf 6.1"].map(|by| advice(by, call_graph, end));
        assert!(own.contains(ours) && !own.contains(perfs), "{own}");
        assert!(of_perf.contains(perfs) && !of_perf.contains(ours), "{of_perf}");
    }
}

#[test]
fn an_empty_profile() {
    let has_children: Change = |setup, _| setup.unwatched_children = true;
    is_added("--children", has_children, &|_| {});
    is_dropped("raise -F", has_children, &|_| {});
    is_added("lower -c", BY_PERIOD, &|_| {});
    is_dropped("record for longer", PROBE, &|_| {});
    let one_in_ten: Change = |setup, events| {
        PROBE(setup, events);
        events[0].period = 10;
    };
    is_added("every hit with -c 1", one_in_ten, &|_| {});
    assert!(!advice(PROBE, &|_| {}).contains("-c 1"));
    is_dropped("raise -F", PROBE, &|_| {});
    is_added("uprobe:f never fired", PROBE, &|_| {});
    let off_cpu: Change = |_, events| {
        events.push(Event {
            name: "off-cpu".into(),
            kind: EventKind::OffCpu.into(),
            ..events[0].clone()
        });
    };
    is_dropped("--off-cpu", off_cpu, &|_| {});
}

#[test]
fn time_without_a_stack() {
    let gap = |gap: Gap, period| {
        move |stream: &mut Stream| {
            stream.sample(&Sample { gap: gap.into(), period, ..sample() }).unwrap();
        }
    };
    is_dropped("as root", ROOT, &gap(Gap::Kernel, 50 * MS));
    is_dropped("sudo", ROOT, &gap(Gap::Kernel, 50 * MS));
    is_dropped("as root", ROOT, &gap(Gap::Unsampled, 50 * MS));
    is_added("leave `:u` off", ROOT, &gap(Gap::Kernel, 50 * MS));
    is_dropped("as root", NO_RATE, &gap(Gap::Kernel, 50 * MS));
    is_dropped("raise -F", BY_PERIOD, &gap(Gap::Unsampled, 50 * MS));
    is_added("lower -c", BY_PERIOD, &gap(Gap::Unsampled, 50 * MS));
    assert!(advice(|_, _| {}, &gap(Gap::Unsampled, MS / 2)).contains("record for longer"));
}

#[test]
fn truncated_stacks() {
    let end = |end: StackEnd| {
        move |stream: &mut Stream| stream.sample(&Sample { end: end.into(), ..sample() }).unwrap()
    };
    is_dropped("as root", ROOT, &end(StackEnd::CopyFull));
    is_dropped(
        "--stack-size",
        |_, events| events[0].stack_bytes = 65_528,
        &end(StackEnd::CopyFull),
    );
    is_dropped("as root", ROOT, &end(StackEnd::CopyShort));
    is_added("with BPF", ROOT, &end(StackEnd::CopyShort));
    let at_the_kernels_limit: Change = |setup, events| {
        (setup.privileged, events[0].stack_bytes) = (true, 65_528);
    };
    is_added("with BPF", at_the_kernels_limit, &end(StackEnd::CopyFull));
    let with_bpf: Change = |setup, events| {
        (setup.privileged, events[0].call_graph) = (true, CallGraph::BpfCopy.into());
    };
    for reason in [StackEnd::CopyFull, StackEnd::CopyShort] {
        assert!(!advice(with_bpf, &end(reason)).contains("with BPF"));
    }
    for (reason, words) in [
        (StackEnd::NoUnwindInfo, "-fasynchronous-unwind-tables"),
        (StackEnd::BadUnwindInfo, "explains why"),
    ] {
        assert!(advice(|_, _| {}, &end(reason)).contains(words));
        assert!(!advice(|_, _| {}, &end(StackEnd::CopyFull)).contains(words));
    }
    is_dropped("JIT runtime", CHAINS, &end(StackEnd::BrokenChain));
    is_dropped("--sysroot", DEBUG_DIRS, &end(StackEnd::MissingFile));
    is_added("--call-graph auto", CHAINS, &end(StackEnd::BrokenChain));
    is_added("--call-graph auto", CHAINS, &end(StackEnd::DepthLimit));
    is_added("straight into psym", TO_FILE, &end(StackEnd::MissingFile));
    is_dropped(
        "--self-contained",
        |setup, _| setup.self_contained = true,
        &end(StackEnd::MissingFile),
    );
}

#[test]
fn code_without_names() {
    let within = |module: &'static str| {
        move |stream: &mut Stream| {
            let name = stream.string(module).unwrap();
            let module = stream.module(&Module { name, ..Module::default() }).unwrap();
            let locations = vec![Location::default()];
            let frame =
                stream.frame(Frame { module, locations, unnamed: true, ..Frame::default() });
            let stack = stream.stack(0, &[frame.unwrap()]).unwrap();
            stream.sample(&Sample { stack, ..sample() }).unwrap();
        }
    };
    is_dropped("as root", ROOT, &within("[kernel]"));
    is_dropped("--vmlinux", |setup, _| setup.vmlinux = true, &within("[kernel]"));
    is_dropped("owner", ROOT, &within("[unknown]"));
    is_dropped("--debug-dir", DEBUG_DIRS, &within("app"));
    let [generated, built] = ["[jit]", "app"].map(|module| advice(|_, _| {}, &within(module)));
    assert!(generated.contains("jitdump") && !generated.contains("its debug info"), "{generated}");
    assert!(built.contains("its debug info") && !built.contains("jitdump"), "{built}");
    is_dropped("DEBUGINFOD_URLS", |setup, _| setup.debuginfod = true, &within("app"));
}

#[test]
fn thresholds_go_by_weight() {
    let truncated = |period| {
        move |stream: &mut Stream| {
            (0..100).for_each(|_| stream.sample(&sample()).unwrap());
            let end = StackEnd::CopyFull.into();
            (0..10).for_each(|_| stream.sample(&Sample { end, period, ..sample() }).unwrap());
        }
    };
    assert_eq!(advice(|_, _| {}, &truncated(MS / 100)), "");
    assert!(advice(|_, _| {}, &truncated(10 * MS)).starts_with("50.0% of the time has truncated"));
}
