//! The command line of `flamegraph`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::builder::PossibleValuesParser;
use clap::value_parser;
use perfpipe_folder::flame::{self, MinWidth, Options};
use perfpipe_formats::InputKind;
use perfpipe_profile::Stacks;

use crate::shell::{self, Content, Inputs, Messages, Output, Status, units};

const PIPELINE: &str = "pcollect -- COMMAND | psym | pfold | flamegraph > out.svg";
const EXAMPLES: &str = "\
Examples:
  pcollect -a | psym | pfold | flamegraph > out.svg   the whole machine, until Ctrl-C
  flamegraph --reverse --inverted app.folded > callers.svg
  pfold --annotate app.named | flamegraph > app.svg   the kernel in its own colour
  flamegraph --diff before-and-after.folded > change.svg";

/// Draws folded text, from pfold or any other tool, as an SVG that zooms and searches in a browser
#[derive(clap::Parser)]
#[command(name = "flamegraph", version, after_help = EXAMPLES)]
pub struct Args {
    /// Lines such as `main;parse;read 12` [default: standard input]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write to FILE instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Merge stacks from their innermost frames, to see who calls the hot functions
    #[arg(long)]
    reverse: bool,
    /// Hang the stacks from the top
    #[arg(long)]
    inverted: bool,
    /// Draw the lines from left to right in their order, merging only neighbours
    #[arg(long, conflicts_with = "diff")]
    flamechart: bool,
    /// Each line has two weights, before and after: growth is red, and shrinkage blue
    #[arg(long)]
    diff: bool,
    /// Swap those two colours
    #[arg(long, requires = "diff")]
    negate: bool,
    /// Draw only this function and what it calls; can be repeated
    #[arg(long, value_name = "FUNCTION")]
    base: Vec<String>,
    /// Print only warnings and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    look: Look,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Appearance")]
struct Look {
    /// The title [default: Flame Graph]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    title: Option<String>,
    /// A second title
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    subtitle: Option<String>,
    /// A comment to keep in the file
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    notes: Option<String>,
    /// The picture's width [default: that of the browser's window]
    #[arg(long, value_name = "PIXELS", value_parser = value_parser!(u32).range(21..=1_000_000))]
    width: Option<u32>,
    /// The height of each frame
    #[arg(long, value_name = "PIXELS", default_value_t = Options::default().frame_height)]
    #[arg(value_parser = value_parser!(u16).range(2..=1000))]
    height: u16,
    /// Leave out narrower frames; in pixels, or with % as a share of the whole [default: 0.1,
    /// or up to 3.2 in a picture of many frames]
    #[arg(long, value_name = "WIDTH", value_parser = min_width)]
    minwidth: Option<MinWidth>,
    /// What the weights count
    #[arg(long, value_name = "TEXT", default_value_t = Options::default().count_name)]
    countname: String,
    /// The word before a frame's name in the line of details
    #[arg(long, value_name = "TEXT", default_value_t = Options::default().name_type)]
    nametype: String,
    /// The palette
    #[arg(long, alias = "color", value_name = "NAME", default_value_t = Options::default().colors)]
    #[arg(value_parser = PossibleValuesParser::new(flame::PALETTES))]
    colors: String,
    /// The background: yellow, blue, green, grey or #rrggbb [default: by palette]
    #[arg(long, alias = "bgcolor", value_name = "COLOR")]
    bgcolors: Option<String>,
    /// Give names that start and end alike the same colour
    #[arg(long)]
    hash: bool,
    /// The font's family
    #[arg(long, value_name = "FONT", default_value_t = Options::default().font)]
    fonttype: String,
    /// The font's size
    #[arg(long, value_name = "PIXELS", default_value_t = Options::default().font_size)]
    #[arg(value_parser = value_parser!(u16).range(1..=1000))]
    fontsize: u16,
}

fn min_width(text: &str) -> Result<MinWidth, String> {
    let number = units::percent(text).map_err(|_| "expected pixels such as 0.5, or 1%")?;
    Ok(if text.ends_with('%') { MinWidth::Percent(number) } else { MinWidth::Pixels(number) })
}

impl Args {
    fn into_options(self) -> Options {
        let (look, mut options) = (self.look, Options::default());
        options.reverse = self.reverse;
        options.inverted = self.inverted;
        options.negate = self.negate;
        options.roots = self.base;
        options.title = look.title;
        options.subtitle = look.subtitle;
        options.notes = look.notes.unwrap_or_default();
        options.width = look.width;
        options.frame_height = look.height;
        options.min_width = look.minwidth.unwrap_or(options.min_width);
        options.count_name = look.countname;
        options.name_type = look.nametype;
        options.colors = look.colors;
        options.background = look.bgcolors;
        options.hash = look.hash;
        options.font = look.fonttype;
        options.font_size = look.fontsize;
        options
    }
}

/// Runs the tool.
pub fn main() -> ExitCode {
    shell::run(Status::TROUBLE, run)
}

fn run(args: Args) -> anyhow::Result<Status> {
    let messages = Messages::new("flamegraph", args.quiet);
    let inputs = Inputs::new(&args.files, PIPELINE)?;
    let mut output = Output::new(args.output.as_deref(), Content::Document, &messages)?;
    let mut stacks = if args.flamechart { Stacks::in_order() } else { Stacks::default() };
    let mut base = args.diff.then(Stacks::default);
    let is_cut = read(&inputs, base.as_mut(), &mut stacks, &messages)?;
    let mut options = args.into_options();
    if is_cut {
        messages.warn("the recording was cut off, and the picture says so");
        let parts = [options.subtitle.as_deref(), Some("Incomplete: the recording was cut off")];
        options.subtitle = Some(parts.into_iter().flatten().collect::<Vec<_>>().join(". "));
    }
    let drawn = match &base {
        Some(base) => flame::draw_differential(base, &stacks, &options, &mut output),
        None => flame::draw(&stacks, &options, &mut output),
    };
    if let Err(empty @ flame::Error::Empty) = drawn {
        bail!(
            "{empty}. Likely causes: an earlier stage failed (see its message), the program was \
             idle or too brief to be sampled (raise pcollect's -F, or try --off-cpu), or a \
             filter matched nothing"
        );
    }
    drawn?.into_iter().for_each(|warning| messages.warn(warning));
    output.finish(if is_cut { Status::TROUBLE } else { Status::SUCCESS })
}

/// Adds every input, and returns whether any is marked as cut.
fn read(
    inputs: &Inputs,
    mut base: Option<&mut Stacks>,
    stacks: &mut Stacks,
    messages: &Messages,
) -> anyhow::Result<bool> {
    let mut is_cut = false;
    for input in inputs.iter() {
        let mut input = input?;
        let (name, kind) = (input.name.clone(), input.kind);
        match kind {
            InputKind::Named => bail!("{name} is {kind}: pipe it through pfold first"),
            InputKind::Raw | InputKind::PerfData => {
                bail!("{name} is {kind}: pipe it through `psym | pfold` first")
            }
            _ => {}
        }
        let notes = match &mut base {
            Some(base) => Stacks::read_differential(&mut input, base, stacks),
            None => stacks.read(&mut input),
        };
        let notes = notes.with_context(|| name.clone())?;
        notes.remarks.iter().for_each(|remark| messages.note(format_args!("{name}: {remark}")));
        is_cut |= notes.is_cut;
    }
    Ok(is_cut)
}
