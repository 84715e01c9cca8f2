//! Draws flame graphs, through inferno.
//!
//! inferno takes lines of text, and misreads some of them. So the stacks are merged, ordered,
//! scaled and pruned here, and it is only asked to draw them, one after another as in a chart.

mod layout;
mod markup;

use std::borrow::Cow;
use std::io::{self, Write};

use ::inferno::flamegraph::{self as inferno, Direction, Palette, TextTruncateDirection};
use perfpipe_formats::text::{printable, suggestion};
use perfpipe_profile::{Label, NamePattern, Resolution, Stacks};

use self::layout::Layout;
use self::markup::MarkRemover;

/// The names of the palettes.
pub const PALETTES: &[&str] = Palette::VARIANTS;

/// The width that a picture has until it is in a browser, if none is given.
const NOMINAL_WIDTH: u32 = 1200;
/// inferno's margins, left and right together.
const MARGINS: u32 = 20;

/// The width under which a frame is left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MinWidth {
    /// In pixels.
    Pixels(f64),
    /// In percent of the whole.
    Percent(f64),
}

/// How to draw.
#[derive(Clone, Debug)]
pub struct Options {
    /// The title, if not the usual one.
    pub title: Option<String>,
    /// A second title.
    pub subtitle: Option<String>,
    /// A comment in the file.
    pub notes: String,
    /// The width in pixels; `None` follows the browser's window.
    pub width: Option<u32>,
    /// The height of a frame in pixels.
    pub frame_height: u16,
    /// The width under which a frame is left out.
    pub min_width: MinWidth,
    /// The font's family.
    pub font: String,
    /// The font's size in pixels.
    pub font_size: u16,
    /// What the weights count.
    pub count_name: String,
    /// The word before a frame's name in the line of details.
    pub name_type: String,
    /// One of [`PALETTES`].
    pub colors: String,
    /// `yellow`, `blue`, `green`, `grey` or `#rrggbb`, if not the palette's own.
    pub background: Option<String>,
    /// Colours follow the start and end of each name, as in flamegraph.pl, and not all of it.
    pub hash: bool,
    /// Stacks are merged from their innermost frames.
    pub reverse: bool,
    /// Stacks hang from the top.
    pub inverted: bool,
    /// Growth is blue and shrinkage red.
    pub negate: bool,
    /// If there are any, each stack starts at the outermost of these functions, or is left out.
    pub roots: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            title: None,
            subtitle: None,
            notes: String::new(),
            width: None,
            frame_height: 16,
            min_width: MinWidth::Pixels(0.1),
            font: "monospace".to_owned(),
            font_size: 12,
            count_name: "samples".to_owned(),
            name_type: "Function:".to_owned(),
            colors: "hot".to_owned(),
            background: None,
            hash: false,
            reverse: false,
            inverted: false,
            negate: false,
            roots: Vec::new(),
        }
    }
}

/// Why there is no picture. Only after [`Error::Io`] may part of one have been written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No stack has any weight.
    #[error("there are no stacks to draw")]
    Empty,
    /// An option cannot be used.
    #[error("{0}")]
    Option(String),
    /// The picture could not be written.
    #[error("cannot write the picture")]
    Io(#[from] io::Error),
}

/// Writes an SVG: a flame graph, or a flame chart of [`Stacks::in_order`].
pub fn draw(stacks: &Stacks, options: &Options, output: impl Write) -> Result<(), Error> {
    let shaped = shape(stacks, options);
    check_weight(shaped.total(), stacks, options)?;
    let resolution = Resolution::of(&[&shaped]);
    let layout = Layout::new(resolution, min_share(options));
    let (title, text) = match shaped.runs() {
        Some(runs) => ("Flame Chart", layout.chart(shaped.tree(), runs)),
        None => ("Flame Graph", layout.graph(shaped.tree(), shaped.weights(), None)),
    };
    render(&text, title, resolution, options, output)
}

/// Writes an SVG with the widths of `new`, coloured by how each frame's own weight has changed
/// since `base`. Stacks that are gone stand under `[vanished]`, with the widths that they had.
pub fn draw_differential(
    base: &Stacks,
    new: &Stacks,
    options: &Options,
    output: impl Write,
) -> Result<(), Error> {
    let (before, after) = (shape(base, options), shape(new, options));
    check_weight(before.total() + after.total(), new, options)?;
    let resolution = Resolution::of(&[&before, &after]);
    let text = Layout::new(resolution, min_share(options)).differential(&before, &after);
    render(&text, "Differential Flame Graph", resolution, options, output)
}

fn shape<'a>(stacks: &'a Stacks, options: &Options) -> Cow<'a, Stacks> {
    if options.roots.is_empty() && !options.reverse {
        return Cow::Borrowed(stacks);
    }
    let roots: Vec<_> = options.roots.iter().map(|root| NamePattern::new(root)).collect();
    let is_root = |name: &&str| roots.is_empty() || roots.iter().any(|r| r.matches_function(name));
    Cow::Owned(stacks.rewritten(|names| {
        names.drain(..names.iter().position(is_root).unwrap_or(names.len()));
        if options.reverse {
            names.reverse();
        }
    }))
}

fn check_weight(total: f64, unshaped: &Stacks, options: &Options) -> Result<(), Error> {
    match options.roots.first() {
        _ if total > 0.0 => Ok(()),
        Some(root) if unshaped.total() > 0.0 => {
            let offer = suggestion(root, unshaped.tree().labels().map(Label::name));
            Err(Error::Option(format!("no stack has the function {root}; {offer}")))
        }
        _ => Err(Error::Empty),
    }
}

fn min_share(options: &Options) -> f64 {
    let inner_width = options.width.unwrap_or(NOMINAL_WIDTH).saturating_sub(MARGINS).max(1);
    let share = match options.min_width {
        MinWidth::Pixels(pixels) => pixels / f64::from(inner_width),
        MinWidth::Percent(percent) => percent / 100.0,
    };
    // A frame without weight is never drawn, and the whole always is.
    share.clamp(1e-18, 0.999_999)
}

fn render(
    text: &str,
    usual_title: &str,
    resolution: Resolution,
    options: &Options,
    output: impl Write,
) -> Result<(), Error> {
    if options.width.is_some_and(|width| width <= MARGINS) {
        return Err(Error::Option(format!("the width must be over {MARGINS} pixels")));
    }
    let mut settings = inferno::Options::default();
    settings.colors = options.colors.parse().map_err(Error::Option)?;
    let background = options.background.as_deref().map(str::parse).transpose();
    settings.bgcolors = background.map_err(Error::Option)?;
    settings.title = printable(options.title.as_deref().unwrap_or(usual_title)).into_owned();
    settings.subtitle = options.subtitle.as_deref().map(|text| printable(text).into_owned());
    settings.notes = markup::comment(&options.notes);
    settings.count_name = markup::count_name(&options.count_name);
    settings.name_type = markup::script_text(&options.name_type);
    settings.font_type = markup::style_text(&options.font);
    settings.font_size = options.font_size.max(1).into();
    // Monospace glyphs are 0.6 em wide. With inferno's 0.59, long labels spill out of their frames.
    settings.font_width = 0.62;
    settings.frame_height = options.frame_height.max(2).into();
    settings.image_width = options.width.map(|width| width as usize);
    settings.min_width = 100.0 * min_share(options);
    settings.direction = if options.inverted { Direction::Inverted } else { Direction::Straight };
    settings.text_truncate_direction = TextTruncateDirection::Right;
    settings.negate_differentials = options.negate;
    settings.hash = options.hash;
    settings.deterministic = true;
    // This mode draws lines in the reverse of their order, and is the only one that accepts any.
    settings.flame_chart = true;
    let output = MarkRemover::new(output, resolution);
    Ok(inferno::from_lines(&mut settings, text.lines().rev(), output)?)
}
