//! Versions of runtimes that Debian 12 does not have. `scripts/test-matrix` runs these.

use crate::support::Scratch;
use crate::{OWN_TMP, assert_whole, profile};

#[test]
fn python_functions_stand_between_the_interpreters_frames() {
    // The stubs of the first keep no frame pointer, and those of the second do.
    for python in ["python3.12", "python3.15"] {
        let folded = profile("true", &format!("{OWN_TMP} {python} -X perf parse.py 12"));
        let stack = ";Py_BytesMain;.*;py::work:[^;]*;_PyEval_EvalFrameDefault;.*;py::count_nodes:";
        assert_whole(&folded, stack, 0.5);
        assert_eq!(folded.weight(";py::work:.*;py::work:|;py::[^;]*;py::"), 0, "{python}");
    }
}

#[test]
fn a_chain_of_frame_pointers_passes_through_pythons_stubs() {
    let record = format!("pcollect --call-graph fp -- {OWN_TMP} python3.15 -X perf parse.py 6");
    let folded = Scratch::new().folded(&format!("{record} | psym | pfold"));
    folded.assert_share(";py::work:.*;py::count_nodes:", 0.3);
}

#[test]
fn python_without_its_flag_is_told_the_flag() {
    let said = Scratch::new().run("pcollect -- python3.12 parse.py 3 | psym > /dev/null").stderr;
    assert!(said.contains("`-X perf`"), "{said}");
}
