//! What the tests ask of any browser.

use std::time::Duration;

use serde_json::Value;

pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// The commands of WebDriver that are used, by Firefox's names for them.
#[derive(Clone, Copy, Debug)]
pub(super) enum Request {
    Navigate,
    Back,
    Refresh,
    ExecuteScript,
    PerformActions,
    SendAlertText,
    AcceptAlert,
    SetWindowRect,
}

pub(super) trait Driver {
    /// Gives the command's value, and panics if it fails.
    fn send(&self, request: Request, body: Value) -> Value;

    /// `dark` or `light`.
    fn prefer_scheme(&self, scheme: &str);

    /// The errors that pages have logged since the last call.
    fn errors(&self) -> Vec<String>;
}
