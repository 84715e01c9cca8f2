//! The name and the colour of each function in a picture.

use std::io;

use inferno::flamegraph::color::{BasicPalette, Color, PaletteMap};
use inferno::flamegraph::{self, Palette};
use perfpipe_formats::folded::frame_name;
use perfpipe_profile::Marker;

use super::layout::Frames;

const MARKER_FILL: Color = Color { r: 200, g: 200, b: 200 };
const WAIT_FILL: Color = Color { r: 170, g: 175, b: 235 };
const SCRIPT_EXTENSIONS: [&str; 11] =
    ["py", "pyx", "pyw", "rb", "rake", "php", "phtml", "js", "mjs", "cjs", "ts"];

/// What folded text tells of a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Native,
    Kernel,
    Script,
    Wait,
    Marker,
}

impl Kind {
    /// An inlined frame is marked only as that, so it is a script's if its caller is.
    fn of(text: &str, caller: Option<&Self>) -> Self {
        let name = without_annotation(text);
        match Marker::named(name) {
            Some(marker) => marker.wait().map_or(Self::Marker, |_| Self::Wait),
            None if text.ends_with("_[k]") => Self::Kernel,
            None if text.ends_with("_[j]") || names_a_script(name) => Self::Script,
            None if text.ends_with("_[i]") && caller == Some(&Self::Script) => Self::Script,
            None => Self::Native,
        }
    }

    /// Its name in a legend.
    fn name(self) -> Option<&'static str> {
        match self {
            Self::Native => Some("native"),
            Self::Kernel => Some("kernel"),
            Self::Script => Some("script or JIT"),
            Self::Wait => Some("waiting"),
            Self::Marker => None,
        }
    }
}

pub(super) struct Label {
    pub(super) name: String,
    pub(super) fill: Color,
}

/// The labels that some frame has, in the order of their first frames.
pub(super) struct Labels {
    pub(super) all: Vec<Label>,
    /// By label of the frames, its place in `all`.
    pub(super) places: Vec<usize>,
    /// The kinds of code with a colour of each, if there is more than one.
    pub(super) legend: Vec<(Color, String)>,
}

impl Labels {
    /// Under the usual palette, each kind of code gets another of inferno's.
    pub(super) fn of(frames: &Frames, palette: Palette, hash: bool) -> io::Result<Self> {
        let (mut texts, mut places) = (Vec::new(), vec![usize::MAX; frames.names.len()]);
        let is_by_kind = palette == Palette::Basic(BasicPalette::Hot);
        // The kind of each text, and those of the last frame and its callers.
        let (mut kinds, mut path) = (Vec::new(), Vec::new());
        for frame in &frames.all {
            let place = &mut places[frame.label as usize];
            path.truncate(frame.depth as usize);
            if *place == usize::MAX {
                *place = texts.len();
                let text = frame_name(&frames.names[frame.label as usize]);
                kinds.push(if is_by_kind { Kind::of(&text, path.last()) } else { Kind::Native });
                texts.push(text);
            }
            path.push(kinds[*place]);
        }
        let (aqua, green) = (BasicPalette::Aqua, BasicPalette::Green);
        let mut fills = PaletteMap::default();
        for (wanted, palette) in [
            (Kind::Native, palette),
            (Kind::Kernel, Palette::Basic(aqua)),
            (Kind::Script, Palette::Basic(green)),
        ] {
            let texts = texts.iter().zip(&kinds).filter(|(_, kind)| **kind == wanted);
            add_fills(texts.map(|(text, _)| &**text), palette, hash, &mut fills)?;
        }
        let label = |(text, kind): (&std::borrow::Cow<'_, str>, &Kind)| Label {
            name: without_annotation(text).to_owned(),
            fill: match kind {
                Kind::Native | Kind::Kernel | Kind::Script => {
                    fills.get(text).unwrap_or(MARKER_FILL)
                }
                Kind::Wait => WAIT_FILL,
                Kind::Marker => MARKER_FILL,
            },
        };
        let mut all: Vec<_> = texts.iter().zip(&kinds).map(label).collect();
        "all".clone_into(&mut all[0].name);
        let entry = |wanted: Kind| {
            let first = (1..all.len()).find(|&at| kinds[at] == wanted)?;
            Some((all[first].fill, wanted.name()?.to_owned()))
        };
        let shown = [Kind::Native, Kind::Kernel, Kind::Script, Kind::Wait];
        let legend: Vec<_> = shown.into_iter().filter_map(entry).collect();
        Ok(Self { all, places, legend: if legend.len() > 1 { legend } else { Vec::new() } })
    }
}

/// Red for growth and blue for shrinkage, at their fullest for a change of `largest`.
pub(super) fn change_fill(growth: i64, largest: i64) -> Color {
    let pale = 250 - (150.0 * growth.abs() as f64 / largest.max(1) as f64).ceil() as u8;
    match growth.signum() {
        1 => Color { r: 255, g: pale, b: pale },
        -1 => Color { r: pale, g: pale, b: 255 },
        _ => Color { r: pale, g: pale, b: pale },
    }
}

/// inferno tells its colour for a name only by drawing it.
fn add_fills<'a>(
    texts: impl Iterator<Item = &'a str>,
    palette: Palette,
    hash: bool,
    fills: &mut PaletteMap,
) -> io::Result<()> {
    // With a caller and a callee, no name can be taken for a comment or a weight.
    let lines: Vec<_> = texts.map(|text| format!("-;{text};- 1")).collect();
    if lines.is_empty() {
        return Ok(());
    }
    let mut settings = flamegraph::Options::default();
    (settings.colors, settings.hash, settings.deterministic) = (palette, hash, true);
    (settings.palette_map, settings.min_width, settings.flame_chart) = (Some(fills), 0.0, true);
    flamegraph::from_lines(&mut settings, lines.iter().map(String::as_str), io::sink())
}

/// `name` for `name_[k]`.
fn without_annotation(text: &str) -> &str {
    ["_[k]", "_[i]", "_[j]", "_[w]"].iter().find_map(|end| text.strip_suffix(end)).unwrap_or(text)
}

/// Whether it is like `parse (app.py)`, `parse (app.py:12)` or `load (<frozen importlib>)`.
fn names_a_script(name: &str) -> bool {
    let Some((_, place)) = name.strip_suffix(')').and_then(|name| name.rsplit_once(" (")) else {
        return false;
    };
    let has_line = |(_, line): &(&str, &str)| line.bytes().all(|byte| byte.is_ascii_digit());
    let file = place.rsplit_once(':').filter(has_line).map_or(place, |(file, _)| file);
    file.starts_with('<') && file.ends_with('>')
        || file.rsplit_once('.').is_some_and(|(_, end)| SCRIPT_EXTENSIONS.contains(&end))
}
