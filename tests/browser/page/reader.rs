//! Uses a page as its reader would.

use serde_json::Value;

use crate::browser::{Browser, Engine, Point, by_id};
use crate::recording::Recording;
use crate::support::Scratch;

/// The height of a row of the flame graph.
pub(super) const ROW: f64 = 19.0;

pub(super) struct Page<'a> {
    pub(super) browser: &'a Browser,
    pub(super) engine: Engine,
    pub(super) scratch: Scratch,
}

impl<'a> Page<'a> {
    pub(super) fn new(browser: &'a Browser, engine: Engine) -> Self {
        Self { browser, engine, scratch: Scratch::new() }
    }

    /// Saves the recording as `p`, and opens its report.
    pub(super) fn make(&self, recording: Recording, flags: &str) {
        recording.save(&self.scratch, "p");
        self.scratch.ok(&format!("preport html {flags} p -o report.html"));
        self.open("");
    }

    pub(super) fn open(&self, view: &str) {
        self.browser.visit(&self.scratch.path(format!("report.html#{view}")));
    }

    /// After a zoom, the chosen function's panel follows a moment later.
    pub(super) fn settle(&self) {
        self.browser.wait_for(&format!("{}.ariaBusy != 'true'", by_id("views")));
    }

    pub(super) fn text(&self, id: &str) -> String {
        self.browser.run(&format!("return {}.textContent", by_id(id))).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(super) fn wait_for_text(&self, id: &str, text: &str) {
        self.browser.wait_until(&format!("{}.textContent", by_id(id)), text);
    }

    /// Each row of a table: its name, and then its figures.
    pub(super) fn rows(&self, id: &str) -> Vec<String> {
        let rows = self.browser.run(&format!(
            "return [...{}.tBodies[0].rows].map(row => ['.name', '.number span']
                .flatMap(part => [...row.querySelectorAll(part)]).map(e => e.textContent).join(' '))",
            by_id(id)
        ));
        serde_json::from_value(rows).unwrap()
    }

    /// Clicks the element that matches `selector` and whose text starts with `text`.
    pub(super) fn click_text(&self, selector: &str, text: &str) {
        let all = format!("[...document.querySelectorAll('{selector}')]");
        self.browser.click(&format!("{all}.find(e => e.textContent.startsWith('{text}'))"));
    }

    pub(super) fn click(&self, id: &str) {
        self.browser.click(&format!("({0}.labels?.[0] ?? {0})", by_id(id)));
    }

    pub(super) fn choose(&self, id: &str, index: usize) {
        let select = by_id(id);
        let script = format!(
            "{select}.selectedIndex = {index}; {select}.dispatchEvent(new Event('change'))"
        );
        self.browser.run(&script);
    }

    /// The point of an element that is the fraction `x` across it, and `y` pixels down.
    pub(super) fn point(&self, id: &str, x: f64, y: f64) -> Point {
        let point = self.browser.run(&format!(
            "const e = {}; e.closest('section').scrollIntoView({{block: 'nearest'}});
             const r = e.getBoundingClientRect(); return [r.x + {x} * r.width, r.y + {y}]",
            by_id(id)
        ));
        (point[0].as_f64().unwrap() as i64, point[1].as_f64().unwrap() as i64)
    }

    /// A point in a box of the flame graph, by its row in the graph's window.
    pub(super) fn in_box(&self, x: f64, row: u8) -> Point {
        self.point("flame", x, (f64::from(row) + 0.5) * ROW)
    }

    /// Clicks a box, and returns what the page then says is in focus.
    pub(super) fn zoom(&self, x: f64, row: u8) -> String {
        let point = self.in_box(x, row);
        self.browser.drag(point, point);
        self.settle();
        self.text("focus")
    }

    /// An expression for the flame graph's colour at the top edge of a row, above any text.
    pub(super) fn pixel(x: f64, row: u8) -> String {
        let (canvas, y) = (by_id("flame"), f64::from(row) * ROW + 1.0);
        format!("[...{canvas}.getContext('2d').getImageData({x} * {canvas}.width, {y}, 1, 1).data]")
    }

    pub(super) fn colour(&self, x: f64, row: u8) -> Value {
        self.browser.run(&format!("return {}", Self::pixel(x, row)))
    }

    /// Whether any part of the flame graph's window has the colour of a variable of the style sheet.
    pub(super) fn shows_colour(&self, variable: &str) -> bool {
        self.browser.run(&format!(
            "const c = {}, hex = getComputedStyle(c).getPropertyValue('{variable}').trim();
             const wanted = parseInt('ff' + hex.match(/\\w\\w/g).reverse().join(''), 16);
             return new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer).includes(wanted)",
            by_id("flame")
        )) == true
    }

    /// All that the page says, and the state of all its controls.
    pub(super) fn everything() -> &'static str {
        "JSON.stringify([document.body.innerText, [...document.querySelectorAll('input, select')].map(e => [e.value, e.checked])])"
    }
}
