//! The slow call, what it did, and weights from a field.

use serde_json::{Value, json};

use crate::support::Scratch;

fn recorded(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("$CC requests.c -o app; pcollect {flags} ./app | psym >named"));
    scratch
}

#[test]
fn the_slowest_call_has_its_start_its_arguments_and_what_it_did() {
    let probes = "'uprobe:./app:handle(number)',uretprobe:./app:handle";
    let scratch = recorded(&format!("-g --off-cpu --syscalls -e cpu-clock,{probes}"));
    let calls = scratch.json("preport latency --slowest 2 --format json named");
    let [slowest, second] = calls["rows"].as_array().unwrap().as_slice() else {
        panic!("{calls:#}")
    };
    assert_eq!((&slowest["arguments"], &slowest["comm"]), (&json!({"number": 13}), &json!("app")));
    assert!(slowest["stack"].to_string().ends_with(r#""main","handle"]"#), "{slowest}");
    let ns = |row: &Value, key| row[key].as_u64().unwrap();
    let (start_ns, took_ns) = (ns(slowest, "start_ns"), ns(slowest, "duration_ns"));
    assert!(took_ns >= ns(second, "duration_ns").max(200_000_000));

    let syscalls = scratch.json("preport syscalls --slowest 1 --format json named");
    let sleep = &syscalls["rows"][0];
    assert_eq!(sleep["syscall"], "clock_nanosleep");
    assert!((start_ns..start_ns + took_ns).contains(&ns(sleep, "start_ns")), "{sleep}");
    assert!(sleep["stack"].to_string().contains(r#""handle","usleep""#), "{sleep}");

    let inside = scratch.folded("pfold --during handle named");
    assert_eq!(inside.weight(";between_requests"), 0);
    assert!(inside.weight(";rare_work") > 0, "{inside:?}");
    let slow = format!("pfold --weight period --during handle --slower-than {took_ns}ns named");
    let by_time =
        format!("pfold --weight period --time {start_ns}ns,{}ns named", start_ns + took_ns);
    assert_eq!(scratch.ok(&slow), scratch.ok(&by_time));
    // The timer runs from before the thread leaves the CPU, so it is blocked for under 200 ms.
    let blocked_ns = scratch.folded(&slow).weight(r";usleep;.*\[blocked\]");
    assert!((150_000_000..=took_ns).contains(&blocked_ns), "{blocked_ns} of {took_ns}");
    assert!(scratch.run("pfold --during handel named").stderr.contains("handle"));

    let export = scratch.json("pconvert --to firefox named");
    let (markers, strings) =
        (&export["threads"][0]["markers"], &export["threads"][0]["stringArray"]);
    let string = |id: &Value| id.as_u64().map(|id| strings[id as usize].as_str().unwrap());
    let rows = |name, phase| -> Vec<usize> {
        let all = 0..markers["length"].as_u64().unwrap() as usize;
        all.filter(|&it| {
            string(&markers["name"][it]) == Some(name) && markers["phase"][it] == phase
        })
        .collect()
    };
    let (starts, ends) = (rows("handle", 2), rows("handle", 3));
    assert_eq!((starts.len(), ends.len(), rows("clock_nanosleep", 2).len()), (20, 20, 1));
    assert_eq!(markers["data"][starts[12]]["details"].as_str(), Some("number=13"));
    let ms = markers["endTime"][ends[12]].as_f64().unwrap()
        - markers["startTime"][starts[12]].as_f64().unwrap();
    assert!((ms - took_ns as f64 / 1e6).abs() < 0.001);
    let details = |it: usize| markers["data"][it]["details"].as_str();
    assert!(
        rows("blocked", 1).into_iter().any(|it| details(it) == Some("sleep, woken by [timer]"))
    );
}

#[test]
fn bytes_are_the_weight_in_every_reader() {
    let scratch = recorded("-e 'uprobe:libc:malloc(size=arg1)'");
    let bytes = 1024 * (1..=20).sum::<u64>();
    assert_eq!(scratch.folded("pfold --weight size named").weight(";handle;"), bytes);
    let report = scratch.json("preport --weight size --format json named");
    assert_eq!(crate::row(&report, &[("function", "handle")])["total_period"], bytes);
    let top = scratch.ok("pconvert --weight size --to pprof named -o bytes.pb.gz
         HOME=$PWD go tool pprof -top -unit B -focus handle bytes.pb.gz");
    assert!(top.contains("Type: size") && top.contains(&format!("{bytes}B")), "{top}");
    assert!(scratch.run("pfold --weight sise named").stderr.contains("size"));
}
