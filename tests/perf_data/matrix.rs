//! A later perf than Debian 12's own. `scripts/test-matrix` runs this.

use crate::support::Scratch;

/// The tests whose result depends on how perf writes its file.
const TESTS: &str = "stacks:: events:: names::the_kernel names::stacks --skip any_thread_count";

#[test]
fn the_other_tests_pass_with_perf_6_12() {
    let (scratch, suite) = (Scratch::new(), std::env::current_exe().unwrap());
    let report = scratch.ok(&format!(
        "mkdir later; ln -s $(command -v perf6.12) later/perf; PATH=$PWD/later:$PATH; perf --version
         PERFPIPE_TOOLS=$(dirname $(command -v psym)) '{}' {TESTS} | tee /dev/stderr",
        suite.display()
    ));
    assert!(report.starts_with("perf version 6.12."), "{report}");
    assert!(report.matches(" ... ok").count() > 10, "{report}");
}
