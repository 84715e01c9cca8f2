//! The keyboard, a finger, and the tooltip.

use super::reader::Page;
use crate::browser::keys::{DOWN, ENTER, ESCAPE, LEFT, RIGHT, SHIFT, TAB, UP};
use crate::browser::{Engine, by_id};

pub(super) const OF_TWO_PHASES: &[fn(&Page<'_>)] = &[keyboard, touch, tooltip];

/// Presses Tab until something that matches `selector` has the focus.
fn tab_to(page: &Page<'_>, selector: &str) {
    let is_reached = (0..30).any(|_| {
        page.browser.type_text(TAB);
        page.browser.run(&format!("return document.activeElement.matches('{selector}')")) == true
    });
    assert!(is_reached, "{selector}");
}

fn keyboard(page: &Page<'_>) {
    let press = |keys: &[&str]| {
        page.browser.type_text(&keys.concat());
        page.settle();
    };
    tab_to(page, "#plot");
    press(&[RIGHT, RIGHT, SHIFT, RIGHT]);
    assert_eq!([page.text("range"), page.text("focus")], ["26 ms to 78 ms", "all: 100.0%, 52 ms"]);
    press(&[ESCAPE]);

    tab_to(page, "#flame-window");
    press(&[DOWN, DOWN, RIGHT, RIGHT, LEFT, ENTER]);
    assert_eq!([page.text("focus"), page.text("chosen-name")], ["solve: 40.0%, 400 ms", "solve"]);
    press(&[UP, ENTER, ESCAPE]);
    assert_eq!(page.browser.run(&format!("return {}.disabled", by_id("unzoom"))), true);

    tab_to(page, "#functions tbody tr");
    press(&[DOWN, DOWN, ENTER]);
    assert_eq!(page.text("chosen-name"), "malloc");
    tab_to(page, "#callers tr");
    press(&[RIGHT, RIGHT, ENTER]);
    assert_eq!(page.text("chosen-name"), "main");
    assert_eq!(page.browser.run("return document.activeElement == document.body"), false);
}

fn touch(page: &Page<'_>) {
    let browser = page.browser;
    let point = page.in_box(0.2, 4);
    browser.swipe(point, point);
    page.wait_for_text("focus", "lex: 40.0%, 400 ms");
    page.settle();
    let point = page.point("plot", 0.2, 5.0);
    browser.swipe(point, point);
    browser.wait_for("!document.getElementById('tooltip').hidden");
    assert!(
        page.text("tooltip").ends_with("12 mslex") && page.text("range").starts_with("0 to 1 s")
    );
    browser.swipe(page.point("plot", 0.1, 20.0), page.point("plot", 0.3, 24.0));
    assert_eq!(page.rows("functions")[0], "lex 100.0% 100.0%");
    let range = page.text("range");

    // Firefox's made-up touches do not scroll.
    if page.engine == Engine::Chromium {
        browser.run("document.body.style.minHeight = '200vh'");
        let (x, y) = page.point("plot", 0.6, 60.0);
        browser.swipe((x, y), (x + 30, y - 150));
        browser.wait_for("scrollY > 0");
        assert_eq!(page.text("range"), range);
    }
}

fn tooltip(page: &Page<'_>) {
    let is_shown = || page.browser.run("return !document.getElementById('tooltip').hidden") == true;
    page.browser.hover(page.in_box(0.5, 2));
    assert!(is_shown());
    assert_eq!(page.text("tooltip"), "Total: 40.0%, 400 msSelf: 30.0%, 300 msappsolve");
    page.choose("thread", 2);
    assert!(!is_shown() || page.text("tooltip").ends_with("write"));
}
