//! Drives headless Chromium or Firefox, with real clicks, touches and keys.

// Each test program uses its own part of this module.
#![allow(dead_code)]

mod chromium;
mod driver;
mod firefox;

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::chromium::Chromium;
use self::driver::{Driver, PATIENCE, Request};
use self::firefox::Firefox;

/// WebDriver's characters for keys.
pub(crate) mod keys {
    pub(crate) const TAB: &str = "\u{e004}";
    pub(crate) const ENTER: &str = "\u{e006}";
    pub(crate) const SHIFT: &str = "\u{e008}";
    pub(crate) const ESCAPE: &str = "\u{e00c}";
    pub(crate) const LEFT: &str = "\u{e012}";
    pub(crate) const UP: &str = "\u{e013}";
    pub(crate) const RIGHT: &str = "\u{e014}";
    pub(crate) const DOWN: &str = "\u{e015}";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Chromium,
    Firefox,
}

/// In the window's pixels.
pub(crate) type Point = (i64, i64);

/// One window of 1,280 by 800 pixels, in a browser that can reach no host. It closes when this is dropped.
pub(crate) struct Browser {
    driver: Box<dyn Driver>,
    home: tempfile::TempDir,
}

impl Browser {
    /// Opens `file` in Chromium.
    pub(crate) fn open(file: &Path) -> Self {
        let browser = Self::start(Engine::Chromium);
        browser.visit(file);
        browser
    }

    pub(crate) fn start(engine: Engine) -> Self {
        let home = tempfile::tempdir().unwrap();
        let driver: Box<dyn Driver> = match engine {
            Engine::Chromium => Box::new(Chromium::start(home.path())),
            Engine::Firefox => Box::new(Firefox::start(home.path())),
        };
        let browser = Self { driver, home };
        browser.resize(1280, 800);
        browser
    }

    /// Neither browser goes under 500 pixels of width.
    pub(crate) fn resize(&self, width: u32, height: u32) {
        self.driver.send(Request::SetWindowRect, json!({"width": width, "height": height}));
    }

    /// Opens a file afresh. Its name may end in a query or a fragment.
    pub(crate) fn visit(&self, file: &Path) {
        self.driver.send(Request::Navigate, json!({"url": "about:blank"}));
        self.driver.send(Request::Navigate, json!({"url": format!("file://{}", file.display())}));
    }

    pub(crate) fn back(&self) {
        self.driver.send(Request::Back, json!({}));
    }

    pub(crate) fn reload(&self) {
        self.driver.send(Request::Refresh, json!({}));
    }

    /// Runs the body of a function, and gives what it returns.
    pub(crate) fn run(&self, script: &str) -> Value {
        self.driver.send(Request::ExecuteScript, json!({"script": script, "args": []}))
    }

    /// Waits until the expression `condition` is true.
    #[track_caller]
    pub(crate) fn wait_for(&self, condition: &str) {
        self.wait_until(&format!("Boolean({condition})"), true);
    }

    /// Waits until `expression` has the value `wanted`.
    #[track_caller]
    pub(crate) fn wait_until(&self, expression: &str, wanted: impl Into<Value>) {
        let (deadline, wanted) = (Instant::now() + PATIENCE / 4, wanted.into());
        loop {
            let value = self.run(&format!("return {expression}"));
            if value == wanted {
                return;
            }
            assert!(Instant::now() < deadline, "{expression} stays {value}, not {wanted}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The middle of the element that the expression `element` gives, once it is scrolled into view.
    pub(crate) fn middle(&self, element: &str) -> Point {
        let point = self.run(&format!(
            "const e = {element}; e.scrollIntoView({{block: 'nearest'}});
             const r = e.getBoundingClientRect(); return [r.x + r.width / 2, r.y + r.height / 2]"
        ));
        (point[0].as_f64().unwrap() as i64, point[1].as_f64().unwrap() as i64)
    }

    /// Clicks that element with the mouse.
    pub(crate) fn click(&self, element: &str) {
        let point = self.middle(element);
        self.drag(point, point);
    }

    pub(crate) fn hover(&self, point: Point) {
        self.point("mouse", vec![move_to(point)]);
    }

    /// Presses the mouse's button at one point, and lets go at another.
    pub(crate) fn drag(&self, from: Point, to: Point) {
        self.point("mouse", stroke(from, to, 1));
    }

    /// The same with a finger.
    pub(crate) fn swipe(&self, from: Point, to: Point) {
        self.point("touch", stroke(from, to, if from == to { 0 } else { 5 }));
    }

    /// Types into whatever has the focus. After [`keys::SHIFT`], that key stays down to the end.
    pub(crate) fn type_text(&self, text: &str) {
        let action = |kind, key: char| json!({"type": kind, "value": key});
        let is_held = |key: &char| keys::SHIFT.contains(*key);
        let press =
            |key| [Some(action("keyDown", key)), (!is_held(&key)).then(|| action("keyUp", key))];
        let releases = text.chars().filter(is_held).map(|key| action("keyUp", key));
        let actions: Vec<_> = text.chars().flat_map(press).flatten().chain(releases).collect();
        self.act(json!({"type": "key", "id": "keyboard", "actions": actions}));
    }

    /// Answers the page's `prompt()`.
    pub(crate) fn answer(&self, text: &str) {
        self.driver.send(Request::SendAlertText, json!({"text": text}));
        self.driver.send(Request::AcceptAlert, json!({}));
    }

    /// Makes the page prefer a dark or a light colour scheme.
    pub(crate) fn prefer_dark(&self, is_dark: bool) {
        self.driver.prefer_scheme(if is_dark { "dark" } else { "light" });
    }

    /// The errors that pages have logged since the last call.
    pub(crate) fn errors(&self) -> Vec<String> {
        self.driver.errors()
    }

    /// Waits until a page logs an error that holds `text`.
    pub(crate) fn wait_for_error(&self, text: &str) {
        let deadline = Instant::now() + PATIENCE / 4;
        while !self.errors().iter().any(|error| error.contains(text)) {
            assert!(Instant::now() < deadline, "no error has {text}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    fn point(&self, kind: &str, actions: Vec<Value>) {
        let parameters = json!({"pointerType": kind});
        self.act(
            json!({"type": "pointer", "id": kind, "parameters": parameters, "actions": actions}),
        );
    }

    fn act(&self, source: Value) {
        self.driver.send(Request::PerformActions, json!({"actions": [source]}));
    }
}

/// The expression for the element with this id.
pub(crate) fn by_id(id: &str) -> String {
    format!("document.getElementById('{id}')")
}

fn move_to((x, y): Point) -> Value {
    json!({"type": "pointerMove", "x": x, "y": y, "duration": 0})
}

fn stroke(from: Point, to: Point, steps: i64) -> Vec<Value> {
    let between = |a: i64, b: i64, step| a + (b - a) * step / steps;
    let moves =
        (1..=steps).map(|step| move_to((between(from.0, to.0, step), between(from.1, to.1, step))));
    let button = |action| json!({"type": action, "button": 0});
    [move_to(from), button("pointerDown")]
        .into_iter()
        .chain(moves)
        .chain([button("pointerUp")])
        .collect()
}
