//! Functions that change their names or their callers between builds, and budgets.

use std::time::Duration;

use super::{Comparison, Limits, Verdict, gate, named, runs_of};
use crate::diff::Budget;
use crate::diff::functions::Presence;

fn compare_under(limits: &Limits, base: &str, new: &str) -> Comparison {
    Comparison::new(runs_of(&[base; 5], &[new; 5]), limits).unwrap()
}

fn compare(base: &str, new: &str) -> Comparison {
    compare_under(&gate(), base, new)
}

#[test]
fn hashes_clones_and_program_names_do_not_keep_functions_apart() {
    let comparison = compare(
        "old;main;a::f::h0123456789abcdef 5000\nold;main;g.isra.0 3000\nold;main;g.cold 1000\n",
        "new;main;a::f::hfedcba9876543210 5000\nnew;main;g.llvm.42 4000\n",
    );
    assert_eq!(named(&comparison, Verdict::Unchanged), ["a::f", "g"]);
    assert_eq!(comparison.stacks.tree.node_count(), 4);
}

#[test]
fn inlining_and_its_undoing_are_no_regression() {
    let apart = "main;work 3000\nmain;work;step 2000\nmain;work;step;leaf 500\nmain;rest 4500\n";
    let inlined = "main;work 5000\nmain;work;leaf 500\nmain;rest 4500\n";
    for (base, new, presence) in
        [(apart, inlined, Presence::Vanished), (inlined, apart, Presence::New)]
    {
        let comparison = compare(base, new);
        assert_eq!(named(&comparison, Verdict::Unchanged), ["work", "rest", "step", "leaf"]);
        let step = &comparison.rows[2].function;
        assert_eq!((step.presence, step.counted_in.as_deref()), (presence, Some("work")));
    }
}

#[test]
fn inlining_at_one_call_site_is_no_regression() {
    let comparison = compare(
        "main;a 1000\nmain;a;step 2000\nmain;b;step 3000\n",
        "main;a 3000\nmain;b;step 3000\n",
    );
    assert_eq!(named(&comparison, Verdict::Unchanged), ["a", "step"]);
}

#[test]
fn a_regression_shows_through_inlining() {
    let comparison = compare(
        "main;work 3000\nmain;work;step 2000\nmain;rest 50000\n",
        "main;work 6000\nmain;rest 50000\n",
    );
    assert_eq!(named(&comparison, Verdict::Regressed), ["work"]);
}

#[test]
fn new_work_regresses_and_vanished_work_improves() {
    let comparison = compare(
        "main;a 9000\nmain;b;gone 400\nmain;b 600\n",
        "main;a 9000\nmain;a;extra 400\nmain;b 600\n",
    );
    assert_eq!(named(&comparison, Verdict::Regressed), ["extra"]);
    assert_eq!(named(&comparison, Verdict::Improved), ["gone"]);
}

#[test]
fn lost_samples_do_not_pass_for_speed() {
    let comparison =
        compare("main;a 6000\nmain;b 4000\n", "[lost] 5000\nmain;a 3000\nmain;b 2000\n");
    assert_eq!(named(&comparison, Verdict::Unchanged), ["a", "b"]);
    assert_eq!(comparison.verdict(), Verdict::Inconclusive);
}

#[test]
fn the_largest_absolute_growth_is_named_first() {
    let comparison = compare(
        "main;large 90000\nmain;small 5000\nmain;gone 50000\n",
        "main;large 99000\nmain;small 25000\nmain;gone 10000\n",
    );
    assert!(comparison.headline().starts_with("Regressed: small +400.0%, large"));
}

#[test]
fn a_budget_overrides_the_limit_and_the_floor() {
    let base = "main;big 900000\nmain;loose(int) 95000\nmain;tiny 5000\n";
    let new = "main;big 900000\nmain;loose(int) 110000\nmain;tiny 8000\n";
    assert_eq!(named(&compare(base, new), Verdict::Regressed), ["loose(int)"]);
    let budgets =
        vec![("loose".into(), Budget::Growth(30.0)), ("tiny".into(), Budget::Growth(50.0))];
    let comparison = compare_under(&Limits { budgets, ..gate() }, base, new);
    assert_eq!(named(&comparison, Verdict::Regressed), ["tiny"]);
    let budgets = vec![("big".into(), Budget::Growth(1.0))];
    let comparison = compare_under(&Limits { budgets, ..Limits::default() }, base, new);
    assert_eq!(comparison.verdict(), Verdict::Unchanged);
}

#[test]
fn a_budget_that_cannot_be_checked_is_refused() {
    let refusal = |name: &str, budget| {
        let limits = Limits { budgets: vec![(name.into(), budget)], ..gate() };
        Comparison::new(runs_of(&["parse 9\n"], &["parse 9\n"]), &limits).err().unwrap().to_string()
    };
    assert!(refusal("prase", Budget::Growth(1.0)).ends_with("nearest: parse"));
    assert!(refusal("parse", Budget::Time(Duration::from_secs(1))).contains("not time"));
}
