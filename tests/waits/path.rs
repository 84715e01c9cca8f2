//! `preport path` on a parallel build whose longest chain is known.

use crate::support::Scratch;
use crate::total_ns;

/// The chain is `first`, `second`, `last`. `aside` ends after `first`, and long before `second`.
const MAKEFILE: &str = "\
all: first aside second ; ./last 30
first: ; ./first 30
second: first ; ./second 1.5
aside: first ; ./aside 10
.PHONY: all first second aside
";

#[test]
fn the_path_of_a_build_is_its_longest_chain() {
    let scratch = Scratch::new();
    scratch.write("Makefile", MAKEFILE);
    scratch.ok("$CC shares.c -o first; cp first last; cp first aside; cp /bin/sleep second
        $CC account.c -o account
        pcollect --off-cpu ./account times make -j2 >raw; psym raw >named");
    let times: serde_json::Value = serde_json::from_slice(&scratch.read("times")).unwrap();
    let path = scratch.json("preport path --format json named");
    let elapsed_ns = path["elapsed_ns"].as_f64().unwrap();
    assert_eq!(total_ns(&path, &[]), elapsed_ns);
    // `account` has its own start and end besides.
    let around_ns = total_ns(&path, &[("comm", "account")]);
    let ratio = elapsed_ns / times["elapsed"].as_f64().unwrap();
    assert!(ratio >= 1.0 && ratio - around_ns / elapsed_ns < 1.02, "{path:#}");
    for program in ["first", "last"] {
        assert!(total_ns(&path, &[("comm", program), ("function", "large")]) > 0.0, "{path:#}");
    }
    let sleep_ns = total_ns(&path, &[("comm", "second"), ("cause", "sleep, until [timer]")]);
    assert!((1.49e9..1.6e9).contains(&sleep_ns), "{path:#}");
    assert_eq!(total_ns(&path, &[("comm", "aside")]), 0.0, "{path:#}");

    let drawn = scratch.folded("preport path --named named | pfold --weight period");
    assert_eq!(drawn.total() as f64, elapsed_ns);
    assert!(drawn.weight("^last;_start;.*;main;large") > 0, "{drawn:?}");

    let of_one = scratch.json("preport path --format json --comm aside named");
    assert!(total_ns(&of_one, &[("comm", "first")]) > 0.0, "{of_one:#}");
    assert!(total_ns(&of_one, &[("comm", "aside")]) > 0.0, "{of_one:#}");
    assert_eq!(total_ns(&of_one, &[("comm", "last")]), 0.0);
    let part = scratch.json("preport path --format json --comm make --time 100ms,600ms named");
    assert_eq!(total_ns(&part, &[]), 0.5e9);
}
