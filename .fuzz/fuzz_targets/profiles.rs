//! What the tools after psym read: named streams, folded text, JSON Lines and pprof.

use std::io::sink;

use perfpipe_converter::{ExportFormat, Exporter, ImportFormat, import};
use perfpipe_folder::flame;
use perfpipe_folder::fold::{self, Folder, Group};
use perfpipe_profile::{Filter, NamePattern, Scan, Stacks, Summary, Visitor};
use perfpipe_reporter::diff::{Comparison, Limits, Runs, Side};
use perfpipe_reporter::html;
use perfpipe_reporter::table::{Format, Style, Table};
use perfpipe_reporter::views::{self, Key, Per, View};

const FORMATS: [Format; 3] = [Format::Text, Format::Json, Format::Csv];

/// Gives a named stream to every reader. Its length chooses among their options.
pub fn named(input: &[u8]) {
    let flag = |bit: u32| input.len() >> bit & 1 == 1;
    if fold(input, flag).is_none() {
        return;
    }
    for target in
        [ExportFormat::Pprof, ExportFormat::Firefox, ExportFormat::Speedscope, ExportFormat::Jsonl]
    {
        let mut exporter = Exporter::new(target, sink());
        scan(input, &mut exporter).map(|summary| exporter.finish(&summary, true));
    }
    let format = FORMATS[input.len() % FORMATS.len()];
    for mut view in views(flag) {
        let table = scan(input, &mut *view).and_then(|summary| view.table(&summary, format).ok());
        table.inspect(|(table, _)| write(table, format, flag(0))).map(|it| it.1.to_string());
    }
    let mut script = views::Script::new(sink(), format, flag(1), false).unwrap();
    scan(input, &mut script).map(|summary| script.finish(&summary));
    let mut page = html::Report::default();
    scan(input, &mut page).map(|summary| page.write("", &summary, sink()));
    compare(|runs, side| runs.read_named(side, input, &Filter::default()).is_ok());
}

pub fn folded(input: &[u8]) {
    let (mut options, mut stacks) = (flame::Options::default(), Stacks::default());
    (options.reverse, options.hash) = (input.len() % 2 == 1, true);
    if stacks.read(input).is_ok() {
        let _ = flame::draw(&stacks, &options, sink());
    }
    let (mut base, mut new) = (Stacks::default(), Stacks::in_order());
    if Stacks::read_differential(input, &mut base, &mut new).is_ok() {
        let _ = flame::draw_differential(&base, &new, &options, sink());
    }
    let mut halves = [input, &input[input.len() / 2..], input].into_iter().cycle();
    compare(|runs, side| runs.read_folded(side, halves.next().unwrap()).is_ok());
    // Each unit of weight becomes a sample, up to millions.
    if stacks.total() < 1e3 && !stacks.weights().is_empty() {
        convert(ImportFormat::Folded, input);
    }
}

pub fn jsonl(input: &[u8]) {
    convert(ImportFormat::Jsonl, input);
}

pub fn pprof(input: &[u8]) {
    convert(ImportFormat::Pprof, input);
}

pub fn parquet(input: &[u8]) {
    convert(ImportFormat::Parquet, input);
}

/// Whatever an import writes must be a stream, and hold the samples that it reports.
fn convert(source: ImportFormat, input: &[u8]) {
    let mut output = vec![0; 256 << 10];
    let mut room = &mut output[..];
    let imported = import(source, input, &mut room);
    let unused = room.len();
    output.truncate(output.len() - unused);
    if let Ok(ledger) = imported {
        assert_eq!(fold(&output, |_| false).unwrap().ledger.samples, ledger.samples);
    }
}

fn scan(input: &[u8], visitor: &mut (impl Visitor + ?Sized)) -> Option<Summary> {
    let mut filter = Filter { idle: input.len().is_multiple_of(5), ..Filter::default() };
    if input.len().is_multiple_of(7) {
        filter.functions = NamePattern::list("*a*");
    }
    let mut scan = Scan::new(&filter);
    scan.read(input, visitor).ok().map(|()| scan.finish())
}

/// Folds, and checks that the text can be read back.
fn fold(input: &[u8], flag: impl Fn(u32) -> bool) -> Option<Summary> {
    let (mut options, mut text) = (fold::Options::default(), Vec::new());
    (options.lines, options.annotate, options.time_order) = (flag(0), flag(1), flag(2));
    (options.weighs_by_period, options.every_measure) = (flag(3), flag(4));
    options.groups = if flag(5) { vec![Group::Tid, Group::Cpu] } else { options.groups };
    let mut folder = Folder::new(options);
    let summary = scan(input, &mut folder)?;
    let _ = (summary.to_string(), summary.ledger.to_string(), summary.ledger.advice());
    folder.write(&summary, true, &mut text).unwrap();
    Stacks::default().read(&text[..]).unwrap();
    Some(summary)
}

fn views(flag: impl Fn(u32) -> bool) -> [Box<dyn View>; 11] {
    let mut report = views::ReportOptions::default();
    if flag(1) {
        report.keys = vec![Key::Pid, Key::Cpu, Key::Module, Key::Line];
    }
    (report.hierarchy, report.by_total, report.no_inline) = (flag(2), flag(3), flag(4));
    let callees = (flag(2) && !flag(1)).then(|| "main".to_owned());
    let tree = views::TreeOptions { bottom_up: flag(1), callees, ..Default::default() };
    let (by, sums) = (vec![Key::Comm, Key::named("ret")], vec!["ret".to_owned()]);
    let hist = views::HistOptions { by, log2: flag(1), sums };
    let annotate = views::AnnotateOptions { search: crate::search(), ..Default::default() };
    let per = || if flag(1) { Per::Thread } else { Per::Process };
    [
        Box::new(views::Report::new(report)),
        Box::new(views::Tree::new(tree)),
        Box::new(views::Hist::new(hist)),
        Box::new(views::Annotate::new("*", annotate)),
        Box::new(views::Account::default()),
        Box::new(views::Syscalls::new(per()).slowest(flag(3).then_some(2))),
        Box::new(views::Latency::new(per(), flag(2)).slowest(flag(3).then_some(2))),
        Box::new(views::Sched::new(per())),
        Box::new(views::Waits::new(flag(1))),
        Box::new(views::Path::new(None)),
        Box::new(views::C2c::default()),
    ]
}

fn write(table: &Table, format: Format, is_narrow: bool) {
    let mut style = Style::plain(format);
    style.width = is_narrow.then_some(30);
    table.write(sink(), style).unwrap();
}

fn compare(mut read: impl FnMut(&mut Runs, Side) -> bool) {
    let mut runs = Runs::default();
    let sides = [Side::Base, Side::Base, Side::New, Side::New];
    if sides.into_iter().all(|side| read(&mut runs, side))
        && let Ok(comparison) = Comparison::new(runs, &Limits::default())
    {
        write(&comparison.table(Format::Markdown), Format::Markdown, false);
        let _ = (comparison.headline(), comparison.draw(sink()));
    }
}

/// Shortens a function's name, and matches it as a pattern.
pub fn name(input: &[u8]) {
    let name = String::from_utf8_lossy(input);
    let short = perfpipe_profile::ShortName::of(&name);
    assert!(short.suffixes().all(|suffix| short.as_str().contains(suffix)));
    perfpipe_profile::fit_name(&name, |text| text.len() <= input.len() % 40);
    NamePattern::new(short.as_str()).matches_function(&name);
}
