//! The one line that says why an interpreter shows only native frames.

use crate::PYTHON;
use crate::support::Scratch;

#[track_caller]
fn assert_said_once(scratch: &Scratch, record: &str, parts: &[&str]) {
    let outcome = scratch.run(&format!("{record} | psym | pfold"));
    let said: Vec<_> = outcome.stderr.lines().filter(|it| it.contains("native frames")).collect();
    assert!(
        said.len() == 1 && parts.iter().all(|part| said[0].contains(part)),
        "{}",
        outcome.stderr
    );
    assert!(outcome.stdout.contains(";__libc_start_main;") && !outcome.stdout.contains(".py)"));
}

#[test]
fn an_ordinary_user_is_told_of_pause() {
    let scratch = Scratch::new();
    let record = scratch.as_nobody(&format!("pcollect -- {PYTHON} shapes.py 0.1 method forked"));
    assert_said_once(&scratch, &record, &["Python", "--pause"]);
}

#[test]
fn an_unknown_version_is_named() {
    let scratch = Scratch::new();
    // The copy's `Py_Version` says 3.99.
    scratch.ok(&format!(
        "cp {PYTHON} future; address=0x$(nm -D future | sed -n 's/ . Py_Version$//p')
         offset=$(objdump -Fs --start-address $address --stop-address $((address + 1)) future |
             sed -n 's/.*file offset: \\(0x[0-9a-f]*\\).*/\\1/p')
         printf c | dd of=future bs=1 seek=$((offset + 2)) conv=notrunc status=none"
    ));
    assert_said_once(
        &scratch,
        "pcollect -- ./future shapes.py 0.1 method",
        &["Python 3.99", "3.9, 3.10"],
    );
}

#[test]
fn perl_and_lua_are_not_read() {
    for (command, language) in [
        ("perl -e '$x++ while (times)[0] < 0.15'", "Perl"),
        ("lua5.4 -e 'while os.clock() < 0.15 do for i = 1, 9999 do end end'", "Lua"),
    ] {
        assert_said_once(&Scratch::new(), &format!("pcollect -- {command}"), &[language, "use "]);
    }
}

#[test]
fn nothing_is_said_when_the_frames_are_read() {
    let said =
        Scratch::new().run(&format!("pcollect -- {PYTHON} shapes.py 0.1 method | psym")).stderr;
    assert!(!said.contains("native frames") && !said.contains("-X perf"), "{said}");
}
