//! All five runtimes and a C program in one picture.

use crate::support::{Scratch, alone};
use crate::{JOBS, PYTHON};

#[test]
fn one_flame_graph_of_a_cgroup_names_the_functions_of_every_language() {
    let scratch = Scratch::new();
    scratch.ok("javac Sides.java && $CC shares.c -o shares");
    let programs = [
        (format!("{PYTHON} sides.py 600"), "driver (sides.py)"),
        ("ruby sides.rb 600".to_owned(), "Object#driver (sides.rb)"),
        ("php8.2 sides.php 600".to_owned(), "driver (sides.php)"),
        ("node sides.js 600".to_owned(), "driver (sides.js)"),
        ("java Sides 600".to_owned(), "Sides.driver"),
        ("./shares 1000000".to_owned(), "large"),
    ];
    let start = |(command, _): &(String, _)| {
        format!("(echo $BASHPID > $group/cgroup.procs; exec {command} > /dev/null) &\n")
    };
    scratch.ok(&alone(&format!(
        "{JOBS}\nmkdir cgroups; mount -t cgroup2 none cgroups; group=cgroups/perfpipe-test-$(basename $PWD)
         mkdir $group; {}
         for pid in $(jobs -p); do await '(($(cut -d \" \" -f 14 /proc/$pid/stat) > 25))'; done
         pcollect -G $PWD/$group --duration 1 | psym | pfold | flamegraph > all.svg; status=$?
         kill -KILL $(jobs -p); wait; rmdir $group; exit $status",
        programs.iter().map(start).collect::<String>()
    )));
    let picture = String::from_utf8(scratch.read("all.svg")).unwrap();
    for (_, function) in programs {
        assert!(picture.contains(&format!(">{function} (")), "{function} is missing");
    }
}
