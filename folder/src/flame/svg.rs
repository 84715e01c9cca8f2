//! Has inferno draw the frames, and puts their names, a legend and the script into its picture.
//!
//! inferno reads lines of text, misreads some names, and cuts long ones at their ends. So it is
//! given each frame's place in [`Frames`] for a name, and the real name is filled in afterwards.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use inferno::flamegraph::color::{Color, PaletteMap};
use inferno::flamegraph::{self, Direction};
use perfpipe_formats::text::printable;
use perfpipe_profile::{Resolution, fit_name};

use super::error::Error;
use super::labels::{Labels, change_fill};
use super::layout::{Frame, Frames};
use super::markup::{self, count, escaped, rgb};
use super::options::{MARGINS, MOST_FRAMES, Options};
use super::script;

/// Monospace glyphs are 0.6 em wide. With inferno's 0.59, long labels spill out of their frames.
const LETTER_WIDTH: f64 = 0.62;
/// inferno takes no weight that has no frame, so this one stands in, and is then left out.
const FILLER: &str = "filler";

/// Frames that have not changed are all one colour, and would run together.
const OUTLINES: &str =
    "<style>#frames g:not(:hover) rect { stroke:#999; stroke-width:0.3 }</style>";

pub(super) struct Picture<'a> {
    frames: &'a Frames,
    options: &'a Options,
    resolution: Resolution,
    labels: Labels,
    /// The width under which a frame is not drawn.
    least: f64,
    /// The largest change in any frame's own weight.
    largest_growth: i64,
}

impl<'a> Picture<'a> {
    pub(super) fn new(
        frames: &'a Frames,
        resolution: Resolution,
        options: &'a Options,
    ) -> Result<Self, Error> {
        let palette = options.colors.parse().map_err(Error::Option)?;
        let labels = Labels::of(frames, palette, options.hash)?;
        let mut least = 0.0;
        for share in options.least_shares() {
            least = frames.all[0].width as f64 * share;
            if frames.all.iter().filter(|it| it.width as f64 >= least).count() <= MOST_FRAMES {
                break;
            }
        }
        let growths = frames.all.iter().filter_map(|frame| Some(frame.change?.growth.abs()));
        let largest_growth = growths.max().unwrap_or(0);
        Ok(Self { frames, options, resolution, labels, least, largest_growth })
    }

    /// What to tell the user if no function is wide enough to be drawn. The first row is usually
    /// that of the threads.
    pub(super) fn warning(&self) -> Option<&'static str> {
        let deepest = self.drawn().map(|(_, frame)| frame.depth).max().unwrap_or(0);
        let has_deeper = self.frames.all.iter().any(|frame| frame.depth > deepest);
        match deepest {
            _ if !has_deeper && self.frames.is_complete => None,
            0 => Some("every frame is narrower than --minwidth"),
            1 => Some("every frame past the first row is narrower than --minwidth"),
            _ => None,
        }
    }

    pub(super) fn write(&self, usual_title: &str, output: impl Write) -> Result<(), Error> {
        let drawing = self.infernos_drawing(usual_title)?;
        let (head, rest) = drawing.split_once("<g>").ok_or_else(unknown_layout)?;
        let mut output = BufWriter::new(output);
        let (head, legend) = self.head_and_legend(head).ok_or_else(unknown_layout)?;
        output.write_all(head.as_bytes())?;
        for group in rest.split("<g>") {
            output.write_all(self.named(group).ok_or_else(unknown_layout)?.as_bytes())?;
        }
        let packed = script::packed(self.frames, &self.labels, |place| rgb(self.fill(place)))?;
        write!(
            output,
            "</svg>{legend}<metadata id=\"tree\"{}>{packed}</metadata>",
            self.settings()
        )?;
        write!(output, "<script><![CDATA[{}]]></script></svg>", script::script())?;
        Ok(output.flush()?)
    }

    fn drawn(&self) -> impl Iterator<Item = (usize, &Frame)> {
        self.frames.all.iter().enumerate().filter(|(_, frame)| frame.width as f64 >= self.least)
    }

    fn fill(&self, place: usize) -> Color {
        let frame = &self.frames.all[place];
        match frame.change {
            Some(change) => self.growth_fill(change.growth),
            None => self.labels.all[self.labels.places[frame.label as usize]].fill,
        }
    }

    fn growth_fill(&self, growth: i64) -> Color {
        change_fill(if self.options.negate { -growth } else { growth }, self.largest_growth)
    }

    /// A line for each stretch from left to right in which the drawn frames stay the same.
    fn lines(&self) -> String {
        let (mut text, mut path, mut x) = (String::new(), String::new(), 0);
        let mut reach = |path: &str, end: i64| {
            if end > x {
                let _ = writeln!(text, "{} {}", path.strip_prefix(';').unwrap_or(FILLER), end - x);
                x = end;
            }
        };
        // For each frame of the path, where it ends in the picture and where it starts in `path`.
        let mut open: Vec<(i64, usize)> = Vec::new();
        let last = Frame { depth: 1, x: self.frames.all[0].width, ..self.frames.all[0] };
        for (place, frame) in self.drawn().skip(1).chain([(0, &last)]) {
            for (end, start) in open.drain(frame.depth as usize - 1..).rev() {
                reach(&path, end);
                path.truncate(start);
            }
            reach(&path, frame.x);
            open.push((frame.x + frame.width, path.len()));
            let _ = write!(path, ";{place}");
        }
        text
    }

    fn infernos_drawing(&self, usual_title: &str) -> Result<String, Error> {
        let options = self.options;
        let mut fills = PaletteMap::default();
        fills.insert("", self.fill(0));
        self.drawn().for_each(|(place, _)| _ = fills.insert(place, self.fill(place)));
        let mut settings = flamegraph::Options::default();
        settings.palette_map = Some(&mut fills);
        settings.colors = options.colors.parse().map_err(Error::Option)?;
        let background = options.background.as_deref().map(str::parse).transpose();
        settings.bgcolors = background.map_err(Error::Option)?;
        settings.title = printable(options.title.as_deref().unwrap_or(usual_title)).into_owned();
        let warning = self.warning().map(|text| text.replacen('e', "E", 1));
        let subtitles: Vec<_> = options.subtitle.iter().chain(&warning).cloned().collect();
        settings.subtitle =
            (!subtitles.is_empty()).then(|| printable(&subtitles.join(". ")).into());
        settings.notes = markup::comment(&options.notes);
        settings.font_type = markup::style_text(&options.font);
        settings.font_size = options.font_size.max(1).into();
        settings.frame_height = options.frame_height.max(2).into();
        settings.image_width = options.width.map(|width| width as usize);
        settings.min_width = 0.0;
        settings.direction =
            if options.inverted { Direction::Inverted } else { Direction::Straight };
        // This mode draws lines in the reverse of their order, and is the only one that accepts any.
        settings.flame_chart = true;
        let mut drawing = Vec::new();
        flamegraph::from_lines(&mut settings, self.lines().lines().rev(), &mut drawing)?;
        Ok(String::from_utf8(drawing).map_err(io::Error::other)?)
    }

    /// What comes before the frames, without inferno's script, and with room for the legend.
    fn head_and_legend(&self, head: &str) -> Option<(String, String)> {
        let (before, after) = (head.split_once("<script")?.0, head.rsplit_once("</script>")?.1);
        let style = self.frames.all[0].change.map_or("", |_| OUTLINES);
        let head = before.replacen(" onload=\"init(evt)\"", "", 1) + style + after;
        let entries = self.legend();
        if entries.is_empty() {
            return Some((head, String::new()));
        }
        let height: f64 = head.split_once(" height=\"")?.1.split_once('"')?.0.parse().ok()?;
        let size = f64::from(self.options.font_size);
        let (mut legend, mut x) = (String::from("<g id=\"legend\">"), f64::from(MARGINS / 2));
        for (fill, text) in entries {
            let (fill, left, baseline) = (rgb(fill), x + 1.4 * size, height + 0.85 * size);
            let square = format!("x=\"{x:.1}\" y=\"{height}\" width=\"{size}\" height=\"{size}\"");
            let _ = write!(legend, "<rect {square} fill=\"{fill}\" stroke=\"#888\"/>");
            let _ = write!(
                legend,
                "<text x=\"{left:.1}\" y=\"{baseline:.1}\">{}</text>",
                escaped(&text)
            );
            x = left + (text.chars().count() + 2) as f64 * LETTER_WIDTH * size;
        }
        let (taller, width) = (height + (1.5 * size).ceil(), self.options.nominal_width());
        let head = head.replace(&format!(" height=\"{height}\""), &format!(" height=\"{taller}\""));
        let view = |height| format!("viewBox=\"0 0 {width} {height}\"");
        Some((head.replacen(&view(height), &view(taller), 1), legend + "</g>"))
    }

    fn legend(&self) -> Vec<(Color, String)> {
        if self.frames.all[0].change.is_none() {
            return self.labels.legend.clone();
        }
        let largest = self.largest_growth.max(1);
        let amount = count(self.largest_growth.unsigned_abs(), self.resolution);
        let unit = &self.options.count_name;
        vec![
            (self.growth_fill(largest), format!("own weight grew (fullest: {amount} {unit})")),
            (self.growth_fill(0), "the same".to_owned()),
            (self.growth_fill(-largest), "shrank. Widths are the weights after.".to_owned()),
        ]
    }

    /// One of inferno's frames, with its real name.
    fn named(&self, group: &str) -> Option<String> {
        let (title, rest) = group.strip_prefix("<title>")?.split_once("</title>")?;
        let place = match title.split_once(' ')?.0 {
            FILLER => return Some(String::new()),
            "all" => 0,
            place => place.parse().ok()?,
        };
        let shapes = rest.split_once("</text>")?.0.rsplit_once('>')?.0;
        let frame = &self.frames.all[place];
        let name = &self.labels.all[self.labels.places[frame.label as usize]].name;
        let percent = |units: i64| 100.0 * units as f64 / self.frames.all[0].width as f64;
        let share = match frame.change.map(|change| change.growth) {
            _ if place == 0 => "100%".to_owned(),
            None => format!("{:.2}%", percent(frame.width)),
            Some(0) => format!("{:.2}%; 0.00%", percent(frame.width)),
            Some(growth) => format!("{:.2}%; {:+.2}%", percent(frame.width), percent(growth)),
        };
        let amount = count(frame.width.unsigned_abs(), self.resolution);
        let title = escaped(&format!("{name} ({amount} {}, {share})", self.count_name()));
        let pixels = percent(frame.width) / 100.0 * f64::from(self.options.inner_width());
        let room = (pixels - 3.0) / (LETTER_WIDTH * f64::from(self.options.font_size));
        let label = escaped(&fitted(name, room as usize));
        Some(format!("<g id=\"f{place}\"><title>{title}</title>{shapes}>{label}</text></g>"))
    }

    /// A title's last `(` is that of its figures.
    fn count_name(&self) -> String {
        self.options.count_name.replace('(', "[").replace(')', "]")
    }

    /// The attributes that `script/window.js` reads.
    fn settings(&self) -> String {
        let options = self.options;
        let shares: Vec<_> = options.least_shares().iter().map(|it| format!("{it:e}")).collect();
        let settings = [
            ("inverted", options.inverted.to_string()),
            ("fluid", options.width.is_none().to_string()),
            ("complete", self.frames.is_complete.to_string()),
            ("font-size", options.font_size.to_string()),
            ("frame-height", options.frame_height.to_string()),
            ("least-shares", shares.join(" ")),
            ("most-frames", MOST_FRAMES.to_string()),
            ("factor", format!("{:e}", self.resolution.factor())),
            ("count-name", self.count_name()),
            ("name-type", options.name_type.clone()),
        ];
        settings.map(|(name, value)| format!(" data-{name}=\"{}\"", escaped(&value))).concat()
    }
}

/// The most telling form of `name` in `room` characters.
fn fitted(name: &str, room: usize) -> String {
    let fits = |form: &str| form.chars().nth(room).is_none();
    if room < 3 && !fits(name) {
        return String::new();
    }
    let form = fit_name(name, fits);
    if fits(&form) { form } else { form.chars().take(room - 1).chain(['…']).collect() }
}

fn unknown_layout() -> io::Error {
    io::Error::other("inferno's picture is not laid out as expected")
}
