//! What each part of the page shows.

use perfpipe_formats::named::State;

use super::reader::Page;
use crate::browser::keys;
use crate::recording::{MS, Recording, START_NS, clock, off_cpu, wait};

pub(super) const OF_TWO_PHASES: &[fn(&Page<'_>)] = &[
    zooming,
    splitting,
    sorting,
    searching,
    selecting_time,
    choosing,
    call_tree,
    the_address_holds_the_view,
    darkening,
];

fn zooming(page: &Page<'_>) {
    assert!(page.text("ledger").contains("Samples1,077") && page.text("ledger").contains("Lost25"));
    assert!(page.text("warnings").contains("was lost"));
    assert_eq!(page.zoom(0.5, 2), "solve: 40.0%, 400 ms");
    assert_eq!(page.zoom(0.9, 3), "solve: 40.0%, 400 ms", "there is no box there");
    assert_eq!(page.zoom(0.2, 3), "malloc: 10.0%, 100 ms");

    // A selection that lacks the zoomed box says so, and the zoom outlasts it.
    page.choose("thread", 2);
    assert!(
        page.text("focus").starts_with("main") && page.text("zoom-note").contains("not in this")
    );
    page.choose("thread", 0);
    assert_eq!([page.text("focus"), page.text("zoom-note")], ["malloc: 10.0%, 100 ms", ""]);
    page.click("unzoom");
    assert_eq!(page.text("focus"), "all: 100.0%, 1 s");

    page.click("reverse");
    assert!(page.zoom(0.5, 1).starts_with("malloc: 30.0%"));
    assert!(page.zoom(0.5, 2).starts_with("write: 20.0%"));
}

fn splitting(page: &Page<'_>) {
    page.click("by-thread");
    assert!(page.zoom(0.9, 1).starts_with("worker (13): 20.0%"));
    page.click("unzoom");
    page.click_text("#tracks button", "worker");
    assert_eq!(
        page.rows("functions"),
        ["malloc 100.0% 100.0%", "main 0.0% 100.0%", "write 0.0% 100.0%"]
    );
    page.choose("event", 1);
    assert_eq!(page.text("focus"), "all: 100.0%, 77 events");
    assert_eq!(page.rows("functions")[0], "touch 100.0% 100.0%");
}

fn sorting(page: &Page<'_>) {
    assert_eq!(page.rows("functions")[0], "lex 40.0% 40.0%");
    page.click_text("#functions th button", "Total");
    assert_eq!(page.rows("functions")[0], "main 0.0% 100.0%");
    assert_eq!(page.rows("functions")[2], "parse 0.0% 40.0%", "recursion counts once");
    page.click_text("#functions th button", "Function");
    page.click_text("#functions th button", "Function");
    assert_eq!(page.rows("functions")[0], "write 0.0% 20.0%");
}

fn searching(page: &Page<'_>) {
    let before = [page.colour(0.5, 2), page.colour(0.2, 2)];
    page.browser.type_text("//solve|MALL/");
    page.wait_for_text("matched", "60.0% matched");
    assert_eq!(page.rows("functions").len(), 2);
    assert!(page.colour(0.5, 2) != before[0] && page.colour(0.2, 2) == before[1]);
    for (query, said) in [
        ("solve|MALL", "Nothing matches"),
        ("LIBC", "30.0% matched"),
        ("/(", "This is not a regular expression"),
    ] {
        page.browser.type_text(&format!("{}{query}", keys::ESCAPE));
        assert_eq!(page.text("matched"), said);
    }
}

fn selecting_time(page: &Page<'_>) {
    assert_eq!(page.text("heat"), "lex40.0%malloc30.0%solve30.0%");
    assert_eq!(page.text("heat-legend"), "Self: 012 ms in 12 ms");
    page.browser.drag(page.point("plot", 0.3, 20.0), page.point("plot", 0.1, 20.0));
    assert_eq!(
        page.rows("functions"),
        ["lex 100.0% 100.0%", "main 0.0% 100.0%", "parse 0.0% 100.0%"]
    );
    page.click("whole");
    assert!(page.text("range").starts_with("0 to 1 s"));
    assert_eq!(page.rows("functions")[0], "lex 40.0% 40.0%");
}

fn choosing(page: &Page<'_>) {
    assert!(!page.shows_colour("--chosen"));
    page.click_text("#functions .name", "malloc");
    assert!(page.shows_colour("--chosen"));
    assert_eq!(page.rows("callers"), ["write 20.0%", "solve 10.0%"]);
    page.click_text("#callers .toggle", "");
    page.click_text("#callers .name", "main");
    assert_eq!(page.rows("callees"), ["parse 40.0%", "solve 40.0%", "write 20.0%"]);
    assert!(page.rows("callers").is_empty() && page.text("source").contains("--source"));
}

fn call_tree(page: &Page<'_>) {
    page.click("show-tree");
    let rows = page.rows("tree");
    assert_eq!(
        rows[..4],
        ["main 100.0% 0.0%", "parse 40.0% 0.0%", "parse 40.0% 0.0%", "lex 40.0% 40.0%"]
    );
    assert_eq!(rows[4..6], ["solve 40.0% 30.0%", "malloc 10.0% 10.0%"]);
    page.click_text("#tree .toggle", "");
    assert_eq!(page.rows("tree"), ["main 100.0% 0.0%"]);
}

fn the_address_holds_the_view(page: &Page<'_>) {
    let browser = page.browser;
    let everything = || {
        browser.run("document.getElementById('tooltip').hidden = true");
        browser.run(&format!("return {}", Page::everything()))
    };
    let steps: [&dyn Fn(); 8] = [
        &|| page.choose("thread", 1),
        &|| browser.drag(page.point("plot", 0.2, 20.0), page.point("plot", 0.9, 20.0)),
        &|| page.click("reverse"),
        &|| _ = page.zoom(0.2, 1),
        &|| browser.type_text("/pars"),
        &|| page.click("collapse"),
        &|| page.click_text("#chosen-edits button", "Ignore"),
        &|| page.click("show-tree"),
    ];
    let mut views = vec![everything()];
    for step in steps {
        step();
        assert!(!views.contains(&everything()));
        views.push(everything());
    }
    let (last, hash) = (views.pop().unwrap(), browser.run("return location.hash"));
    // Away from the flame graph and the timeline, the mouse brings up no tooltip.
    browser.hover((1, 1));
    browser.reload();
    assert_eq!(everything(), last);
    while let Some(view) = views.pop() {
        browser.back();
        browser.wait_until(Page::everything(), view);
    }
    page.open(&hash.as_str().unwrap()[1..]);
    assert_eq!(everything(), last);
    page.open(
        "event=x&thread=x&time=9,x&zoom=..x&chosen=x&sort=x&rows=-1&tracks=x&toggled=%&root=%E9",
    );
    assert_eq!(page.text("edits"), "Root \u{fffd} (matches nothing)");
}

fn darkening(page: &Page<'_>) {
    let light = page.colour(0.5, 1)[1].as_u64().unwrap();
    page.browser.prefer_dark(true);
    page.browser.wait_for(&format!("{}[1] + 30 < {light}", Page::pixel(0.5, 1)));
    page.browser.prefer_dark(false);
}

pub(super) fn waits(page: &Page<'_>) {
    let mut recording = Recording::new(&[clock(1000), off_cpu()]);
    recording.add(50, "app;main;work");
    for (start, state, length) in [(50, State::Blocked, 40), (90, State::Runnable, 10)] {
        recording.add_with(1, "app;main;lock", |sample| {
            wait(state, length * MS)(sample);
            sample.time_ns = START_NS + start * MS;
        });
    }
    page.make(recording, "");
    assert_eq!(page.text("tracks"), "app (10)50%10%40%");
    assert_eq!(page.text("track-legend"), "Threads:runningrunnableblocked");
    let colours = page.browser.run(
        "const c = document.querySelector('#tracks canvas');
         const at = x => [...c.getContext('2d').getImageData(x * c.width, 7, 1, 1).data.slice(0, 3)];
         return [0.2, 0.7, 0.97].map(x => '#' + at(x).map(n => n.toString(16).padStart(2, 0)).join(''))",
    );
    let style = "return ['running', 'blocked', 'runnable'].map(n => getComputedStyle(document.body).getPropertyValue('--' + n))";
    assert_eq!(colours, page.browser.run(style));
    page.browser.type_text("/[blocked]");
    assert_eq!(page.text("matched"), "40.0% matched");
    page.click("cpu-time");
    assert_eq!(
        [page.text("focus"), page.text("matched")],
        ["all: 100.0%, 50 ms", "Nothing matches"]
    );
}

pub(super) fn source_lines(page: &Page<'_>) {
    // A frame's line is the length of its function's name, so these are two lines of `run`.
    let mut recording = Recording::new(&[clock(1000)]);
    recording
        .add(3, "app;main;run(int)")
        .add(1, "app;main;run(int);helper")
        .add(4, "other;main;run()");
    page.scratch
        .write("app.c", (1..=40).map(|line| format!("\t<b>line {line};\n")).collect::<String>());
    recording.save(&page.scratch, "p");
    assert!(!page.scratch.ok("preport html p").contains("app.c"));
    let text =
        page.scratch.ok("preport html --short-names --source --source-dir . p | tee report.html");
    assert!(text.contains("line 10;") && !text.contains("line 11;"), "cold lines stay out");
    let lines = |view| {
        page.open(view);
        page.click_text("#functions .name", "run");
        page.browser.run("return [...document.querySelectorAll('#source tbody tr:has(span)')].map(row =>
            [...row.querySelectorAll('span, .code')].map(e => e.textContent).join(' ')).join(' | ')")
    };
    assert_eq!(lines(""), "50.0% 50.0% <b>line 5; | 37.5% 50.0% <b>line 8;");
    assert_eq!(lines("thread=app+(10)&hide=helper"), "100.0% 100.0% <b>line 8;");
}

pub(super) fn comparison(page: &Page<'_>) {
    page.scratch
        .write("old", "main;grows 2000\nmain;shrinks 3000\nmain;gone 1000\nmain;same 4000\n");
    page.scratch.write("new", "main;grows 5000\nmain;shrinks 1000\nmain;same 4000\n");
    page.scratch.ok("pdiff --base old --new new --html report.html");
    page.open("");
    assert!(page.text("verdict").starts_with("Regressed: grows"), "{}", page.text("verdict"));
    let changes = [
        "grows +3,000 +3,000",
        "main 0 0",
        "same 0 0",
        "gone −1,000 −1,000",
        "shrinks −2,000 −2,000",
    ];
    assert_eq!(page.rows("functions"), changes);
    assert!(page.text("functions").contains("growsregressed"));
    let (red, blue) = (page.colour(0.2, 2), page.colour(0.95, 2));
    assert!(
        red[0].as_u64() > red[2].as_u64() && blue[2].as_u64() > blue[0].as_u64(),
        "{red} {blue}"
    );
    assert_eq!(page.zoom(0.2, 2), "grows: 2,000 before, 5,000 samples after, +150.0%");
    page.click("unzoom");
    page.click("widths-before");
    assert_eq!(page.zoom(0.05, 2), "gone: 1,000 before, 0 samples after, gone");
}
