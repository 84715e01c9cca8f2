//! `perfpipe`, which runs the other tools.

use crate::support::{Scratch, alone};
use crate::{assert_contains, built, with_jobs};

fn profiles(scratch: &Scratch) -> String {
    scratch.ok("shopt -s nullglob; echo profile.[hns]*").trim().replace("profile.", "")
}

#[test]
fn it_prints_the_hottest_functions_and_a_pipeline_that_gives_the_same_files() {
    let scratch = built(&["shares"]);
    let outcome = scratch.run("perfpipe -gF 2000 -- sh -c './shares 100; exit 7'");
    assert_eq!((outcome.status, &*profiles(&scratch)), (7, "html named svg"), "{outcome:?}");
    let hottest = outcome.stdout.lines().find(|line| line.contains("[.]")).unwrap();
    assert!(hottest.ends_with("large"), "{outcome:?}");
    assert_contains(&scratch.ok("cat profile.svg"), "medium");
    let lines = outcome.stderr.lines().filter_map(|line| line.strip_prefix("perfpipe: "));
    let lines: Vec<_> = lines.take(4).collect();
    assert!(lines[0].starts_with("pcollect -g -F 2000 -- sh -c './shares 100; exit 7' | psym"));
    scratch.ok("mkdir first; mv profile.svg profile.html first");
    assert_eq!(scratch.ok(&lines[1..].join("\n")), outcome.stdout);
    scratch.ok("cmp first/profile.svg profile.svg && cmp first/profile.html profile.html");
}

#[test]
fn an_earlier_set_is_kept_and_a_run_that_cannot_start_touches_nothing() {
    let scratch = built(&["shares"]);
    scratch.ok("perfpipe ./shares 30; cp profile.named first; perfpipe record ./shares 30");
    let both = "html html.old named named.old svg svg.old";
    for (arguments, status) in
        [("./absent", 127), ("-e cylces true", 125), ("-o no/x touch ran", 125)]
    {
        assert_eq!(scratch.run(&format!("perfpipe {arguments}")).status, status, "{arguments}");
        assert_eq!(profiles(&scratch), both);
    }
    scratch.ok("cmp first profile.named.old && [ ! -e ran ]");
    scratch.ok("perfpipe -qo 'v1.5 %%h.svg' ./shares 30 && ls 'v1.5 %h'.{named,svg,html}");
}

#[test]
fn a_signal_ends_the_recording_and_the_page_is_still_written_and_opened() {
    let scratch = built(&["shares"]);
    scratch.write("xdg-open", "#!/bin/sh\necho \"$@\" >opened\n");
    scratch.ok(&with_jobs(
        "chmod +x xdg-open; ./shares 100000 & PATH=$PWD:$PATH perfpipe --open -p $! &
         await 'pfold profile.named 2>/dev/null | grep large; ((PIPESTATUS[1] == 0))'
         kill $!; wait $! && await '[ -s opened ]'",
    ));
    assert_eq!(scratch.ok("cat opened"), "profile.html\n");
    assert_contains(&scratch.ok("cat profile.svg"), "large");
}

/// The set-uid mock lives in a mount that only this script can see.
#[test]
fn sudo_raises_only_the_collector() {
    let scratch = built(&["shares"]);
    let script = scratch.as_nobody(
        "set -e; PATH=$PWD/mock:$PATH
         echo input | OWN=kept perfpipe --sudo --command-output said -- sh -c \
             'id -u; echo $OWN; cat; ./shares 50; dd if=/dev/zero of=/dev/null count=100000; exit 3' \
             || echo $? >>said
         perfpipe --sudo --name shares -o other -- ./shares 200",
    );
    scratch.ok(&alone(&format!(
        "mkdir mock; mount -t tmpfs -o mode=755 none mock; $CC mock_sudo.c -o mock/sudo
         chmod u+s mock/sudo; {script}"
    )));
    assert_eq!(scratch.ok("cat said"), "65534\nkept\ninput\n3\n");
    assert_eq!(scratch.ok("stat -c %u said {profile,other}.{named,svg,html} | uniq"), "65534\n");
    let folded = scratch.folded("pfold --annotate profile.named");
    assert!(
        folded.weight(r"^dd;.*_\[k\]") > 0 && folded.weight("^shares;.*large") > 0,
        "{folded:?}"
    );
    scratch.folded("pfold other.named").assert_share("^shares;", 1.0);
}
