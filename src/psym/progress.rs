//! Shows downloads from debuginfod, which can hold a profile up for minutes.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use perfpipe_binary::Download;
use perfpipe_formats::text::printable;

use crate::shell::Messages;

const LAYOUT: &str = "psym: fetching debug info for {msg} {wide_bar} {bytes}/{total_bytes}";

/// Draws a bar for each download in progress, if stderr is a terminal.
pub(super) fn of_downloads(messages: &Messages) -> impl Fn(Download<'_>) + Send + Sync + use<> {
    let screen = messages.shows_progress().then(MultiProgress::new);
    let bars = Mutex::new(HashMap::new());
    move |download| {
        let Some(screen) = &screen else { return };
        let mut bars = bars.lock().unwrap_or_else(PoisonError::into_inner);
        let bar = bars.entry(download.binary.to_owned()).or_insert_with(|| {
            let style = ProgressStyle::with_template(LAYOUT).expect("the layout is valid");
            let name = download.binary.file_name().unwrap_or_default().to_string_lossy();
            let name = printable(&name).into_owned();
            screen.add(ProgressBar::no_length().with_style(style).with_message(name))
        });
        bar.set_length(download.total.unwrap_or(download.received));
        bar.set_position(download.received);
        if download.is_over {
            bar.finish_and_clear();
            bars.remove(download.binary);
        }
    }
}
