//! Debian's PostgreSQL under pgbench, whose clients all update one row.

use crate::support::Scratch;
use crate::{rows, total_ns};

/// Each backend's `schedstat` is read while the clients are connected and idle, before and after.
const SCRIPT: &str = r#"
. $PROJECT/tests/workloads/postgres.sh
psql -qc 'create table t as select 0 n'
echo 'update t set n = n + 1;' >update.sql
pgbench -n -c 4 -T 60 -f update.sql >/dev/null 2>&1 & clients=$!
ask() { psql -Atc "select pid from pg_stat_activity where application_name = 'pgbench' and query like 'update%'"; }
until [ "$(ask | wc -l)" = 4 ]; do sleep 0.1; done
backends=$(ask)
stats=$(printf '/proc/%s/schedstat ' $backends)
settle="until [ \$(cut -d' ' -f3 ${stats//schedstat/stat} | grep -c S) = 4 ]; do sleep 0.1; done; sleep 0.3"
kill -STOP $clients; eval "$settle"; cat $stats >before
pcollect --off-cpu -p $server --children -o raw -- sh -c "kill -CONT $clients; sleep 2; kill -STOP $clients; $settle"
cat $stats >after
psym raw >named
echo $backends | tr ' ' , >backends
"#;

#[test]
fn the_row_lock_and_the_log_are_found_and_totals_agree_with_schedstat() {
    let scratch = Scratch::new();
    scratch.ok(SCRIPT);
    let waits = scratch.json("preport waits --format json -p $(<backends) named");
    let busy =
        |reason| rows(&waits, &[]).filter(move |it| it["reason"] == reason && it["idle"] == false);
    let is_called_from =
        |row: &serde_json::Value, function| row["callers"].to_string().contains(function);
    let is_row_lock = |row: &serde_json::Value| {
        row["waker_comm"] == "postgres" && is_called_from(row, "ProcSleep")
    };
    assert!(busy("poll").any(is_row_lock), "{waits:#}");
    assert!(busy("disk").any(|row| is_called_from(row, "XLogFlush")), "{waits:#}");

    let column = |file, index| -> f64 {
        let text = String::from_utf8(scratch.read(file)).unwrap();
        text.lines().map(|line| line.split(' ').nth(index).unwrap().parse::<f64>().unwrap()).sum()
    };
    let [ran_ns, runnable_ns] =
        [0, 1].map(|index| column("after", index) - column("before", index));
    let duration_ns =
        scratch.json("preport summary --format json named")["duration_ns"].as_f64().unwrap();
    let all = total_ns(&waits, &[]) / (4.0 * duration_ns - ran_ns);
    let for_a_cpu = total_ns(&waits, &[("reason", "cpu")]) - runnable_ns;
    assert!((all - 1.0).abs() < 0.05, "{all}: {waits:#}");
    assert!(for_a_cpu.abs() < 0.05 * total_ns(&waits, &[]), "{for_a_cpu} of {runnable_ns}");
}
