//! Drives headless Chromium over WebDriver, with real clicks and keys.

// Each test program uses its own part of this module.
#![allow(dead_code)]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(120);

/// One window of 1,200 by 800 pixels. It closes when this is dropped.
pub(crate) struct Browser {
    driver: Child,
    /// Kept open, since the driver dies if it cannot write.
    log: BufReader<ChildStdout>,
    port: u16,
    session: String,
    home: tempfile::TempDir,
}

impl Browser {
    /// Starts a browser that can reach no host, and opens `file` in it.
    pub(crate) fn open(file: &Path) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("HOME", home.path()).env("TMPDIR", home.path());
        let mut driver = command.stdout(Stdio::piped()).spawn().expect("chromedriver");
        let log = BufReader::new(driver.stdout.take().unwrap());
        let mut browser = Self { driver, log, port: 0, session: String::new(), home };
        let port = |line: String| line.split_once("successfully on port ").map(|p| p.1.to_owned());
        let port = (&mut browser.log).lines().map_while(Result::ok).find_map(port).unwrap();
        browser.port = port.trim_end_matches('.').parse().unwrap();
        let flags = [
            "--headless=new",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--window-size=1200,800",
        ];
        let wanted = json!({"goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"}, "unhandledPromptBehavior": "ignore"});
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.visit(file);
        browser
    }

    /// Opens another file.
    pub(crate) fn visit(&self, file: &Path) {
        self.send("/url", json!({"url": format!("file://{}", file.display())}));
    }

    /// Runs the body of a function, and gives what it returns.
    #[track_caller]
    pub(crate) fn run(&self, script: &str) -> Value {
        self.send("/execute/sync", json!({"script": script, "args": []}))
    }

    /// Waits until the expression `condition` is true.
    #[track_caller]
    pub(crate) fn wait_for(&self, condition: &str) {
        let deadline = Instant::now() + PATIENCE / 4;
        while self.run(&format!("return Boolean({condition})")) != true {
            assert!(Instant::now() < deadline, "never true: {condition}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// The middle of the element that the expression `element` gives, in the window's pixels.
    #[track_caller]
    pub(crate) fn middle(&self, element: &str) -> (i64, i64) {
        let point = self.run(&format!(
            "const e = {element}; e.scrollIntoView({{block: 'nearest'}});
             const r = e.getBoundingClientRect(); return [r.x + r.width / 2, r.y + r.height / 2]"
        ));
        (point[0].as_f64().unwrap() as i64, point[1].as_f64().unwrap() as i64)
    }

    /// Clicks that element with the mouse.
    #[track_caller]
    pub(crate) fn click(&self, element: &str) {
        let point = self.middle(element);
        self.drag(point, point);
    }

    /// Presses the mouse's button at one point, and lets go at another.
    pub(crate) fn drag(&self, from: (i64, i64), to: (i64, i64)) {
        let go = |(x, y)| json!({"type": "pointerMove", "x": x, "y": y, "duration": 0});
        let button = |action| json!({"type": action, "button": 0});
        let actions = [go(from), button("pointerDown"), go(to), button("pointerUp")];
        self.act(json!({"type": "pointer", "id": "mouse", "actions": actions}));
    }

    /// Types into whatever has the focus. Enter is `\u{e007}`, and Escape `\u{e00c}`.
    pub(crate) fn type_text(&self, text: &str) {
        let press =
            |key: char| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Vec<_> = text.chars().flat_map(press).collect();
        self.act(json!({"type": "key", "id": "keyboard", "actions": actions}));
    }

    /// Answers the page's `prompt()`.
    pub(crate) fn answer(&self, text: &str) {
        self.send("/alert/text", json!({"text": text}));
        self.send("/alert/accept", json!({}));
    }

    /// Makes the page prefer a dark or a light colour scheme.
    pub(crate) fn prefer_dark(&self, is_dark: bool) {
        let scheme = if is_dark { "dark" } else { "light" };
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        let command = json!({"cmd": "Emulation.setEmulatedMedia", "params": params});
        self.send("/goog/cdp/execute", command);
    }

    /// The errors that pages have logged since the last call.
    pub(crate) fn errors(&self) -> Vec<String> {
        let log = self.send("/se/log", json!({"type": "browser"}));
        log.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }

    /// Saves the window as a PNG file.
    pub(crate) fn screenshot(&self, file: &Path) {
        let encoded = self.home.path().join("screenshot");
        let reply = self.request("GET", "/screenshot", "").unwrap();
        std::fs::write(&encoded, reply["value"].as_str().unwrap()).unwrap();
        let png = Command::new("base64").arg("-d").arg(encoded).output().unwrap().stdout;
        std::fs::write(file, png).unwrap();
    }

    fn act(&self, source: Value) {
        self.send("/actions", json!({"actions": [source]}));
    }

    #[track_caller]
    fn send(&self, path: &str, body: Value) -> Value {
        let value = self.request("POST", path, &body.to_string()).unwrap()["value"].take();
        assert!(value["stacktrace"].is_null(), "{path} {body}: {}", value["message"]);
        value
    }

    fn request(&self, method: &str, path: &str, body: &str) -> std::io::Result<Value> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let (session, length) = (&self.session, body.len());
        let head = format!("{method} /session{session}{path} HTTP/1.1\r\nHost: localhost");
        stream.write_all(format!("{head}\r\nContent-Length: {length}\r\n\r\n{body}").as_bytes())?;
        let (mut reply, mut line, mut length) = (BufReader::new(stream), String::new(), 0);
        while reply.read_line(&mut line)? > "\r\n".len() {
            if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
                length = value.trim().parse().map_err(std::io::Error::other)?;
            }
            line.clear();
        }
        Ok(serde_json::from_reader(reply.take(length))?)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // A test that is failing already has the error to report.
        let _ = self.request("DELETE", "", "");
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
