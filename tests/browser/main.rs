//! The HTML report and the SVG, used in Chromium and in Firefox with a mouse, a finger and a keyboard.
//!
//! One browser serves all the checks, since starting it costs more than they do.

#[path = "mod.rs"]
mod browser;
#[allow(dead_code)]
#[path = "../folding/recording.rs"]
mod recording;
#[path = "../support/mod.rs"]
mod support;

mod page;
#[cfg(feature = "flamegraph")]
mod picture;

use self::browser::{Browser, Engine};

fn check_all(engine: Engine) {
    let browser = Browser::start(engine);
    page::check(&browser, engine);
    #[cfg(feature = "flamegraph")]
    picture::check(&browser);
    assert_eq!(browser.errors(), [""; 0]);
    // That says something only if errors are seen.
    browser.run("document.documentElement.setAttribute('onclick', 'missing()'); document.documentElement.dispatchEvent(new Event('click'))");
    browser.wait_for_error("missing");
}

#[test]
#[ignore = "needs Chromium"]
fn in_chromium() {
    check_all(Engine::Chromium);
}

#[test]
#[ignore = "needs Firefox"]
fn in_firefox() {
    check_all(Engine::Firefox);
}
