//! The versions that Debian 12 does not have. `scripts/test-matrix` runs these.

use crate::python::{SHAPES, assert_layout, assert_shapes};
use crate::support::Scratch;
use crate::{assert_none, assert_sides, php, profile, ruby};

fn python(version: &str) {
    let (scratch, python) = (Scratch::new(), format!("python{version}"));
    scratch.ok(&format!("pcollect -- {python} {SHAPES} | psym > named"));
    assert_shapes(&scratch, !["3.9", "3.10"].contains(&version));
    assert_sides(&profile(&scratch, &format!("-F 9999 -- {python} sides.py 0.5"), ""));
    assert_layout(&scratch, &python);
}

macro_rules! pythons {
    ($($name:ident: $version:literal,)*) => {$(
        #[test]
        fn $name() {
            python($version);
        }
    )*};
}

pythons! {
    python_3_9: "3.9",
    python_3_10: "3.10",
    python_3_12: "3.12",
    python_3_13: "3.13",
    python_3_14: "3.14",
    python_3_15: "3.15",
    python_free_threaded_3_13: "3.13t",
    python_free_threaded_3_14: "3.14t",
}

#[test]
fn python_with_x_perf_shows_nothing_twice() {
    // The stubs of the first keep no frame pointer, and those of the second do.
    for python in ["python3.12", "python3.15"] {
        let command =
            format!("-- unshare --mount sh own_tmp.sh {python} -X perf shapes.py 0.2 method");
        let folded = profile(&Scratch::new(), &command, "--function spin");
        folded.assert_share(
            r";_start;.*;method [^;]*;Shape\.__init__ [^;]*;Shape\.area [^;]*;spin ",
            1.0,
        );
        assert_none(&folded, "py::");
    }
}

#[test]
fn python_with_x_perf_shows_no_stub_while_a_function_is_entered_or_left() {
    let scratch = Scratch::new();
    scratch.write("tiny.py", "def tiny(): pass\nfor _ in range(4000000): tiny()");
    for python in ["python3.12", "python3.15"] {
        let command = format!("-F 4999 -- unshare --mount sh own_tmp.sh {python} -X perf tiny.py");
        scratch.ok(&format!("pcollect {command} | psym > named"));
        let folded = scratch.folded("pfold named");
        folded.assert_share(r";<module> \(tiny\.py\);.*tiny \(tiny\.py\)", 0.01);
        assert_none(&folded, r"py::|\[stub\]");
        scratch.folded("pfold --function tiny named").assert_share(r";tiny \(tiny\.py\)", 1.0);
    }
}

#[test]
fn python_in_a_subinterpreter_has_the_frames_of_both() {
    let scratch = Scratch::new();
    scratch.write(
        "outer.py",
        "from concurrent import interpreters\ndef enter(): interpreters.create().exec(
            'def inside():\\n for i in range(6000000): i * i\\ninside()')\nenter()",
    );
    let folded = profile(&scratch, "-- python3.14 outer.py", "--function inside");
    folded.assert_share(r";enter \(outer\.py\);Interpreter\.exec .*;inside \(", 1.0);
}

#[test]
fn php_8_1() {
    php::assert_version("php8.1");
}

#[test]
fn php_8_4() {
    php::assert_version("php8.4");
}

#[test]
fn php_8_5() {
    php::assert_version("php8.5");
}

#[test]
fn ruby_3_2() {
    ruby::assert_version("ruby3.2");
    ruby::assert_layout("ruby3.2");
}

#[test]
fn ruby_3_3() {
    ruby::assert_version("ruby3.3");
    ruby::assert_layout("ruby3.3");
}

#[test]
fn ruby_3_4() {
    ruby::assert_version("ruby3.4");
    ruby::assert_layout("ruby3.4");
}

#[test]
fn ruby_3_4_stripped() {
    let scratch = Scratch::new();
    let folder = scratch
        .ok("library=$(ldd $(realpath $(which ruby3.4)) | grep -o '/[^ ]*libruby[^ ]*')
        strip -o libruby.so.3.4 $library; echo -n $PWD");
    ruby::assert_version(&format!("env LD_PRELOAD={folder}/libruby.so.3.4 ruby3.4"));
}

#[test]
fn ruby_of_debian_13() {
    ruby::assert_version("ruby-trixie");
}
