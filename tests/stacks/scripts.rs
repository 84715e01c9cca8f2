//! What the tests of Java and of Node share.

use std::collections::BTreeMap;

use crate::support::{CROSSED_SIDES, Folded};

/// Makes a test of each function for the program that Debian has, and for the other versions in the
/// matrix. The function gets the program's name.
macro_rules! for_versions {
    ($debian:ident [$($other:ident)*]: $($test:ident)*) => {
        mod debian {
            $(#[test] fn $test() { super::$test(stringify!($debian)) })*
        }
        for_versions!(@matrix [$($other)*] [$($test)*]);
    };
    (@matrix [$($other:ident)*] $tests:tt) => {
        mod matrix {
            $(mod $other { crate::scripts::for_versions!(@version $other $tests); })*
        }
    };
    (@version $program:ident [$($test:ident)*]) => {
        $(#[test] fn $test() { super::super::$test(stringify!($program)) })*
    };
}
pub(crate) use for_versions;

/// Neither side of the `sides` programs calls the other, and no inner function lacks its caller.
#[track_caller]
pub(crate) fn assert_sides_apart(folded: &Folded) {
    assert_eq!(folded.weight(CROSSED_SIDES), 0, "{folded:?}");
    let inner = folded.weight("(left|right)_inner");
    assert_eq!(inner, folded.weight(r"(_outer|\[truncated\]).*(left|right)_inner"), "{folded:?}");
}

/// The stacks in which `pattern` is found.
#[track_caller]
pub(crate) fn having(folded: &Folded, pattern: &str) -> Folded {
    let regex = regex::Regex::new(pattern).unwrap();
    let chosen = Folded(folded.0.iter().filter(|it| regex.is_match(&it.0)).cloned().collect());
    if chosen.total() < 20 {
        folded.assert_share(pattern, 2.0);
    }
    chosen
}

/// The number of the first line of `source` that has `text`.
pub(crate) fn line_of(source: &str, text: &str) -> usize {
    1 + source.lines().position(|line| line.contains(text)).unwrap()
}

/// Two accounts of one run of the shape `shares` have the same three stacks that end in `spin`, with
/// much the same shares.
#[track_caller]
pub(crate) fn assert_shares_agree(
    ours: impl Iterator<Item = (Vec<String>, u64)>,
    theirs: impl Iterator<Item = (Vec<String>, u64)>,
) {
    let [ours, theirs] = [ours.collect(), theirs.collect()].map(|mut stacks: Vec<_>| {
        stacks.retain(|(stack, _)| stack.last().is_some_and(|leaf| leaf.contains("spin")));
        let total: u64 = stacks.iter().map(|(_, weight)| weight).sum();
        assert!(total >= 100, "only {total} samples");
        let mut shares = BTreeMap::<_, f64>::new();
        for (stack, weight) in stacks {
            *shares.entry(stack).or_default() += weight as f64 / total as f64;
        }
        shares
    });
    assert_eq!(theirs.values().filter(|share| **share > 0.03).count(), 3, "{theirs:#?}");
    for stack in ours.keys().chain(theirs.keys()) {
        let [a, b] = [&ours, &theirs].map(|shares| shares.get(stack).copied().unwrap_or(0.0));
        assert!((a - b).abs() < 0.1 && (b < 0.03 || a > 0.0), "{ours:#?} and {theirs:#?}");
    }
}
