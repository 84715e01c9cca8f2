//! The files in DuckDB, and its results back in perfpipe.

use perfpipe_formats::named::State;
use serde_json::json;

use crate::queries::{FOLDERS, check, fleet};
use crate::recording::{MS, Recording, clock, off_cpu, wait};
use crate::round_trip::flawed;

const DUCKDB: &str = r#"duckdb -json -c "create view profiles as from 'profiles/*.parquet'""#;

#[test]
#[ignore = "needs DuckDB"]
fn the_queries_of_the_manual_agree_with_pfold() {
    let scratch = fleet();
    for folder in FOLDERS {
        let duckdb = DUCKDB.replace("profiles/", &format!("{folder}/"));
        let answers = [0, 1, 2]
            .map(|query| scratch.json(&format!("{duckdb} -c \"$(cat query-{query}.sql)\"")));
        let copy = format!("copy ($(cat query-3.sql)) to '{folder}-stacks/all.parquet'");
        scratch.ok(&format!("mkdir {folder}-stacks; {duckdb} -c \"{copy}\""));
        check(&scratch, folder, &answers);
    }
}

#[test]
#[ignore = "needs DuckDB"]
fn two_results_give_a_verdict() {
    let scratch = fleet();
    for (name, host) in [("old", 0), ("again", 1), ("new", 2)] {
        let query = format!("$(sed \"s/where/where host = 'host{host}' and/\" query-3.sql)");
        scratch.ok(&format!("{DUCKDB} -c \"copy ({query}) to 'x.parquet'\" && pconvert --from parquet x.parquet -o {name}"));
    }
    let status =
        |new| scratch.run(&format!("pdiff --base old --new {new} --fail-above 30%")).status;
    assert_eq!([status("again"), status("new")], [0, 1]);
}

#[test]
#[ignore = "needs DuckDB"]
fn a_wait_is_divided_among_its_steps_and_a_cut_has_a_row() {
    let scratch = flawed();
    scratch.run("head -c -3 p | pconvert --to parquet >p.parquet");
    let query = "select epoch(time)::bigint as at, weight, samples from 'p.parquet' where state = 'blocked' order by 1";
    let expected = json!([
        {"at": 1_800_000_000, "weight": 9_868_543_211u64, "samples": 1},
        {"at": 1_800_000_010, "weight": 10_000_000_000u64, "samples": 0},
        {"at": 1_800_000_020, "weight": 5_131_456_790u64, "samples": 0},
    ]);
    assert_eq!(scratch.json(&format!("duckdb -json -c \"{query}\"")), expected);
    assert!(scratch.run("pconvert --from parquet p.parquet >out").stderr.contains("was cut off"));
}

#[test]
#[ignore = "needs DuckDB"]
fn several_row_groups_hold_every_stack() {
    let mut recording = Recording::new(&[clock(1000), off_cpu()]);
    for index in 0..40 {
        recording.add_with(1, &format!("app;main;f{index}"), wait(State::Blocked, 16_000 * MS));
    }
    let scratch = recording.saved();
    scratch.ok("pconvert --to parquet --step 1ms p -o p.parquet");
    let query = "select count(distinct row_group_id) as n from parquet_metadata('p.parquet')";
    assert_eq!(scratch.json(&format!("duckdb -json -c \"{query}\"")), json!([{"n": 3}]));
    let query = "select count(*) as n, min(ns) = 16e9 and max(ns) = 16e9 as is_whole \
                 from (select sum(weight) as ns from 'p.parquet' group by stack)";
    let sums = scratch.json(&format!("duckdb -json -c \"{query}\""));
    assert_eq!(sums, json!([{"n": 40, "is_whole": true}]));
}

#[test]
#[ignore = "needs DuckDB"]
fn any_result_with_the_two_columns_is_read_and_others_are_named() {
    let scratch = flawed();
    for (columns, said) in [
        ("['a', 'b'] as stack, 3 as weight", "a;b 3\n"),
        ("['a', null] as Stack, 2.6::double as WEIGHT, now() as time, 1 as other", "a 3\n"),
        ("['a'] as stack, 3.00::decimal(30, 2) as weight, 'web' as comm", "web;a 3\n"),
        ("['a'] as stack, 3 as total", "no column `weight`; the query gave: stack, total"),
        ("3 as weight", "no column `stack`"),
        ("'a;b' as stack, 3 as weight, 'web' as comm", "web;a;b 3\n"),
        ("['a;b'] as stack, 3 as weight", "a:b 3\n"),
        ("1 as stack, 3 as weight", "`stack` must be text, or a list of text"),
        ("[1] as stack, 3 as weight", "`stack` must be text, or a list of text"),
        ("['a'] as stack, '3' as weight", "`weight` must be a number"),
        ("['a'] as stack, -3 as weight", "`weight` must be 0, or from"),
        ("['a'] as stack, 3 as weight, 5 as host", "`host` must be text"),
    ] {
        scratch.ok(&format!("duckdb -c \"copy (select {columns}) to 'x.parquet'\""));
        let outcome = scratch.run("pconvert --from parquet x.parquet | pfold");
        let is_right =
            outcome.stdout == said || outcome.status == 2 && outcome.stderr.contains(said);
        assert!(is_right, "{columns}: {outcome:?}");
    }
}
