//! Headless Firefox. Debian has no geckodriver, so this speaks Firefox's own Marionette: WebDriver's
//! commands as JSON, each after its length and a colon.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::driver::{Driver, PATIENCE, Request};

const PREFERENCES: &str = r#"
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.proxy.type", 0);
"#;

pub(super) struct Firefox {
    process: Process,
    stream: RefCell<BufReader<TcpStream>>,
}

struct Process(Child);

impl Firefox {
    pub(super) fn start(home: &Path) -> Self {
        std::fs::write(home.join("user.js"), PREFERENCES).unwrap();
        let mut command = Command::new("firefox-esr");
        command.args(["--headless", "--marionette", "--remote-allow-system-access", "--profile"]);
        command.arg(home).env_clear().env("PATH", "/usr/bin").env("HOME", home).env("TMPDIR", home);
        let command = command.stdout(Stdio::null()).stderr(Stdio::null());
        let process = Process(command.spawn().expect("firefox-esr"));
        let deadline = Instant::now() + PATIENCE;
        let port: u16 = loop {
            let text = std::fs::read_to_string(home.join("MarionetteActivePort"));
            if let Ok(port) = text.unwrap_or_default().trim().parse() {
                break port;
            }
            assert!(Instant::now() < deadline, "Firefox did not start");
            std::thread::sleep(Duration::from_millis(50));
        };
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let browser = Self { process, stream: BufReader::new(stream).into() };
        assert_eq!(browser.receive()["marionetteProtocol"], 3);
        browser.command("WebDriver:NewSession", json!({"unhandledPromptBehavior": "ignore"}));
        browser
    }

    fn command(&self, name: &str, body: Value) -> Value {
        let text = json!([0, 0, name, body]).to_string();
        let message = format!("{}:{text}", text.len());
        self.stream.borrow_mut().get_mut().write_all(message.as_bytes()).unwrap();
        let mut reply = self.receive();
        assert!(reply[2].is_null(), "{text}: {}", reply[2]["message"]);
        reply[3]["value"].take()
    }

    fn receive(&self) -> Value {
        let (mut stream, mut length) = (self.stream.borrow_mut(), Vec::new());
        stream.read_until(b':', &mut length).unwrap();
        let length = String::from_utf8(length).unwrap().trim_end_matches(':').parse().unwrap();
        serde_json::from_reader(stream.by_ref().take(length)).unwrap()
    }

    /// Runs a script in the browser itself, and not in the page.
    fn run_privileged(&self, script: &str) -> Value {
        self.command("Marionette:SetContext", json!({"value": "chrome"}));
        let value = self.send(Request::ExecuteScript, json!({"script": script, "args": []}));
        self.command("Marionette:SetContext", json!({"value": "content"}));
        value
    }
}

impl Driver for Firefox {
    fn send(&self, request: Request, body: Value) -> Value {
        self.command(&format!("WebDriver:{request:?}"), body)
    }

    fn prefer_scheme(&self, scheme: &str) {
        let (name, value) = ("layout.css.prefers-color-scheme.content-override", scheme != "dark");
        self.run_privileged(&format!("Services.prefs.setIntPref('{name}', +{value})"));
    }

    fn errors(&self) -> Vec<String> {
        let errors = self.run_privileged(
            "const all = Services.console.getMessageArray(); Services.console.reset();
             const isError = m => m instanceof Ci.nsIScriptError && m.flags == m.errorFlag;
             return all.filter(m => isError(m) && m.sourceName.startsWith('file:')).map(m => m.message)",
        );
        serde_json::from_value(errors).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Its other processes end when they lose this one.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
