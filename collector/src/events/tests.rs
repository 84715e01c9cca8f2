//! Resolves events on made-up machines: sysfs trees of processors that are not at hand.

use std::fs;

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};
use tempfile::TempDir;

use super::{Rate, ResolvedEvent, Resolver, Role, Scope, SearchPaths, Selection, UserState};

const INTEL_FORMATS: &str = "format/event=config:0-7 format/umask=config:8-15 \
    format/edge=config:18 format/inv=config:23 format/cmask=config:24-31 \
    format/ldlat=config1:0-15 format/offcore_rsp=config1:0-63";
const PEBS: &str = "caps/max_precise=3 events/mem-loads=event=0xcd,umask=0x1,ldlat=3 \
    events/mem-stores=event=0xcd,umask=0x2";

struct Machine(TempDir);

impl Machine {
    /// Each PMU is a name and a list of `FILE=CONTENTS`.
    fn with(pmus: &[(&str, &str)]) -> Self {
        let machine = Self(TempDir::new().unwrap());
        for (name, files) in pmus {
            for (file, contents) in files.split_whitespace().filter_map(|f| f.split_once('=')) {
                machine.write(&format!("sys/bus/event_source/devices/{name}/{file}"), contents);
            }
        }
        machine
    }

    fn intel() -> Self {
        let memory = "cpumask=0,8 format/event=config:0-7 format/umask=config:8-15 \
            events/reads=event=0x04,umask=0x03 events/reads.scale=6.25e-2 events/reads.unit=MiB";
        Self::with(&[
            ("cpu", &format!("type=4 {INTEL_FORMATS} {PEBS} events/slots=event=0,umask=?")),
            ("uncore_imc_0", &format!("type=20 {memory}")),
            ("uncore_imc_1", &format!("type=21 {memory}")),
        ])
    }

    fn hybrid() -> Self {
        let leader = "events/mem-loads-aux=event=0x03,umask=0x82";
        Self::with(&[
            ("cpu_core", &format!("type=4 cpus=0-3 {INTEL_FORMATS} {PEBS} {leader}")),
            ("cpu_atom", &format!("type=10 cpus=4-7 {INTEL_FORMATS} {PEBS}")),
        ])
    }

    fn write(&self, file: &str, contents: &str) {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{contents}\n")).unwrap();
    }

    /// It has vendor tables if anything was written to `tables`.
    fn select(
        &self,
        add: impl FnOnce(&mut Resolver) -> Result<(), super::Error>,
    ) -> Result<Selection, String> {
        let root = self.0.path().to_owned();
        let pmu_events = Some(root.join("tables")).filter(|folder| folder.exists());
        let search_paths = SearchPaths { root, pmu_events, ..SearchPaths::default() };
        let mut resolver = Resolver::new(search_paths).map_err(|e| e.to_string())?;
        add(&mut resolver).map_err(|error| error.to_string())?;
        Ok(resolver.finish_for_counting())
    }

    fn events(&self, text: &str) -> Vec<ResolvedEvent> {
        self.select(|resolver| resolver.add(text, &[])).unwrap().events
    }

    fn attr(&self, text: &str) -> perf_event_attr {
        self.events(text)[0].counters[0].attr
    }

    /// The type and configuration of each counter.
    fn codes(&self, text: &str) -> Vec<(u32, u64)> {
        let counters = self.events(text).into_iter().flat_map(|event| event.counters);
        counters.map(|counter| (counter.attr.type_, counter.attr.config)).collect()
    }

    #[track_caller]
    fn refuses(&self, text: &str, words: &str) {
        let error = self.select(|resolver| resolver.add(text, &[])).err().expect(text);
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn terms_and_aliases_fill_the_bits_that_sysfs_names() {
    let intel = Machine::intel();
    assert_eq!(intel.codes("cpu/event=0xc2,umask=1,inv,cmask=16/"), [(4, 0x1080_01c2)]);
    assert_eq!(intel.codes("r01c2,cpu/r1c2/,cpu/config=0x1c2/"), [(4, 0x1c2); 3]);
    for text in ["cpu/ldlat=50,mem-loads/", "MEM-LOADS/ldlat=50/"] {
        assert_eq!((intel.attr(text).config, intel.attr(text).config1), (0x1cd, 50));
    }
    assert_eq!(intel.codes("cpu/slots,umask=4/"), [(4, 0x400)]);
    intel.refuses("cpu/slots/", "needs a value for umask");
    intel.refuses("cpu/event=0x100/", "does not fit in its 8 bits");
    intel.refuses("cpu/umsk=1/", "umask");
    intel.refuses("cpu", "that is a PMU");
}

#[test]
fn a_term_may_be_spread_over_two_ranges() {
    let amd = Machine::with(&[("cpu", "type=4 format/event=config:0-7,32-35")]);
    assert_eq!(amd.codes("cpu/event=0x1a7/"), [(4, 0x1_0000_00a7)]);
}

#[test]
fn an_uncore_name_covers_every_instance() {
    let intel = Machine::intel();
    for text in ["reads", "imc/reads/", "uncore_imc/reads/", "uncore_imc_*/reads/"] {
        assert_eq!(intel.codes(text), [(20, 0x304), (21, 0x304)], "{text}");
    }
    let event = &intel.events("uncore_imc_1/reads/")[0];
    assert_eq!((event.scope, event.scale, &*event.display_unit), (Scope::PmuWide, 0.0625, "MiB"));
    assert!(event.attr_on(8).is_some() && event.attr_on(1).is_none());
}

#[test]
fn on_a_hybrid_processor_one_event_covers_both_kinds_of_core() {
    let hybrid = Machine::hybrid();
    let events = hybrid.events("instructions:u,cpu_atom/cycles/,r1c2,faults");
    let on = |event: usize, cpu| events[event].attr_on(cpu).map(|attr| (attr.type_, attr.config));
    assert_eq!([on(0, 0), on(0, 7)], [Some((0, 4 << 32 | 1)), Some((0, 10 << 32 | 1))]);
    assert_eq!([on(1, 0), on(1, 4)], [None, Some((0, 10 << 32))]);
    assert_eq!([on(2, 3), on(2, 4)], [Some((4, 0x1c2)), Some((10, 0x1c2))]);
    assert_eq!((on(3, 5), events.len()), (Some((1, 2)), 4));
    assert!(events[0].counters.iter().all(|counter| counter.attr.exclude_kernel() == 1));
    assert_eq!(events[1].description.unit, "cycles");
}

#[test]
fn groups_share_a_number_and_their_modifiers() {
    let text = "{cycles/period=1000,call-graph=fp/,instructions/name=work/k}:uSD,faults,{cs}";
    let events = Machine::intel().events(text);
    let seen: Vec<_> = events.iter().map(|e| (e.description.group, e.role)).collect();
    assert_eq!(
        seen,
        [(1, Role::ReadsGroup), (1, Role::ReadOnly), (0, Role::Sampled), (2, Role::Sampled)]
    );
    let [leader, member] = [0, 1].map(|index| events[index].counters[0].attr);
    assert_eq!([leader.exclude_kernel(), member.exclude_kernel(), member.exclude_hv()], [1, 0, 1]);
    assert_eq!([leader.pinned(), member.pinned()], [1, 0]);
    assert_eq!(events[0].rate, Some(Rate::Period(1000)));
    assert_eq!(events[0].stacks, Some(crate::StackMethod::FramePointers));
    assert_eq!(events[1].description.name, "work");
}

const INTEL_TABLE: &str = r#"[
    {"EventName": "WIDGETS.IDLE", "EventCode": "0x5e", "UMask": "0x1", "CounterMask": "1",
     "Invert": "1", "EdgeDetect": "0", "Unit": "cpu_atom"},
    {"EventName": "WIDGETS.IDLE", "EventCode": "0xa5", "UMask": "0x7", "Unit": "cpu_core"},
    {"EventName": "OFFCORE.ANY", "EventCode": "0xB7, 0xBB", "UMask": "0x1",
     "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
    {"EventName": "INST_RETIRED.ANY", "UMask": "0x1"},
    {"EventName": "UNC_M.READS", "EventCode": "0x4", "Unit": "iMC", "ScaleUnit": "64Bytes"},
    {"MetricName": "ratio", "MetricExpr": "a / b"}
]"#;

#[test]
fn the_map_file_leads_to_this_model_s_vendor_table() {
    let hybrid = Machine::hybrid();
    let cpuinfo = "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 154\nmodel name\t: A\nstepping\t: 3";
    hybrid.write("proc/cpuinfo", cpuinfo);
    let map = "Family-model,Version,Filename,EventType\nGenuineIntel-6-9,v1,prefix,core\n\
        GenuineIntel-6-9A-[01],v1,early,core\nGenuineIntel-6-(97|9A),v1,ours,core";
    hybrid.write("tables/arch/x86/mapfile.csv", map);
    hybrid.write("tables/arch/x86/ours/all.json", INTEL_TABLE);
    assert_eq!(hybrid.codes("widgets.idle"), [(10, 0x0180_015e), (4, 0x7a5)]);
    assert_eq!(hybrid.codes("cpu_core/WIDGETS.IDLE,cmask=2/u"), [(4, 0x0200_07a5)]);
    assert_eq!(hybrid.codes("cpu_core/inst_retired.any/"), [(4, 0xc0)]);
    assert_eq!(
        (hybrid.attr("offcore.any").config, hybrid.attr("offcore.any").config1),
        (0x1b7, 0x10001)
    );
    hybrid.refuses("widgets.idel", "widgets.idle");
    hybrid.refuses("unc_m.reads", "lacks its PMU");
    hybrid.write("proc/cpuinfo", &cpuinfo.replace("154", "155"));
    hybrid.refuses("cycles", "no events for this processor (GenuineIntel-6-9B-3)");
}

#[test]
fn a_model_s_own_folder_needs_no_map_file() {
    let intel = Machine::intel();
    intel.refuses("unc_m.reads", "--pmu-events");
    intel.write("tables/all.json", INTEL_TABLE);
    assert_eq!(intel.codes("unc_m.reads"), [(20, 4), (21, 4)]);
    assert_eq!(intel.events("unc_m.reads")[0].scale, 64.0);
    intel.write("tables/broken.json", "[{");
    intel.refuses("cycles", "broken.json is not JSON");
}

#[test]
fn arm_s_clusters_get_generic_events_in_a_form_that_their_kernel_takes() {
    let files = "format/event=config:0-15 events/cpu_cycles=event=0x11 events/l1d_cache=event=0x04";
    let arm = Machine::with(&[
        ("armv8_cortex_a53", &format!("type=8 cpus=0 {files} events/pc_write_retired=event=0x0c")),
        ("armv8_cortex_a76", &format!("type=9 cpus=1 {files} events/br_retired=event=0x21")),
    ]);
    arm.write("proc/sys/kernel/osrelease", "6.1.0-37-arm64");
    assert_eq!(arm.codes("cycles,branches"), [(8, 0x11), (9, 0x11), (8, 0x0c), (9, 0x21)]);
    assert_eq!(arm.codes("L1-dcache-loads"), [(8, 4), (9, 4)]);
    let [cycles] = &arm.events("cycles:u")[..] else { panic!() };
    assert_eq!((&cycles.description.unit[..], cycles.counters.len()), ("cycles", 2));
    arm.write("proc/sys/kernel/osrelease", "6.12.22+bpo-arm64");
    assert_eq!(arm.codes("L1-dcache-loads"), [(3, 8 << 32), (3, 9 << 32)]);
}

#[test]
fn apple_s_counters_leave_guests_out() {
    let files = "format/event=config:0-7 events/cycles=event=0x02";
    let apple = Machine::with(&[
        ("apple_firestorm_pmu", &format!("type=8 cpus=1 {files}")),
        ("apple_icestorm_pmu", &format!("type=9 cpus=0 {files}")),
    ]);
    for (event, expected) in
        [("cycles", 1), ("cycles:u", 1), ("r8c", 1), ("cycles:G", 0), ("cs", 0)]
    {
        assert_eq!(apple.attr(event).exclude_guest(), expected, "{event}");
    }
    assert_eq!(Machine::intel().attr("cycles").exclude_guest(), 0);
}

#[test]
fn tables_choose_a_slice_of_amd_s_cache_and_a_node_of_arm_s_mesh() {
    let mesh = "type=12 cpumask=0 format/type=config:0-15 format/eventid=config:16-26";
    let machine = Machine::with(&[
        ("amd_l3", "type=11 cpumask=0 format/event=config:0-7 format/sliceid=config:48-50"),
        ("arm_cmn_0", &format!("{mesh} identifier=43602")),
        ("arm_cmn_1", &format!("{mesh} identifier=99900")),
    ]);
    let table = r#"[{"EventName": "SLICE", "EventCode": "0xac", "SliceId": "0x3", "Unit": "L3PMC"},
        {"EventName": "HNF_MISS", "EventidCode": "0x1", "NodeType": "0x5", "Unit": "arm_cmn",
         "Compat": "(434|436).*"}]"#;
    machine.write("tables/mapfile.csv", "");
    machine.write("tables/arm/cmn/sys/all.json", table);
    assert_eq!(machine.codes("slice,hnf_miss"), [(11, 3 << 48 | 0xac), (12, 1 << 16 | 5)]);
}

#[test]
fn each_kind_of_arm_core_has_its_own_table() {
    let format = "format/event=config:0-15";
    let arm = Machine::with(&[
        ("armv8_little", &format!("type=8 cpus=0 {format}")),
        ("armv8_big", &format!("type=9 cpus=1 {format}")),
    ]);
    for (cpu, id) in [(0, "0x00000000412fd050"), (1, "0x00000000414fd0b1")] {
        arm.write(&format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"), id);
    }
    let map = "# Models\n0x00000000410fd050,v1,little,core\n0x00000000410fd0b0,v1,big,core";
    arm.write("tables/arm64/mapfile.csv", map);
    arm.write("tables/arm64/common.json", r#"[{"EventName": "SHARED", "EventCode": "0x24"}]"#);
    arm.write("tables/arm64/little/all.json", r#"[{"ArchStdEvent": "SHARED"}]"#);
    let big = r#"[{"ArchStdEvent": "SHARED"}, {"EventName": "OWN", "EventCode": "0xe1"}]"#;
    arm.write("tables/arm64/big/all.json", big);
    assert_eq!(arm.codes("shared,own"), [(9, 0x24), (8, 0x24), (9, 0xe1)]);
}

fn memory_events(machine: &Machine) -> Selection {
    machine.select(|resolver| resolver.add_mem()).unwrap()
}

#[test]
fn mem_takes_data_sources_from_pebs_and_ibs() {
    let amd = Machine::with(&[("cpu", "type=4"), ("ibs_op", "type=11")]);
    for (machine, expected) in
        [(Machine::intel(), "cpu/mem-loads,ldlat=30/P cpu/mem-stores/P"), (amd, "ibs_op//")]
    {
        let Selection { events, notices, .. } = memory_events(&machine);
        let names: Vec<_> = events.iter().map(|event| event.description.name.as_str()).collect();
        assert_eq!((names.join(" "), notices.len()), (expected.to_owned(), 0));
        let wanted = u64::from(abi::PERF_SAMPLE_ADDR | abi::PERF_SAMPLE_DATA_SRC);
        assert!(events.iter().all(|event| event.counters[0].attr.sample_type & wanted == wanted));
    }
}

#[test]
fn mem_puts_loads_behind_their_auxiliary_leader() {
    let events = memory_events(&Machine::hybrid()).events;
    let [leader, loads] = [&events[2], &events[3]];
    assert_eq!((leader.counters[0].attr.config, leader.role), (0x8203, Role::ReadOnly));
    assert_eq!(
        [leader.description.group, loads.description.group, events[0].description.group],
        [1, 1, 0]
    );
    assert_eq!((loads.counters[0].attr.precise_ip(), loads.counters[0].attr.config1), (3, 30));
}

#[test]
fn mem_falls_back_to_the_clock_and_says_why() {
    let guest = Machine::with(&[("cpu", &format!("type=4 {PEBS} caps/max_precise=0"))]);
    let arm = Machine::with(&[("arm_spe_0", "type=12 cpumask=0-3")]);
    for (machine, cause) in [(guest, "no PEBS or IBS"), (arm, "SPE")] {
        let Selection { events, notices, .. } = memory_events(&machine);
        assert!(events[0].description.estimates_data_address && notices[0].contains(cause));
        assert_eq!(events[0].user_state, UserState::AllRegisters);
    }
}
