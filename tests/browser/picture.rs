//! The script of the SVG that `flamegraph` draws.

use crate::browser::{Browser, by_id, keys};
use crate::support::Scratch;

struct Picture<'a> {
    browser: &'a Browser,
    scratch: Scratch,
}

impl Picture<'_> {
    fn open(&self, flags: &str, folded: &str) {
        self.scratch.write("in", folded);
        self.scratch.ok(&format!("flamegraph {flags} -o out.svg in"));
        self.browser.visit(&self.scratch.path("out.svg"));
        self.wait_for_script();
    }

    /// The script gives each box a class once it has unpacked the frames.
    fn wait_for_script(&self) {
        self.browser.wait_for(&format!("{}.hasAttribute('class')", by_id("f0")));
    }

    /// An expression for the box of the frame whose name starts with `name`, or undefined.
    fn rect(name: &str) -> String {
        let titles = "[...document.querySelectorAll('#frames title')]";
        format!("{titles}.find(t => t.textContent.startsWith('{name}'))?.nextSibling")
    }

    fn share(&self, name: &str) -> f64 {
        let width = |name| format!("({}?.getBoundingClientRect().width ?? 0)", Self::rect(name));
        let share = self.browser.run(&format!("return {} / {}", width(name), width("all")));
        (100.0 * share.as_f64().unwrap()).round()
    }

    fn text(&self, element: &str) -> String {
        self.browser.run(&format!("return {element}.textContent")).as_str().unwrap().to_owned()
    }

    fn search(&self, query: &str) -> String {
        self.browser.type_text("/");
        self.browser.answer(query);
        self.browser.wait_until("new URLSearchParams(location.search).get('s')", query);
        self.text(&by_id("matched"))
    }

    /// Waits until nothing covers the element, and it is in the window.
    #[track_caller]
    fn wait_in_view(&self, element: &str) {
        self.browser.wait_for(&format!(
            "(r => document.elementFromPoint(r.right - 9, r.y + r.height / 2))({element}.getBoundingClientRect()) == {element}"
        ));
    }
}

pub(crate) fn check(browser: &Browser) {
    let picture = Picture { browser, scratch: Scratch::new() };
    for check in [searching, zooming, deep_stacks, differences] {
        check(&picture);
    }
}

const FOLDED: &str = "app;main;large;free_list 50000\napp;main;large;[blocked] 10000\n\
    app;main;medium;free 29000\napp;main;medium;ns::Map<int>::find(int) 1000\n\
    app;main;small 9800\napp;main;small;tiny;free 200\n";

fn searching(picture: &Picture<'_>) {
    picture.open("--minwidth 1%", FOLDED);
    for (query, said) in [
        ("sample", "Nothing matches"),
        ("(", "Matched: 1.0%"),
        ("[blocked]", "Matched: 10.0%"),
        ("[runnable]", "Nothing matches"),
        ("Map::find", "Matched: 1.0%"),
        ("^FREE$", "Matched: 29.2%"),
    ] {
        assert_eq!(picture.search(query), said, "{query}");
    }
    let fill =
        |name| picture.browser.run(&format!("return {}.getAttribute('fill')", Picture::rect(name)));
    assert!(fill("free (") == "rgb(230,0,230)" && fill("free_list") != fill("free ("));
    picture.browser.click(&Picture::rect("small"));
    let zoomed = "Matched: 2.0% of the zoom, 29.2% of all";
    assert_eq!(picture.text(&by_id("matched")), zoomed);
    picture.browser.reload();
    picture.wait_for_script();
    assert_eq!(picture.text(&by_id("matched")), zoomed);
    picture.browser.click(&by_id("search"));
    assert!(picture.text(&by_id("matched")).is_empty() && fill("free (") != "rgb(230,0,230)");
}

fn zooming(picture: &Picture<'_>) {
    picture.open("--minwidth 1%", FOLDED);
    let shares = || ["large", "small", "tiny"].map(|name| picture.share(name));
    assert_eq!(shares(), [60.0, 10.0, 0.0]);
    picture.browser.click(&Picture::rect("small"));
    assert_eq!(shares(), [0.0, 100.0, 2.0], "a zoom draws what was too narrow");
    picture.browser.click(&by_id("unzoom"));
    assert_eq!(shares(), [60.0, 10.0, 0.0]);
    picture.browser.click(&Picture::rect("medium"));
    assert_eq!(picture.text(&format!("{}.nextSibling", Picture::rect("ns::Map"))), "find");
    picture.browser.click(&Picture::rect("ns::Map"));
    assert_eq!(
        picture.text(&format!("{}.nextSibling", Picture::rect("ns::Map"))),
        "ns::Map<int>::find(int)"
    );
    picture.browser.type_text(keys::ESCAPE);
    assert_eq!(shares(), [60.0, 10.0, 0.0]);
}

fn deep_stacks(picture: &Picture<'_>) {
    for flags in ["", "--inverted --width 900"] {
        picture.open(flags, &format!("app;main;wide 99\napp;main{};leaf 1\n", ";step".repeat(300)));
        picture.wait_in_view(&Picture::rect("wide"));
        picture.browser.click(&Picture::rect("wide"));
        picture.search("leaf");
        picture.browser.run("scrollTo(0, 2000)");
        ["search", "unzoom", "matched"].iter().for_each(|id| picture.wait_in_view(&by_id(id)));
        picture.browser.click(&by_id("unzoom"));
        picture.wait_in_view(&Picture::rect("wide"));
    }
}

fn differences(picture: &Picture<'_>) {
    picture.open(
        &format!("--diff --subtitle {}", "long".repeat(60)),
        "m;up 1.5 4.5\nm;down 5 3\nm;gone 2 0\n",
    );
    picture.wait_in_view("document.querySelector('#legend text')");
    picture.wait_in_view(&by_id("subtitle"));
    for (name, figures) in [
        ("up", "1.5 before, 4.5 after, in samples; +200.00%"),
        ("gone", "2 before, 0 after, in samples; -100.00%"),
        ("all", "8.5 before, 7.5 after, in samples; -11.76%"),
    ] {
        picture.browser.hover(picture.browser.middle(&Picture::rect(name)));
        assert_eq!(picture.text(&by_id("details")), format!("Function: {name} ({figures})"));
    }
}
