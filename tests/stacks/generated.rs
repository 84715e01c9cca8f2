//! Generated code without a frame pointer, and perf maps whose addresses are reused.

use crate::known::cases;
use crate::support::{Folded, Scratch};
use crate::{OWN_TMP, assert_whole, profile, profile_with};

const GREP: &str = "sh -c \"grep -cP '(a|b)*(ab){3}[cd]' lines; true\"";
const LINES: &str = "yes $(printf 'ab%.0s' $(seq 40)) | head -n 100000 > lines; true";
const PHP: &str = "php -d opcache.enable_cli=1 -d opcache.jit_buffer_size=16M \
                   -d opcache.file_update_protection=0";

cases! {
    frameless: "$CC frameless.c -o w", &format!("{OWN_TMP} ./w"),
        r";_start;.*;main;outer;generated", 0.9;
    frameless_below_frame_pointers: "$CC -fno-omit-frame-pointer generated.c -o w", "./w",
        r";_start;.*;main;\[jit\]", 0.9;
    pcre_s_jit: LINES, GREP, r"__libc_start_main;.*pcre2_match.*;RegExp", 0.8;
}

#[test]
fn an_ordinary_user_gets_the_callers_too() {
    let scratch = Scratch::new();
    scratch.ok("$CC generated.c -o w");
    let folded = scratch.folded(&scratch.as_nobody("pcollect -- ./w | psym | pfold"));
    assert_whole(&folded, r";_start;.*;main;\[jit\]", 0.8);
}

#[test]
fn a_frameless_leaf_keeps_its_caller_in_a_chain() {
    let build = "$CC -fno-omit-frame-pointer -momit-leaf-frame-pointer generated.c -o w";
    assert_whole(&profile_with("--call-graph fp", build, "./w"), r";main;\[jit\]", 0.9);
}

#[test]
fn php_s_jit() {
    for mode in ["tracing", "function"] {
        let folded = profile("true", &format!("{PHP} -d opcache.jit={mode} loops.php"));
        let whole = folded.weight(r"^php;_start;.*;zend_execute;.*;work \(");
        assert!(whole > 100 && whole * 100 >= folded.weight(r"loops\.php|\[") * 90, "{folded:?}");
    }
}

#[test]
fn php_s_regular_expressions_are_told_from_its_own_generated_code() {
    let build = r#"echo '<?php function work($text) { for ($i = 0; $i < 99; $i++) $i += $i & 1;
        preg_match("/(a|b)*(ab){3}[cd]/", $text); }
        for ($n = 0; $n < 20000; $n++) work(str_repeat("ab", 40) . " c");' >w.php"#;
    let folded = profile(build, &format!("{PHP} -d opcache.jit=function w.php"));
    let all = folded.weight("pcre2_jit_match[^;]*;");
    let named = folded.weight(r";work \(w\.php\);.*pcre2_jit_match[^;]*;RegExp");
    assert!(all > 50 && named * 100 >= all * 90, "{folded:?}");
    assert_eq!(folded.weight("RegExp"), folded.weight("pcre2_jit_match.*RegExp"));
}

#[test]
fn v8_s_baseline_functions_keep_their_callers_in_their_prologues() {
    let node = "node --no-opt --always-sparkplug --perf-basic-prof calls.js 40";
    let folded = profile_with("-F 4999", "true", &format!("{OWN_TMP} {node}"));
    for (caller, callee) in [("outer", "middle"), ("middle", "leaf")] {
        let all = folded.weight(&format!(r"\b{callee} "));
        let right = folded.weight(&format!(r"\b{caller} [^;]*;[^;]*\b{callee} "));
        assert!(all > 100 && right * 100 >= all * 99, "{callee}: {right} of {all}");
    }
}

#[test]
fn a_map_that_is_written_at_exit_does_not_name_the_code_that_was_there_before() {
    let folded = profile("$CC replaced.c -o w", &format!("{OWN_TMP} ./w"));
    assert_whole(&folded, r";main;first(;compile_and_run)?;\[jit\]", 0.2);
    assert_whole(&folded, ";main;second(;compile_and_run)?;second_jitted", 0.2);
    assert_eq!(folded.weight(";first;.*second_jitted"), 0);
}

#[test]
fn java_s_map_does_not_name_the_methods_of_an_unloaded_class() {
    let flags = "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
                 -XX:-SegmentedCodeCache -XX:SweeperThreshold=0.0001";
    let folded = profile("javac Reuse.java", &format!("{OWN_TMP} java {flags} Reuse"));
    folded.assert_share("^first;", 0.15);
    folded.assert_share(r"^second;.*Reuse\$B", 0.15);
    assert_eq!(folded.weight(r"^first;.*(\$B|onlyB)"), 0, "{folded:?}");
}

/// The weights of the stacks in which `inner_N` has `outer_N` as its caller, and another named one.
fn right_and_wrong_callers(folded: &Folded) -> [u64; 2] {
    let pair = regex::Regex::new(r"(inner|outer)_(\d+)[^;]*;[^;]*(inner|outer)_(\d+)").unwrap();
    let mut weights = [0; 2];
    for (stack, weight) in &folded.0 {
        if let Some((_, [caller, n, callee, m])) = pair.captures(stack).map(|it| it.extract()) {
            weights[usize::from((caller, callee, n) != ("outer", "inner", m))] += weight;
        }
    }
    weights
}

#[test]
fn node_s_map_gives_no_impossible_caller_when_addresses_are_reused() {
    let node =
        "node --expose-gc --no-turbo-inlining --always-sparkplug --perf-basic-prof reuse.js 2";
    let scratch = Scratch::new();
    scratch.write(
        "both.sh",
        format!(
            "pcollect -- perf record -q -F 999 -g -o perf.data {node} | psym | pfold > live && psym perf.data | pfold"
        ),
    );
    let saved = scratch.folded(&format!("{OWN_TMP} sh both.sh"));
    let [right, wrong] = right_and_wrong_callers(&scratch.folded("cat live"));
    assert!(right > 10 && wrong == 0, "{right} right, {wrong} wrong");
    assert_eq!(right_and_wrong_callers(&saved)[1], 0);
}
