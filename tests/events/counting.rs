//! `pstat`.

use serde_json::Value;

use crate::support::Scratch;

const GETPPID: &str = "syscalls:sys_enter_getppid";
const PSTAT: &str = "pstat --format json -o -";

fn faults() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("$CC faults.c -o faults -pthread");
    scratch
}

fn rows<'a>(table: &'a Value, event: &'a str) -> impl Iterator<Item = &'a Value> {
    table["rows"].as_array().unwrap().iter().filter(move |row| row["event"] == event)
}

fn total(table: &Value, event: &str) -> u64 {
    rows(table, event).map(|row| row["value"].as_u64().unwrap()).sum()
}

#[test]
fn page_faults_and_system_calls_agree_with_perf_stat() {
    let scratch = faults();
    let (calls, command) =
        ("raw_syscalls:sys_enter", "dd if=/dev/zero of=/dev/null bs=4M count=50 status=none");
    let events = ["page-faults", calls];
    let table = scratch.json(&format!("{PSTAT} -e page-faults,{calls} {command}"));
    let ours = events.map(|event| total(&table, event));
    let said = scratch.ok(&format!(
        "unshare -m sh -c 'mount -t tracefs none /sys/kernel/tracing; perf stat -x, -e page-faults,{calls} {command}' 2>&1"
    ));
    let perf = events.map(|event| {
        let line = said.lines().find(|line| line.contains(event)).expect(&said);
        line.split(',').next().unwrap().parse::<u64>().unwrap()
    });
    // Where libraries land decides how many pages one fault maps.
    assert!(ours[1] == perf[1] && ours[0].abs_diff(perf[0]) <= 12, "{ours:?} {perf:?}");
}

#[test]
fn the_default_set_goes_to_stderr_and_the_command_keeps_stdout_and_status() {
    let scratch = Scratch::new();
    let outcome = scratch.run("pstat sh -c 'echo mine; exit 7'");
    assert_eq!((outcome.status, &*outcome.stdout), (7, "mine\n"));
    for words in
        ["task-clock", "CPUs used", "context-switches", "cycles", "branch-misses", "elapsed"]
    {
        assert!(outcome.stderr.contains(words), "{words}: {}", outcome.stderr);
    }
    for (script, status) in [
        ("pstat ./missing", 127),
        ("pstat ./faults.c", 126),
        ("pstat", 125),
        ("pstat -I 100 true", 125),
        ("pstat sh -c 'kill -9 $$'", 137),
    ] {
        assert_eq!(scratch.run(script).status, status, "{script}");
    }
}

#[test]
fn an_event_that_cannot_be_counted_is_null_with_a_reason() {
    let table = Scratch::new().json("pstat --format json -e L1-icache-stores,faults true 2>&1");
    let [missing, counted] = [&table["rows"][0], &table["rows"][1]];
    assert!(missing["value"].is_null() && missing["reason"].is_string(), "{table}");
    assert!(counted["value"].as_u64() > Some(10) && counted["reason"].is_null(), "{table}");
}

#[test]
fn an_ordinary_user_counts_user_mode_and_gets_no_false_zero() {
    let scratch = faults();
    let table = scratch.json(&scratch.as_nobody(&format!("{PSTAT} ./faults")));
    assert!((4000..4200).contains(&total(&table, "page-faults")));
    assert_eq!(rows(&table, "page-faults").next().unwrap()["user_only"], true);
    assert!(rows(&table, "context-switches").next().unwrap()["value"].is_null());
    let outcome = scratch.run(&scratch.as_nobody("pstat -a true"));
    assert!(outcome.status == 125 && outcome.stderr.contains("perf_event_paranoid"), "{outcome:?}");
}

#[test]
fn repeats_give_the_mean_and_the_spread() {
    let scratch = Scratch::new();
    // The runs write 10, 20 and 30 blocks.
    scratch.write(
        "grow",
        "echo >> runs; exec dd if=/dev/zero of=/dev/null bs=7 count=$(wc -l < runs)0 status=none",
    );
    let table = scratch
        .json(&format!("{PSTAT} -r 3 -e syscalls:sys_enter_write --filter 'count == 7' sh grow"));
    let row = &table["rows"][0];
    assert_eq!(
        (&table["runs"], &row["value"], &row["stddev"]),
        (&3.into(), &20.into(), &10.0.into())
    );
    assert!((row["spread_percent"].as_f64().unwrap() - 28.87).abs() < 0.01);
}

#[test]
fn intervals_add_up_to_the_whole() {
    let scratch = faults();
    let table = scratch
        .json(&format!("{PSTAT} -I 20ms -e {GETPPID} bash -c 'sleep 0.2; ./faults; ./faults'"));
    let times: Vec<_> = rows(&table, GETPPID).map(|row| row["time_ns"].as_u64().unwrap()).collect();
    assert!(times.len() >= 3 && times.is_sorted(), "{times:?}");
    assert!((8000..8005).contains(&total(&table, GETPPID)));
    let csv = scratch.ok("pstat --format csv -o - -I 20ms -e faults sleep 0.2");
    assert!(csv.starts_with("time_ns,event,value,") && csv.matches("event,").count() == 1, "{csv}");
}

fn by_thread(table: &Value) -> Vec<(&str, u64)> {
    let threads = rows(table, GETPPID)
        .map(|row| (row["comm"].as_str().unwrap(), row["value"].as_u64().unwrap()));
    let mut threads: Vec<_> = threads.collect();
    threads.sort_unstable();
    threads
}

#[test]
fn a_command_is_split_by_thread_and_by_cpu() {
    let scratch = faults();
    let table = scratch
        .json(&format!("{PSTAT} --per-thread -e '{{faults,{GETPPID}}}' timeout 60 ./faults"));
    assert_eq!(by_thread(&table), [("faults", 0), ("few", 1000), ("many", 3000), ("timeout", 0)]);
    let table = scratch.json(&format!("{PSTAT} --per-cpu -e {GETPPID} taskset -c 0 ./faults"));
    assert_eq!((&table["rows"][0]["cpu"], &table["rows"][0]["value"]), (&0.into(), &4000.into()));
    assert_eq!(total(&table, GETPPID), 4000);
    assert_eq!(total(&scratch.json(&format!("{PSTAT} -i -e {GETPPID} ./faults")), GETPPID), 0);
}

/// Counts a running `faults`, which does its work once the counters are open.
fn attached(scratch: &Scratch, target: &str) -> Value {
    scratch.json(&format!(
        "rm -f input output; mkfifo input output; taskset -c 0 ./faults wait < input > output &
         exec 3> input 4< output; read -u 4
         few=$(grep -l few /proc/$!/task/*/comm | cut -d/ -f5)
         {PSTAT} -e {GETPPID} {target} -- sh -c 'echo >&3; cat <&4'"
    ))
}

#[test]
fn running_processes_and_threads_are_counted() {
    let scratch = faults();
    assert_eq!(
        by_thread(&attached(&scratch, "-p $! --per-thread")),
        [("faults", 0), ("few", 1000), ("many", 3000)]
    );
    assert_eq!(total(&attached(&scratch, "-t $few"), GETPPID), 1000);
    assert_eq!(total(&attached(&scratch, "-p $! -C 0"), GETPPID), 4000);
}

#[test]
fn thousands_of_threads_that_come_and_go_are_counted_under_a_low_file_limit() {
    let table = Scratch::new().json(&format!(
        "$CC crowd.c -o crowd -pthread && mkfifo ready
         ./crowd 2000 120 > ready & trap 'kill $!' EXIT; read < ready
         ulimit -Sn 1024; {PSTAT} -p $! --duration 0.5 -e task-clock"
    ));
    assert!(total(&table, "task-clock") > 0);
}

#[test]
fn whole_cpus_and_cgroups_are_counted() {
    let scratch = faults();
    let table = scratch.json(&format!("{PSTAT} -C 0 -e cpu-clock --duration 0.3"));
    assert!((0.8..1.1).contains(&table["rows"][0]["metric"].as_f64().unwrap()), "{table}");
    assert!(total(&scratch.json(&format!("{PSTAT} -a -e faults ./faults")), "faults") > 4000);
    let table = scratch.json(&format!(
        r#"mkdir groups && unshare -m bash -c 'mount -t cgroup2 none groups && group=groups/perfpipe-counts-$$ && mkdir $group || exit 1
        {PSTAT} -G $PWD/$group -e faults sh -c "./faults; echo \$\$ > $group/cgroup.procs; ./faults"
        rmdir $group'"#
    ));
    assert!((4000..4400).contains(&total(&table, "faults")), "{table}");
}

#[test]
fn delay_and_duration_leave_out_the_start_and_the_end() {
    let scratch = faults();
    let late = scratch
        .json(&format!("{PSTAT} -e {GETPPID} --delay 1s sh -c './faults; sleep 2; ./faults'"));
    let early = scratch.json(&format!(
        "{PSTAT} -e {GETPPID} --duration 1s env sh -c './faults; sleep 2; ./faults'"
    ));
    assert!(
        [&late, &early].iter().all(|table| (4000..4005).contains(&total(table, GETPPID))),
        "{late} {early}"
    );
}

#[test]
fn a_signal_ends_the_count_with_its_table_and_status_zero() {
    let table = Scratch::new()
        .json(&format!("timeout --preserve-status -s INT 1 {PSTAT} -p $$ -e task-clock; exit $?"));
    assert!(table["rows"][0]["value"].is_number());
}

#[test]
fn repeats_end_with_their_target_and_a_command_has_its_own_name() {
    let scratch = faults();
    let said = scratch.run("sleep 0.5 & pstat -p $! -r 50 --duration 0.2 -e task-clock").stderr;
    assert!(said.contains("task-clock") && !said.contains("50 runs"), "{said}");
    let said = scratch.run("pstat --per-thread -i -e faults ./faults").stderr;
    assert!(said.contains("  faults  faults  "), "{said}");
}
