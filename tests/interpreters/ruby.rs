//! Ruby's frames, beside its own `caller_locations`.

use crate::support::{Scratch, project};
use crate::{
    assert_none, assert_own_account, assert_sides, assert_sides_apart, line_of, only, profile,
};

const RUBY: &str = "/usr/bin/ruby";

#[track_caller]
fn assert_shapes(scratch: &Scratch, record: &str) {
    scratch.ok(&format!("{record} --disable-gems shapes.rb 2> said | psym > named"));
    // Only 3.4 names classes itself, and has its own label for `eval`. Ruby gives a method in C the line of its caller.
    let class = regex::Regex::new(r"[A-Z][\w:]*[#.]").unwrap();
    let same = |stack: &str| {
        let frames = class.replace_all(stack, "").replace("<compiled>", "long");
        let frames = frames.split(';').map(|frame| match frame.split_once(':') {
            Some((name @ ("new" | "each_slice" | "each" | "eval"), _)) => name,
            _ => frame,
        });
        frames.collect::<Vec<_>>().join(";")
    };
    assert_own_account(scratch, &scratch.ok("grep -v '^pcollect' said"), same);
    let folded = scratch.folded("pfold --lines --function spin named");
    let hot = line_of(scratch, "shapes.rb", "# the hot line");
    folded.assert_share(&format!(r"spin \(shapes\.rb:{hot}\)"), 0.3);
    let area = only(&folded, "area ");
    area.assert_share(r";__libc_start_main[ ;].*;<main> \(shapes\.rb:\d+\);", 0.95);
    for name in
        ["Shapes::Shape#area", "block in Shapes::Shape.each", "Shapes::Mixin#mixed", "Class#new"]
    {
        assert!(folded.weight(&format!(";{name}[ ;]")) > 0, "{name}");
    }
}

pub(crate) fn assert_version(ruby: &str) {
    let scratch = Scratch::new();
    assert_shapes(&scratch, &format!("pcollect -- {ruby}"));
    assert_sides(&profile(&scratch, &format!("-F 9999 -- {ruby} --disable-gems sides.rb 0.5"), ""));
    // These two are built without YJIT.
    if !["ruby3.2", "ruby-trixie"].contains(&ruby) {
        let command = format!("-F 4999 -- {ruby} --disable-gems --yjit sides.rb 0.4");
        let compiled = only(&profile(&scratch, &command, ""), "driver");
        compiled.assert_share("driver.*(left_outer.*left_inner|right_outer.*right_inner)", 0.8);
        assert_sides_apart(&compiled);
        assert_none(&compiled, r"\[jit\]");
        assert_no_stale_frame(&scratch, ruby);
        assert_whole_while_compiling(&scratch, ruby);
    }
    assert_class_names(&scratch, ruby);
}

/// 3.1's YJIT makes a frame the innermost while it still holds an earlier call.
fn assert_no_stale_frame(scratch: &Scratch, ruby: &str) {
    let command = format!("-F 9999 -- {ruby} --disable-gems --yjit uneven_sides.rb 0.4");
    let folded = only(&profile(scratch, &command, ""), r"driver|\[jit\]");
    folded.assert_share("driver", 0.995);
    folded.assert_share("calls_c[^;]*;Integer#gcd", 0.05);
    assert_sides_apart(&folded);
    assert_none(&folded, "(_outer|driver)[^;]*;Integer#gcd");
}

/// YJIT's code calls its compiler, and then jumps to the result: no instruction leads to a return.
fn assert_whole_while_compiling(scratch: &Scratch, ruby: &str) {
    scratch.write(
        "fresh.rb",
        r#"sleep 0.1; 300.times { |n| eval "def m#{n}(x) = x.odd? ? [x].map { _1 + 1 } : x.to_s; 4.times { m#{n}(_1) }" }"#,
    );
    let command = format!("-F 4999 -- {ruby} --disable-gems --yjit-call-threshold=1 fresh.rb");
    let folded = profile(scratch, &command, "--all-frames");
    let compiling = only(&folded, "Kernel#eval;.*mprotect");
    assert!(compiling.total() > 20, "{folded:?}");
    // A stripped build has no name for the eval loop.
    let (_, inside) = compiling.0[0].0.split_once("Kernel#eval;").unwrap();
    let eval_loop = regex::escape(inside.split(';').next().unwrap());
    compiling.assert_share(&format!(r"^[^;]*;_start;.*\);{eval_loop};[^()]*mprotect"), 0.95);
}

/// Up to 3.2 a class's name is one of its instance variables, and not always the first.
fn assert_class_names(scratch: &Scratch, ruby: &str) {
    scratch.write(
        "late.rb",
        "def make = Class.new { @text = 'Wrong'; def work = 1_000_000.times { |n| n * n } }
         Late = make; 30.times { |n| Late.instance_variable_set(\"@v#{n}\", 'Wrong') }
         def Late.run = new.work
         sleep 0.1; Late.run; make.new.work",
    );
    let folded = profile(scratch, &format!("-F 4999 -- {ruby} --disable-gems late.rb"), "");
    assert!(folded.weight(r";Late\.run \(late\.rb\);Late#work ") > 10, "{folded:?}");
    assert!(folded.weight(r";<main> \(late\.rb\);work ") > 10, "{folded:?}");
    assert_none(&folded, "Wrong");
}

pub(crate) fn assert_layout(ruby: &str) {
    let line = Scratch::new().ok(&format!("{ruby} $PROJECT/scripts/ruby-layout"));
    let known = std::fs::read_to_string(project().join("collector/src/runtimes/ruby/layouts.txt"));
    assert!(line.starts_with("3.") && known.unwrap().contains(&line), "{line}");
}

#[test]
fn every_shape_has_the_stack_that_ruby_gives() {
    assert_version(RUBY);
    assert_layout(RUBY);
}

#[test]
fn for_an_ordinary_user() {
    let scratch = Scratch::new();
    let record = scratch.as_nobody(&format!("pcollect --pause -- {RUBY} \"$@\""));
    assert_shapes(&scratch, &format!("{record} sh"));
}

#[test]
fn a_thread_has_its_whole_stack() {
    let scratch = Scratch::new();
    scratch
        .write("thread.rb", "def work = 6_000_000.times { |n| n * n }\nThread.new { work }.join");
    let folded = profile(&scratch, &format!("-- {RUBY} --disable-gems thread.rb"), "");
    only(&folded, "#work ")
        .assert_share(r"^[^;]*;[^;]*clone[^;]*;start_thread;.*Object#work ", 0.95);
}

#[test]
fn shares_agree_with_stackprof() {
    let scratch = Scratch::new();
    let record = format!("--command-output theirs -- {RUBY} beside_stackprof.rb");
    let ours = profile(&scratch, &record, "--function 'Object#work'");
    let theirs =
        scratch.ok("grep -E '^RDoc::Markdown#_(Doc|Block|Inlines?|BulletList|Para) ' theirs");
    assert!(theirs.lines().count() >= 5, "{theirs}");
    for (method, share) in theirs.lines().filter_map(|line| line.split_once(' ')) {
        let (own, share) = (ours.share(&format!(";{method} ")), share.parse::<f64>().unwrap());
        assert!((own - share).abs() < 0.12, "{method}: {own} and {share}");
    }
}
