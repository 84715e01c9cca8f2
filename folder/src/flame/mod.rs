//! Draws flame graphs, through inferno.
//!
//! `layout` merges, orders and scales the stacks, `labels` names and colours their functions, and
//! `svg` has inferno draw them. In a browser, the JavaScript of `script` zooms and searches.

mod error;
mod labels;
mod layout;
mod markup;
mod options;
mod script;
mod svg;

use std::borrow::Cow;
use std::io::Write;

use perfpipe_formats::text::suggestion;
use perfpipe_profile::{Label, NamePattern, Resolution, Stacks};

pub use self::error::Error;
use self::layout::{Frames, Layout, MOST_KEPT};
use self::options::MARGINS;
pub use self::options::{MinWidth, Options, PALETTES};
pub use self::script::{NAMES_MODULE, join_modules, name_parts};
use self::svg::Picture;

/// Why a picture shows no function, if so. The picture says it too.
pub type Warning = Option<&'static str>;

/// Writes an SVG: a flame graph, or a flame chart of [`Stacks::in_order`].
pub fn draw(stacks: &Stacks, options: &Options, output: impl Write) -> Result<Warning, Error> {
    let reverses_graph = options.reverse && stacks.runs().is_none();
    let mut shaped = shape(stacks, &options.roots, options.reverse && !reverses_graph);
    check_weight(shaped.total(), stacks, options)?;
    let (resolution, kept_share) = (Resolution::of(&[&shaped]), options.least_shares()[0]);
    if reverses_graph {
        // With one frame too many, the layout sees that the picture is not complete.
        shaped = Cow::Owned(shaped.reversed(MOST_KEPT + 1, kept_share));
    }
    let layout = Layout::new(resolution, kept_share);
    let (title, frames) = match shaped.runs() {
        Some(runs) => ("Flame Chart", layout.chart(shaped.tree(), runs)),
        None => ("Flame Graph", layout.graph(shaped.tree(), shaped.weights())),
    };
    render(&frames, title, resolution, options, output)
}

/// Writes an SVG with the widths of `new`, coloured by how each frame's own weight has changed
/// since `base`. Stacks that are gone stand under `[vanished]`, with the widths that they had.
pub fn draw_differential(
    base: &Stacks,
    new: &Stacks,
    options: &Options,
    output: impl Write,
) -> Result<Warning, Error> {
    let [before, after] = [base, new].map(|it| shape(it, &options.roots, options.reverse));
    check_weight(before.total() + after.total(), new, options)?;
    let resolution = Resolution::of(&[&before, &after]);
    let frames = Layout::new(resolution, options.least_shares()[0]).differential(&before, &after);
    render(&frames, "Differential Flame Graph", resolution, options, output)
}

fn shape<'a>(stacks: &'a Stacks, roots: &[String], reverses: bool) -> Cow<'a, Stacks> {
    if roots.is_empty() && !reverses {
        return Cow::Borrowed(stacks);
    }
    let roots: Vec<_> = roots.iter().map(|root| NamePattern::new(root)).collect();
    let is_root = |name: &&str| roots.is_empty() || roots.iter().any(|r| r.matches_function(name));
    Cow::Owned(stacks.rewritten(|names| {
        names.drain(..names.iter().position(is_root).unwrap_or(names.len()));
        if reverses {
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

fn render(
    frames: &Frames,
    usual_title: &str,
    resolution: Resolution,
    options: &Options,
    output: impl Write,
) -> Result<Warning, Error> {
    if options.width.is_some_and(|width| width <= MARGINS) {
        return Err(Error::Option(format!("the width must be over {MARGINS} pixels")));
    }
    let picture = Picture::new(frames, resolution, options)?;
    picture.write(usual_title, output)?;
    Ok(picture.warning())
}
