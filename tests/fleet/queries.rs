//! A small fleet, the manual's queries, and what any engine must answer.

use serde_json::Value;

use crate::recording::{Recording, clock};
use crate::support::{Scratch, project};

/// The folders of Parquet files, with stacks as lists and as text.
pub(crate) const FOLDERS: [&str; 2] = ["profiles", "texts"];

/// Four hosts of the service `api` and one of another, in `named` and in the [`FOLDERS`]. In
/// release 1.4 `parse` has grown, and host 3 also spins. The manual's queries are `query-N.sql`.
pub(crate) fn fleet() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("mkdir named profiles texts");
    for (host, service, release) in [
        (0, "api", "1.3"),
        (1, "api", "1.3"),
        (2, "api", "1.4"),
        (3, "api", "1.4"),
        (4, "db", "1.4"),
    ] {
        let mut recording = Recording::on(&format!("host{host}"), "0", &[clock(997 + host)]);
        recording.add(if release == "1.4" { 700 } else { 200 }, "app;main;Parser<é>::parse(int)");
        recording
            .add(500 + host, "app;main;draw")
            .add(if host == 3 { 500 } else { 1 }, "pool;spin");
        recording.save(&scratch, "one");
        let labels = format!(r#"s/"rank":"0"/"service":"{service}","release":"{release}"/"#);
        scratch.ok(&format!(
            "pconvert --to jsonl one | sed '{labels}' | pconvert --from jsonl -o named/{host}
             pconvert --to parquet --step 300ms named/{host} -o profiles/{host}.parquet
             pconvert --to parquet --text-stacks named/{host} -o texts/{host}.parquet"
        ));
    }
    let manual = std::fs::read_to_string(project().join("docs/fleet.md")).unwrap();
    let queries: Vec<_> =
        manual.split("```sql\n").skip(1).filter_map(|it| it.split("```").next()).collect();
    assert_eq!(queries.len(), 4);
    (0..)
        .zip(queries)
        .for_each(|(number, query)| scratch.write(&format!("query-{number}.sql"), query));
    scratch
}

/// `answers` are the rows of the first three queries, and `FOLDER-stacks` has the last one's.
pub(crate) fn check(scratch: &Scratch, folder: &str, answers: &[Value]) {
    let own_ns = |filter: &str, function: &Value| {
        let folded =
            scratch.folded(&format!("pfold --weight period --label service=api {filter} named"));
        folded.weight(&format!(";{}$", regex::escape(function.as_str().unwrap())))
    };
    // DuckDB writes its 128-bit sums as text.
    let number = |value: &Value| value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap();
    let rows = |query: usize| answers[query].as_array().unwrap();
    assert_eq!([0, 1, 2].map(|query| rows(query).len()), [3, 3, 12]);
    for row in rows(0) {
        assert_eq!(number(&row["ns"]), own_ns("", &row["function"]), "{row}");
    }
    for row in rows(1) {
        assert_eq!(
            number(&row["old_ns"]),
            own_ns("--label release=1.3", &row["function"]),
            "{row}"
        );
        assert_eq!(
            number(&row["new_ns"]),
            own_ns("--label release=1.4", &row["function"]),
            "{row}"
        );
    }
    for row in rows(2) {
        assert_eq!(
            number(&row["ns"]),
            own_ns(&format!("--host {}", row["host"]), &row["function"])
        );
    }
    assert_eq!(rows(0)[0]["function"], "draw");
    assert_eq!(rows(1)[0]["function"], "Parser<é>::parse(int)");
    assert_eq!([&rows(2)[0]["host"], &rows(2)[0]["function"]], ["host3", "spin"]);
    let expected = scratch.ok("pfold --weight period --by none --label service=api named");
    let back = format!("pconvert --from parquet {folder}-stacks | pfold --weight period");
    assert_eq!(scratch.ok(&back), expected);
}
