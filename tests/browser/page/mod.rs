//! The page of `preport html` and `pdiff --html`.

mod edits;
mod input;
mod odd_profiles;
mod reader;
mod views;

use self::reader::Page;
use crate::browser::{Browser, Engine};
use crate::recording::{Recording, clock, event};

/// One second: parsing for 400 ms, and then two threads that both allocate.
fn two_phases() -> Recording {
    let mut recording = Recording::new(&[clock(1000), event("page-faults", "events", 0)]);
    recording.add(400, "app;main;parse;parse;lex").add(300, "app;main;solve");
    recording
        .add(100, "app;main;solve;malloc@libc.so.6")
        .add(200, "worker;main;write;malloc@libc.so.6");
    recording.add_with(77, "app;main;touch", |sample| {
        (sample.event, sample.period, sample.time_ns) = (1, 1, crate::recording::START_NS);
    });
    recording.writer.lost(&perfpipe_formats::Lost { count: 25, ..Default::default() }).unwrap();
    recording
}

pub(crate) fn check(browser: &Browser, engine: Engine) {
    let page = Page::new(browser, engine);
    page.make(two_phases(), "");
    for check in views::OF_TWO_PHASES.iter().chain(input::OF_TWO_PHASES) {
        page.open("");
        check(&page);
    }
    for check in [
        views::waits,
        views::source_lines,
        views::comparison,
        edits::edits_agree_with_pfold,
        odd_profiles::names_stay_text,
        odd_profiles::long_names_fit,
        odd_profiles::deep_stacks_stay_in_view,
        odd_profiles::extremes_open,
    ] {
        check(&page);
    }
}

#[test]
fn a_cut_stream_gives_a_page_that_says_so() {
    let outcome = two_phases().saved().run("head -c 2000 p | preport html");
    assert_eq!(outcome.status, 2);
    assert!(outcome.stdout.contains("\"cut\":\"") && outcome.stdout.ends_with("</html>\n"));
}
