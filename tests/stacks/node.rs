//! JavaScript's own frames, from a Node that was started with no flag for them.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::scripts::{assert_shares_agree, assert_sides_apart, for_versions, having, line_of};
use crate::support::{Folded, Scratch};
use crate::{OWN_TMP, assert_whole};

const SHAPES: &str = include_str!("../workloads/shapes.js");
const NO_INLINING: &str = "--no-turbo-inlining";
const BASELINE: &str = "--no-opt --sparkplug --always-sparkplug";
/// The least share of a short run that has all its names. A recorder that is held up leaves some out.
const NAMED: f64 = 0.9;

fn profile(command: &str) -> Folded {
    Scratch::new().folded(&format!("pcollect -F 1999 -- {command} | psym | pfold"))
}

/// A pattern for the frames of these functions of shapes.js, each calling the next.
fn chain(functions: &str) -> String {
    functions.split(' ').map(|name| format!(r";{name} \(shapes\.js\)")).collect()
}

#[track_caller]
fn assert_sides(folded: &Folded) {
    assert_sides_apart(folded);
    let in_driver = having(folded, r";driver \(|_inner|_outer");
    let stack =
        r";node::Start.*;driver \(sides\.js\);\w+_outer \(sides\.js\);\w+_inner \(sides\.js\)";
    assert_whole(&in_driver, stack, 0.9);
    in_driver.assert_share("left_inner", 0.25);
    in_driver.assert_share("right_inner", 0.25);
    assert_whole(folded, "", 0.95);
}

/// The program, with no inlining by Maglev, which records none of it.
fn exact(node: &str) -> &str {
    if node == "node24" { "node24 --no-maglev-inlining" } else { node }
}

fn every_tier(node: &str) {
    let maglev = (node == "node24").then_some("--no-turbofan");
    for flags in ["", "--jitless", BASELINE].into_iter().chain(maglev) {
        assert_sides(&profile(&format!("{} {flags} sides.js 0.3", exact(node))));
    }
}

fn tiny_calls_keep_their_callers(node: &str) {
    let node = exact(node);
    for flags in [NO_INLINING, "--jitless"] {
        let folded = profile(&format!("{node} {flags} shapes.js calls 0.3"));
        let colors = having(&folded, r";(red|green) \(");
        let right = format!("{}|{}", chain("calls callRed red"), chain("calls callGreen green"));
        assert_whole(&colors, &format!(";node::Start.*({right})"), 0.97);
        let (red, green) = (r";(callRed|red) \(", r";(callGreen|green) \(");
        assert_eq!(folded.weight(&format!("{red}.*{green}|{green}.*{red}")), 0, "{folded:?}");
    }
}

fn a_baseline_function_has_its_caller_before_its_prologue(node: &str) {
    let record = format!("pcollect -F 9999 -- {} {BASELINE} tiny.js 1.5", exact(node));
    let script = format!("sed s/3000/3/ sides.js > tiny.js && {record} | psym | pfold");
    assert_sides_apart(&having(&Scratch::new().folded(&script), "_inner"));
}

/// V8 moves the return address to add missing arguments, and to drop extra ones.
fn calls_with_other_argument_counts_keep_their_callers(node: &str) {
    for flags in [NO_INLINING, "--jitless", BASELINE] {
        let record = format!("pcollect -F 9999 -- {} {flags} arguments.js 0.4", exact(node));
        let folded = having(
            &Scratch::new().folded(&format!("{record} | psym | pfold")),
            r";run \(|_inner|_outer",
        );
        assert_sides_apart(&folded);
        assert_whole(&folded, ";node::Start", 0.98);
        // On a busy machine, `run` can be unnamed for a while.
        let orphans = having(&folded, r";run \(").share(r";run \(arguments\.js\);[^;(\[]*$");
        assert!(orphans < 0.003, "{flags}: a builtin lacks its caller in {orphans}");
    }
}

/// Distributions strip the names of V8's builtins, which have no unwind tables either.
#[test]
fn a_stripped_build_has_whole_stacks_too() {
    let scratch = Scratch::new();
    scratch.ok("strip -o stripped $(which node)");
    calls_with_other_argument_counts_keep_their_callers(
        &scratch.path("stripped").to_string_lossy(),
    );
}

fn young_closures_keep_their_names(node: &str) {
    let folded =
        profile(&format!("{node} --jitless --max-semi-space-size=1 shapes.js closures 0.4"));
    let right = format!("{}|{}", chain("runEven even spin"), chain("runOdd odd spin"));
    assert_whole(&having(&folded, r";spin \("), &right, NAMED);
    assert_eq!(folded.weight(r"runEven.*;odd |runOdd.*;even "), 0);
}

fn async_functions_and_workers(node: &str) {
    let node = exact(node);
    let folded = profile(&format!("{node} shapes.js awaited 0.2"));
    assert_whole(&having(&folded, r";spin \("), &chain("awaited spin"), NAMED);
    let folded = profile(&format!("{node} shapes.js worker 0.2"));
    let stack = format!(";start_thread;.*{}", chain("repeat inWorker spin"));
    assert_whole(&having(&folded, r";spin \("), &stack, NAMED);
}

fn a_worker_has_its_names_until_it_ends(node: &str) {
    let record = format!("pcollect -F 1999 -- {node} --jitless shapes.js ending 0.1");
    let all = Scratch::new().folded(&format!("{record} | psym | pfold --all-frames"));
    having(&all, "ArrayReduceRight.*Handler$").assert_share(r";repeat \(shapes\.js\)", 0.97);
}

fn an_add_on_stands_between_its_caller_and_its_callback(node: &str) {
    let node = exact(node);
    let scratch = Scratch::new();
    scratch.ok("$CC -shared -fPIC addon.c -o addon.node");
    let folded =
        scratch.folded(&format!("pcollect -F 1999 -- {node} shapes.js addon 0.3 | psym | pfold"));
    let outer = format!(";node::Start.*{}", chain("throughAddon"));
    assert_whole(&having(&folded, ";in_c"), &format!("{outer};(.*;)?down;in_c"), NAMED);
    assert_whole(
        &having(&folded, r";spin \("),
        &format!("{outer};down{}", chain("up spin")),
        NAMED,
    );
}

fn moved_and_freed_code_lends_its_name_to_no_other(node: &str) {
    let node = exact(node);
    let flags = "--expose-gc --compact-on-every-full-gc --no-turbo-inlining";
    let folded = profile(&format!("{node} {flags} shapes.js churn 1"));
    let inner = having(&folded, r";inner_\d");
    let pair = regex::Regex::new(r"outer_(\d+);inner_(\d+)").unwrap();
    for (stack, _) in &inner.0 {
        assert!(pair.captures(stack).is_none_or(|it| it[1] == it[2]), "{stack}");
    }
    assert_whole(&inner, r";churn \(shapes\.js\);outer_\d+;inner_\d+", 0.25);
}

fn freed_code_lends_no_name_when_the_recorder_is_held_up_until_the_end(node: &str) {
    let command = format!("{node} --expose-gc {BASELINE} successors.js $PPID; kill -CONT $PPID");
    let folded = profile(&format!("sh -c '{command}'"));
    let later = having(&folded, "^later;");
    assert!(later.total() > 20 && later.weight(";early") == 0, "{later:?}");
}

fn a_deoptimised_frame_keeps_its_callers(node: &str) {
    let record = format!("pcollect -- {node} --allow-natives-syntax shapes.js deoptimised 0.2");
    let all = Scratch::new().folded(&format!("{record} | psym | pfold --all-frames"));
    let stack = r";node::Start.*;deoptimised .*;optimised \(shapes\.js\);Builtins_\w*EnterAt";
    assert_whole(&having(&all, r";spin \("), stack, NAMED);
}

fn every_tier_has_its_lines(node: &str) {
    let node = exact(node);
    let [call, work] = ["x = medium(x)", "function medium"].map(|text| line_of(SHAPES, text));
    let stack = format!(r";shares \(shapes\.js:{call}\);medium \(shapes\.js:{work}\);spin ");
    for flags in ["", "--jitless", BASELINE] {
        let record = format!("pcollect -F 1999 -- {node} {flags} shapes.js shares 0.3");
        let folded = Scratch::new().folded(&format!("{record} | psym | pfold --lines"));
        having(&folded, ";medium [^;]*;spin ").assert_share(&stack, 0.97);
    }
}

fn agrees_with_cpu_prof(node: &str) {
    let node = exact(node);
    let scratch = Scratch::new();
    let flags = "--no-turbo-inlining --cpu-prof --cpu-prof-name=own.json --cpu-prof-interval=2000";
    let record = format!("pcollect -- {node} {flags} shapes.js shares 1.2");
    let ours = scratch.folded(&format!("{record} | psym | pfold"));
    let ours = ours.0.iter().map(|(stack, weight)| {
        let names = stack.split(';').filter_map(|frame| frame.strip_suffix(" (shapes.js)"));
        (names.filter(|&name| name != "<anonymous>").map(String::from).collect(), *weight)
    });
    let profile = scratch.json("cat own.json");
    let nodes = profile["nodes"].as_array().unwrap();
    let mut stacks = BTreeMap::<u64, Vec<String>>::new();
    for node in nodes {
        let (frame, stack) =
            (&node["callFrame"], stacks.entry(node["id"].as_u64().unwrap()).or_default());
        let name = frame["functionName"].as_str().filter(|name| !name.is_empty());
        stack.extend(
            name.filter(|_| frame["url"].as_str().unwrap().ends_with("shapes.js"))
                .map(String::from),
        );
        let stack = stack.clone();
        let children = node["children"].as_array().into_iter().flatten().filter_map(Value::as_u64);
        stacks.extend(children.map(|child| (child, stack.clone())));
    }
    let theirs = profile["samples"].as_array().unwrap().iter();
    assert_shares_agree(ours, theirs.map(|id| (stacks[&id.as_u64().unwrap()].clone(), 1)));
}

for_versions!(node [node18 node22 node24]: every_tier tiny_calls_keep_their_callers young_closures_keep_their_names
    a_deoptimised_frame_keeps_its_callers async_functions_and_workers an_add_on_stands_between_its_caller_and_its_callback
    moved_and_freed_code_lends_its_name_to_no_other every_tier_has_its_lines agrees_with_cpu_prof
    a_worker_has_its_names_until_it_ends a_baseline_function_has_its_caller_before_its_prologue
    calls_with_other_argument_counts_keep_their_callers
    freed_code_lends_no_name_when_the_recorder_is_held_up_until_the_end);

#[test]
fn an_ordinary_user_needs_no_pause() {
    let scratch = Scratch::new();
    let script = scratch.as_nobody("pcollect -F 1999 -- node sides.js 0.5 | psym | pfold");
    assert_sides(&scratch.folded(&script));
}

#[test]
fn a_running_process_is_named_too() {
    let start = "node sides.js 60 & trap \"kill $!\" EXIT; \
                 until (($(cut -d ' ' -f 14 /proc/$!/stat) > 20)); do sleep 0.05; done";
    let record = "pcollect -F 1999 -p $! --duration 500ms | psym | pfold";
    assert_sides(&Scratch::new().folded(&format!("{start}; {record}")));
}

#[test]
fn a_deep_stack_is_whole() {
    let folded = having(&profile("node shapes.js deep 0.3"), r";spin \(");
    let is_whole =
        |stack: &str| !stack.contains("[truncated]") && stack.matches(";descend ").count() == 3001;
    let whole: u64 = folded.0.iter().filter(|it| is_whole(&it.0)).map(|it| it.1).sum();
    assert!(whole * 100 >= folded.total() * 97, "{whole} of {}", folded.total());
}

#[test]
fn a_module_is_named_by_its_file() {
    let run = "cp sides.js 'my sides.mjs' && pcollect -- node 'my sides.mjs' 0.3 | psym | pfold";
    having(&Scratch::new().folded(run), "_inner").assert_share(r";driver \(my sides\.mjs\)", 0.97);
}

#[test]
fn a_reader_that_waits_until_the_end_costs_no_names() {
    let scratch = Scratch::new();
    // The pipe is full from the start, however far `pcollect` enlarges it.
    let fill = "import fcntl, os; os.write(1, bytes(fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 1 << 20)))";
    assert_sides(&scratch.folded(&format!(
        "(python3 -c '{fill}'; pcollect -- sh -c 'node {NO_INLINING} sides.js 0.5; : >through') \
         | (until [ -e through ]; do sleep 0.05; done; tail -c +1048577) | psym | pfold"
    )));
}

#[test]
fn the_old_flags_add_nothing_twice() {
    for flags in ["--perf-basic-prof", "--perf-prof --no-opt --no-sparkplug"] {
        let node = format!("node {flags} --interpreted-frames-native-stack {NO_INLINING}");
        let folded = profile(&format!("{OWN_TMP} {node} sides.js 0.4"));
        assert_sides(&folded);
        let twice = r"\bdriver\b.*\bdriver\b|(left|right)_inner.*(left|right)_inner";
        assert_eq!(folded.weight(twice), 0, "{folded:?}");
    }
}
