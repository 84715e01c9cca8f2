//! Headless Chromium, through chromedriver.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::driver::{Driver, PATIENCE, Request};

pub(super) struct Chromium {
    driver: Child,
    /// Kept open, since the driver dies if it cannot write.
    log: BufReader<ChildStdout>,
    port: u16,
    session: String,
}

impl Chromium {
    pub(super) fn start(home: &Path) -> Self {
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("HOME", home).env("TMPDIR", home);
        let mut driver = command.stdout(Stdio::piped()).spawn().expect("chromedriver");
        let log = BufReader::new(driver.stdout.take().unwrap());
        let mut browser = Self { driver, log, port: 0, session: String::new() };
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
        ];
        let wanted = json!({"goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "SEVERE"}, "unhandledPromptBehavior": "ignore"});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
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

impl Driver for Chromium {
    fn send(&self, request: Request, body: Value) -> Value {
        let path = match request {
            Request::Navigate => "/url",
            Request::Back => "/back",
            Request::Refresh => "/refresh",
            Request::ExecuteScript => "/execute/sync",
            Request::PerformActions => "/actions",
            Request::SendAlertText => "/alert/text",
            Request::AcceptAlert => "/alert/accept",
            Request::SetWindowRect => "/window/rect",
        };
        self.post(path, body)
    }

    fn prefer_scheme(&self, scheme: &str) {
        let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.post(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setEmulatedMedia", "params": params}),
        );
    }

    fn errors(&self) -> Vec<String> {
        let log = self.post("/se/log", json!({"type": "browser"}));
        log.as_array().unwrap().iter().map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        // A test that is failing already has the error to report.
        let _ = self.request("DELETE", "", "");
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
