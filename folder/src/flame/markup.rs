//! Puts text, counts and colours into an SVG.

use inferno::flamegraph::color::Color;
use perfpipe_formats::text::printable;
use perfpipe_profile::Resolution;

/// Text for an element or a quoted attribute.
pub(super) fn escaped(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('"', "&quot;");
    text.replace('<', "&lt;").replace('>', "&gt;")
}

/// Text for an XML comment, which can neither hold `--` nor end in `-`.
pub(super) fn comment(text: &str) -> String {
    printable(text).replace("--", "- -").replace("--", "- -") + " "
}

/// Text for a string in the picture's style sheet, which inferno does not escape.
pub(super) fn style_text(text: &str) -> String {
    printable(text).replace(['<', '>', '&'], "")
}

/// A colour as inferno writes it.
pub(super) fn rgb(Color { r, g, b }: Color) -> String {
    format!("rgb({r},{g},{b})")
}

/// A number of units on the input's scale, with commas and with all its digits.
pub(super) fn count(units: u64, Resolution(places): Resolution) -> String {
    let zeros = "0".repeat(places.unsigned_abs() as usize);
    let digits = if places < 0 { format!("{units}{zeros}") } else { format!("{zeros}{units}") };
    let (whole, fraction) = digits.split_at(digits.len() - places.max(0) as usize);
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty());
    let groups: Vec<_> = whole.unwrap_or("0").as_bytes().rchunks(3).rev().collect();
    let number = format!("{}.{fraction}", String::from_utf8_lossy(&groups.join(&b',')));
    number.trim_end_matches('0').trim_end_matches('.').to_owned()
}
