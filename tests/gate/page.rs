//! The page of `preport html`, used in Chromium with a mouse and a keyboard.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::recording::Recording;
use crate::support::Scratch;

/// The height of a row of the flame graph.
const ROW: f64 = 19.0;

/// One second: parsing for 400 ms, and then two threads that both allocate.
fn two_phases() -> Recording {
    Recording::new(1000)
        .busy("app;main;parse;parse;lex", 400)
        .busy("app;main;solve", 300)
        .busy("app;main;solve;malloc", 100)
        .busy("worker;main;write;malloc", 200)
        .faults("app;main;touch", 77)
        .lose(25)
}

struct Page(Browser);

impl Page {
    fn open(scratch: &Scratch, command: &str) -> Self {
        scratch.ok(&format!("{command} -o report.html"));
        Self(Browser::open(&scratch.path("report.html")))
    }

    fn text(&self, id: &str) -> String {
        self.0.run(&format!("return {}.innerText", by_id(id))).as_str().unwrap().to_owned()
    }

    /// Each function with its own and its total share.
    fn functions(&self) -> Value {
        self.0.run(
            "return [...document.querySelectorAll('tbody tr')].map(({cells}) =>
                [cells[2], cells[0].lastChild, cells[1].lastChild].map(c => c.textContent).join(' '))",
        )
    }

    /// The point of a canvas that is the fraction `x` across it, and `y` pixels down.
    fn point(&self, id: &str, x: f64, y: f64) -> (i64, i64) {
        let point = self.0.run(&format!(
            "const r = {}.getBoundingClientRect(); return [r.x + {x} * r.width, r.y + {y}]",
            by_id(id)
        ));
        (point[0].as_f64().unwrap() as i64, point[1].as_f64().unwrap() as i64)
    }

    /// Clicks a box, and returns what the page then says is in focus.
    fn zoom(&self, x: f64, row: u8) -> String {
        self.0.run("document.getElementById('flame-window').scrollIntoView({block: 'center'})");
        let point = self.point("flame", x, (f64::from(row) + 0.5) * ROW);
        self.0.drag(point, point);
        self.text("focus")
    }

    /// The colour of the flame graph at the top edge of a row, above any text.
    fn colour(&self, x: f64, row: u8) -> Value {
        self.0.run(&format!(
            "const c = {}; return [...c.getContext('2d').getImageData({x} * c.width, {}, 1, 1).data]",
            by_id("flame"),
            f64::from(row) * ROW + 1.0
        ))
    }

    fn click(&self, id: &str) {
        self.0.click(&by_id(id));
    }

    fn choose(&self, id: &str, index: usize) {
        let select = by_id(id);
        self.0.run(&format!(
            "{select}.selectedIndex = {index}; {select}.dispatchEvent(new Event('change'))"
        ));
    }
}

fn by_id(id: &str) -> String {
    format!("document.getElementById('{id}')")
}

/// One browser serves all of these, since starting it costs more than they do.
#[test]
#[ignore = "needs Chromium"]
fn every_control_works() {
    let scratch = Scratch::new();
    scratch.write("run", two_phases().bytes());
    let page = Page::open(&scratch, "preport html run");
    let ledger = page.text("ledger");
    assert!(ledger.contains("Samples\n1,077\n") && ledger.contains("Lost\n25\n"), "{ledger}");
    assert!(page.text("warnings").contains("was lost"));
    for check in [zooming, reversing, splitting, sorting, searching, selecting_time, darkening] {
        page.0.visit(&scratch.path("report.html"));
        check(&page);
    }
    assert_eq!(page.0.errors(), [""; 0]);
}

fn zooming(page: &Page) {
    assert_eq!(page.zoom(0.5, 2), "solve: 40.0%, 400 ms");
    assert_eq!(page.zoom(0.2, 3), "malloc: 10.0%, 100 ms");
    assert!(page.zoom(0.9, 1).starts_with("main: 100.0%"));
    page.click("unzoom");
    assert!(page.text("focus").starts_with("all: 100.0%, 1 s"));
}

fn reversing(page: &Page) {
    page.click("reverse");
    assert!(page.zoom(0.5, 1).starts_with("malloc: 30.0%"));
    assert!(page.zoom(0.5, 2).starts_with("write: 20.0%"));
}

fn splitting(page: &Page) {
    page.click("by-thread");
    assert!(page.zoom(0.9, 1).starts_with("worker: 20.0%"));
    page.choose("thread", 2);
    assert_eq!(
        page.functions(),
        json!(["malloc 100.0% 100.0%", "main 0.0% 100.0%", "write 0.0% 100.0%"])
    );
    page.choose("event", 1);
    assert_eq!(page.text("focus"), "all: 100.0%, 77 events");
    assert_eq!(page.functions()[0], "touch 100.0% 100.0%");
}

fn sorting(page: &Page) {
    let sort_by = |key| page.0.click(&format!("document.querySelector('[data-key={key}] button')"));
    assert_eq!(page.functions()[0], "lex 40.0% 40.0%");
    sort_by("total");
    assert_eq!(page.functions()[0], "main 0.0% 100.0%");
    assert_eq!(page.functions()[2], "parse 0.0% 40.0%", "recursion counts once");
    sort_by("name");
    sort_by("name");
    assert_eq!(page.functions()[0], "write 0.0% 20.0%");
}

fn searching(page: &Page) {
    let before = [page.colour(0.5, 2), page.colour(0.2, 2)];
    page.0.type_text("/solve|MALL");
    assert_eq!(page.text("matched"), "60.0% matched");
    assert_eq!(page.functions().as_array().unwrap().len(), 2);
    assert!(page.colour(0.5, 2) != before[0] && page.colour(0.2, 2) == before[1]);
    page.0.type_text("(");
    assert_eq!(page.text("matched"), "0.0% matched");
}

fn selecting_time(page: &Page) {
    page.0.drag(page.point("heat", 0.4, 20.0), page.point("heat", 0.3, 20.0));
    assert_eq!(
        page.functions(),
        json!(["lex 100.0% 100.0%", "main 0.0% 100.0%", "parse 0.0% 100.0%"])
    );
    page.click("whole");
    assert!(page.text("range").starts_with("0 to 1"));
    assert_eq!(page.functions()[0], "lex 40.0% 40.0%");
}

fn darkening(page: &Page) {
    let brightness = || page.colour(0.5, 1)[1].as_u64().unwrap();
    let light = brightness();
    page.0.prefer_dark(true);
    page.0.run("return new Promise(done => requestAnimationFrame(() => setTimeout(done)))");
    assert!(brightness() + 30 < light);
}

#[test]
#[ignore = "needs Chromium"]
fn names_stay_text_and_odd_profiles_open() {
    let name = "</script><!--<img src=x onerror=\"document.title=1\">{{data}}&amp\\'`${1}`";
    let scratch = Scratch::new();
    scratch.write("run", Recording::new(1000).busy(&format!("{name};{name}"), 9).bytes());
    scratch.write("title", format!("</title>{name}"));
    let page = Page::open(&scratch, "preport html run --title \"$(cat title)\"");
    page.click("by-thread");
    assert!(page.zoom(0.5, 1).starts_with(name) && page.zoom(0.5, 2).starts_with(name));
    assert_eq!(page.functions(), json!([format!("{name} 100.0% 100.0%")]));
    assert_eq!(page.0.run("return document.title"), format!("</title>{name}"));
    let fetched = "return document.images.length + performance.getEntriesByType('resource').length";
    assert_eq!(page.0.run(fetched), 0);

    let deep = format!("app{};leaf", ";recurse".repeat(20_000));
    scratch.write("deep", Recording::new(1000).busy(&deep, 1).bytes());
    scratch.write("none", Recording::new(1000).bytes());
    for (input, words) in [("deep", "2 functions"), ("none", "no samples to show")] {
        scratch.ok(&format!("preport html {input} > report.html"));
        page.0.visit(&scratch.path("report.html"));
        page.0.wait_for(&format!("document.body.innerText.includes('{words}')"));
    }
    assert_eq!(page.0.errors(), [""; 0]);
}

#[test]
fn a_cut_stream_gives_a_page_that_says_so() {
    let scratch = Scratch::new();
    scratch.write("run", two_phases().bytes());
    let outcome = scratch.run("head -c 2000 run | preport html");
    assert_eq!(outcome.status, 2);
    assert!(outcome.stdout.contains("\"cut\":\"") && outcome.stdout.ends_with("</html>\n"));
}
