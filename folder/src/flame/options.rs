//! What a user can choose about a picture.

use inferno::flamegraph::Palette;

/// The names of the palettes.
pub const PALETTES: &[&str] = Palette::VARIANTS;

/// The width that a picture has until it is in a browser, if none is given.
const NOMINAL_WIDTH: u32 = 1200;
/// inferno's margins, left and right together.
pub(super) const MARGINS: u32 = 20;
/// A browser is slow to open a picture with many more frames than this.
pub(super) const MOST_FRAMES: usize = 4000;
/// Under [`MinWidth::Automatic`], the first of these that leaves few enough frames holds.
const AUTOMATIC_PIXELS: [f64; 6] = [0.1, 0.2, 0.4, 0.8, 1.6, 3.2];

/// The width under which a frame is left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MinWidth {
    /// A tenth of a pixel, or more in a picture that would be slow to open.
    Automatic,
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
            min_width: MinWidth::Automatic,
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

impl Options {
    pub(super) fn nominal_width(&self) -> u32 {
        self.width.unwrap_or(NOMINAL_WIDTH)
    }

    /// The width that the frames have.
    pub(super) fn inner_width(&self) -> u32 {
        self.nominal_width().saturating_sub(MARGINS).max(1)
    }

    /// The shares of the whole under which a frame may be left out, from the least.
    pub(super) fn least_shares(&self) -> Vec<f64> {
        let of_pixels = |pixels| pixels / f64::from(self.inner_width());
        let shares = match self.min_width {
            MinWidth::Automatic => AUTOMATIC_PIXELS.map(of_pixels).to_vec(),
            MinWidth::Pixels(pixels) => vec![of_pixels(pixels)],
            MinWidth::Percent(percent) => vec![percent / 100.0],
        };
        // A frame without weight is never drawn, and the whole always is.
        shares.into_iter().map(|share| share.clamp(1e-18, 0.999_999)).collect()
    }
}
