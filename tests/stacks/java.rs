//! Java's own frames, from a JVM that was started with no flag for them.

use std::sync::OnceLock;

use crate::scripts::{assert_shares_agree, assert_sides_apart, for_versions, having, line_of};
use crate::support::{Folded, Scratch};
use crate::{OWN_TMP, assert_whole};

/// A folder with the workloads' classes, which are compiled once.
pub(crate) fn with_classes() -> Scratch {
    static CLASSES: OnceLock<Vec<u8>> = OnceLock::new();
    let archive = CLASSES.get_or_init(|| {
        let scratch = Scratch::new();
        scratch.ok("javac -J-XX:TieredStopAtLevel=1 --release 11 Sides.java Shapes.java \
                    && $CC -shared -fPIC jni.c -o jni.so && tar -cf classes.tar *.class jni.so");
        scratch.read("classes.tar")
    });
    let scratch = Scratch::new();
    scratch.write("classes.tar", archive);
    scratch.ok("tar -xf classes.tar");
    scratch
}

fn profile(command: &str) -> Folded {
    with_classes().folded(&format!("pcollect -F 1999 -- {command} | psym | pfold"))
}

const CHAIN: &str =
    r";JavaMain;.*;Sides\.main;Sides\.driver;Sides\.(left|right)_outer;Sides\.\w+_inner";

#[track_caller]
fn assert_sides(folded: &Folded) {
    assert_sides_apart(folded);
    let in_driver = having(folded, r"Sides\.(driver|left|right)");
    // HotSpot's tables give some instructions of an inlined call to its caller.
    assert_whole(&in_driver, CHAIN.trim_end_matches(r";Sides\.\w+_inner"), 0.9);
    in_driver.assert_share("left_inner", 0.15);
    in_driver.assert_share("right_inner", 0.15);
    assert_whole(folded, "", 0.97);
}

fn every_tier(java: &str) {
    for flags in ["", "-XX:-Inline", "-Xint", "-XX:TieredStopAtLevel=1"] {
        let folded = profile(&format!("{java} {flags} Sides 0.4"));
        assert_sides(&folded);
        if ["-XX:-Inline", "-Xint"].contains(&flags) {
            assert_whole(&having(&folded, r"Sides\.(driver|left|right)"), CHAIN, 0.9);
        }
        if flags.contains("TieredStopAtLevel") {
            // C1 inlines both calls, and ends each loop with instructions that have no position.
            having(&folded, r"Sides\.\w+_outer").assert_share(r"Sides\.\w+_inner", 0.95);
        }
    }
}

fn stubs_and_prologues_under_each_collector(java: &str) {
    let zgc = "-XX:+UnlockExperimentalVMOptions -XX:+UseZGC";
    for flags in ["-XX:+UseG1GC", "-XX:+UseParallelGC", zgc, "-Xint"] {
        let folded = profile(&format!("{java} -Xmx64m -XX:-Inline {flags} Shapes calls 0.5"));
        let colors = having(&folded, r"Shapes\$(Red|Green|Blue)\.[a-z]");
        let callers = r";Shapes\.main;Shapes\.repeat;Shapes\$\$Lambda\.run;Shapes\.calls";
        let right = [r"Red\.outer(;Shapes\$Red\.red", r"Green\.outer(;Shapes\$Green\.green"]
            .into_iter()
            .chain([r"Blue\.outer(;Shapes\$Blue\.blue"])
            .map(|chain| format!(r"{callers};Shapes\${chain})?(;[^;]*[^;\w][^;]*)*"));
        let (right, cut) = (right.collect::<Vec<_>>().join("|"), colors.weight(r"\[truncated\]"));
        assert_eq!(colors.weight(&right) + cut, colors.total(), "{flags}: {colors:?}");
        let crossed = r"\$Red.*\$(Green|Blue)|\$Green.*\$(Red|Blue)|\$Blue.*\$(Red|Green)";
        assert_eq!(colors.weight(crossed), 0, "{flags}: {colors:?}");
        assert_whole(&folded, "", 0.96);
    }
}

/// Without inlining, C1's code reaches the stub through the interpreter.
fn a_math_stub_has_its_compiled_caller(java: &str) {
    let folded = profile(&format!("{java} -XX:-Inline -XX:TieredStopAtLevel=1 Shapes sines 0.3"));
    assert_whole(&having(&folded, ";(libmSin|dsin)$"), r";JavaMain;.*;Shapes\.sines;\w+$", 0.95);
}

fn jni_in_both_directions(java: &str) {
    // In the second, the native method has a compiled wrapper.
    for flags in ["-Xint", "-Xbatch -XX:CompileThresholdScaling=0.01"] {
        let folded = profile(&format!("{java} {flags} Shapes jni 0.4"));
        let down = r";JavaMain;.*;Shapes\.jni;Shapes\.down;Java_Shapes_down";
        assert_whole(&having(&folded, ";in_c"), &format!("{down};in_c"), 0.97);
        assert_whole(&having(&folded, r"Shapes\.up"), &format!(r"{down};Shapes\.up"), 0.97);
    }
}

fn a_deoptimised_frame_keeps_its_line(java: &str) {
    let flags = "-Xbatch -XX:-TieredCompilation -XX:CompileCommand=quiet \
                 -XX:CompileCommand=dontinline,Shapes::invalidate";
    let command = format!("pcollect -- {java} {flags} Shapes deoptimised 0.3 | psym");
    let folded = with_classes().folded(&format!("{command} | pfold --lines"));
    let line = line_of(include_str!("../workloads/Shapes.java"), "static int compiled");
    let stack = format!(r";JavaMain;.*;Shapes\.compiled[^;]*:{line}\)?;Shapes\.invalidate");
    assert_whole(&having(&folded, r"Shapes\.spin"), &stack, 0.97);
}

fn an_unloaded_class_lends_its_name_to_no_other(java: &str) {
    let run = format!("pcollect -F 1999 -- {java} -XX:+UseSerialGC Shapes unloading 2.5");
    let scratch = with_classes();
    scratch.ok(&format!("{run} | psym -o named"));
    for (own, other) in [(0, 1), (1, 0)] {
        let folded = scratch.folded(&format!("pfold --comm loader{own} named"));
        assert_eq!(folded.weight(&format!("Plugin{other}")), 0, "{folded:?}");
        // A recorder that is held up names nothing that may have been unloaded meanwhile.
        assert_whole(
            &folded,
            &format!(r"Thread\.run;.*Plugin{own}\.run;Shapes\$Plugin{own}\.work"),
            0.25,
        );
    }
}

fn an_unloaded_class_lends_no_name_when_the_recorder_is_held_up_until_the_end(java: &str) {
    let stop = r#"grep -qF "GC(3)"; kill -STOP $PPID; cat >/dev/null"#;
    let run = format!("{java} -XX:+UseSerialGC -Xlog:gc Shapes unloading 1");
    let folded = profile(&format!("sh -c '{run} | ({stop}); kill -CONT $PPID'"));
    let loaders = having(&folded, "^loader");
    assert!(loaders.total() > 100, "{folded:?}");
    assert_eq!(loaders.weight("^loader0;.*Plugin1|^loader1;.*Plugin0"), 0, "{loaders:?}");
}

fn agrees_with_flight_recorder(java: &str) {
    let scratch = with_classes();
    let settings = r#"<configuration version="2.0"><event name="jdk.ExecutionSample">
        <setting name="enabled">true</setting><setting name="period">2 ms</setting></event></configuration>"#;
    scratch.write("samples.jfc", settings);
    let flags = "-XX:-Inline -XX:StartFlightRecording=settings=samples.jfc,filename=run.jfr";
    let record = format!("pcollect -- {java} {flags} Shapes shares 1.5");
    let ours = scratch.folded(&format!("{record} | psym | pfold --lines"));
    let print = "-XX:TieredStopAtLevel=1 -m jdk.jfr/jdk.jfr.internal.tool.Main print";
    let theirs =
        scratch.ok(&format!("{java} {print} --stack-depth 64 --events ExecutionSample run.jfr"));
    // JFR's printer leaves out the classes of lambdas in some versions.
    let frames = |text: &str, pattern: &str| -> Vec<_> {
        let pattern = regex::Regex::new(pattern).unwrap();
        pattern.captures_iter(text).map(|it| format!("{}:{}", &it[1], &it[2])).collect()
    };
    let ours = ours.0.iter().map(|(it, weight)| (frames(it, r"(Shapes\.\w+)[^;]*:(\d+)"), *weight));
    let theirs = theirs.split("jdk.ExecutionSample").map(|event| {
        (frames(event, r"(Shapes\.\w+)\(.*\) line: (\d+)").into_iter().rev().collect(), 1)
    });
    assert_shares_agree(ours, theirs);
}

for_versions!(java [java11 java21 java25]: every_tier stubs_and_prologues_under_each_collector
    a_math_stub_has_its_compiled_caller jni_in_both_directions a_deoptimised_frame_keeps_its_line
    an_unloaded_class_lends_its_name_to_no_other agrees_with_flight_recorder
    an_unloaded_class_lends_no_name_when_the_recorder_is_held_up_until_the_end);

mod newer {
    mod matrix {
        use super::super::*;

        #[test]
        fn a_virtual_thread_stands_on_its_carrier() {
            for java in ["java21", "java25"] {
                let folded = profile(&format!("{java} Shapes virtual 0.3"));
                let carrier =
                    r";start_thread;.*ForkJoinWorkerThread\.run;.*Continuation\.enterSpecial";
                let mounted = having(&folded, r"Shapes\.mounted;");
                assert_whole(&mounted, &format!(r"{carrier};.*;Shapes\.mounted;"), 0.95);
                // Once it has yielded, most of its frames stay in the heap.
                let resumed = having(&folded, r"Shapes\.resumed;");
                resumed.assert_share(r";(Shapes\.parked;){51}|^[^;]*;\[truncated\];", 1.0);
            }
        }
    }
}

#[test]
fn an_ordinary_user_needs_no_pause() {
    let scratch = with_classes();
    let script = scratch.as_nobody("pcollect -F 1999 -- java Sides 0.5 | psym | pfold");
    assert_sides(&scratch.folded(&script));
}

#[test]
fn a_running_process_is_named_too() {
    let start = "java Sides 60 > /dev/null & trap \"kill $!\" EXIT; \
                 until grep -qs Compiler /proc/$!/task/*/comm; do sleep 0.05; done; sleep 0.5";
    let record = "pcollect -F 1999 -p $! --duration 500ms | psym | pfold";
    assert_sides(&with_classes().folded(&format!("{start}; {record}")));
}

#[test]
fn a_deep_stack_is_whole() {
    let stack = r";JavaMain;.*;(Shapes\.descend;){300}";
    let folded =
        having(&profile("java -XX:-Inline Shapes deep 0.3"), r"Shapes\.descend;Shapes\.spin");
    assert_whole(&folded, stack, 0.97);
    let is_right = |stack: &str| {
        stack.contains("[truncated]") || stack.matches("Shapes.descend").count() == 3001
    };
    let wrong = folded.0.iter().filter(|(stack, _)| !is_right(stack));
    assert_eq!(wrong.map(|it| it.0.matches("descend").count()).collect::<Vec<_>>(), [0; 0]);
}

#[test]
fn a_wait_has_its_java_frames() {
    let folded = with_classes().folded("pcollect --off-cpu -- java Shapes nap 0 | psym | pfold");
    let stack = r";JavaMain;.*;Shapes\.nap;[\w.]*LockSupport\.parkNanos;[\w.]*Unsafe\.park;";
    assert_whole(&having(&folded, r"Shapes\.nap;.*\[blocked\]"), stack, 0.99);
}

#[test]
fn the_old_flags_add_nothing_twice() {
    let flags = "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
    let folded = profile(&format!("{OWN_TMP} java {flags} -XX:-Inline Sides 0.4"));
    assert_sides(&folded);
    assert_eq!(
        folded.weight(r"Sides\.driver.*Sides\.driver|Sides\.\w+_inner.*Sides"),
        0,
        "{folded:?}"
    );
}

#[test]
fn the_machines_own_frames_between_two_methods_are_hidden() {
    let scratch = with_classes();
    let run = "pcollect -- java Shapes jni 0.3 | psym -o named";
    let advice = scratch.run(run).stderr;
    assert!(!advice.contains("-XX:") && !advice.contains("perf map"), "{advice}");
    let all = having(&scratch.folded("pfold --all-frames named"), r"Shapes\.up");
    all.assert_share(r";Java_Shapes_down;jni_CallStaticIntMethod;.*;call_stub;Shapes\.up", 0.97);
}

#[test]
fn a_machine_that_cannot_be_read_costs_only_its_own_frames() {
    let scratch = Scratch::new();
    let run = scratch.run("$CC -rdynamic impostor.c -o w && pcollect -- ./w | psym | pfold");
    assert!(run.stderr.contains("only HotSpot 11 to 25 can be read"), "{}", run.stderr);
    assert_whole(&Folded::parse(&run.stdout), ";main;JNI_CreateJavaVM", 0.9);
}
