//! Converts named streams to other tools' formats, and other formats to named streams.

#![forbid(unsafe_code)]

mod builder;
mod error;
mod firefox;
mod folded;
mod hex;
mod json_array;
mod jsonl;
mod markers;
mod parquet;
mod pprof;
mod profile;
mod speedscope;
mod timelines;

use std::io::{self, BufWriter, Read, Write};

use perfpipe_formats::Ledger;
use perfpipe_formats::named::{Item, Tables};
use perfpipe_formats::text::TerminalSafeJson;
use perfpipe_profile::{Hit, Summary, Visitor};

pub use self::error::ImportError;
use self::profile::Profile;

/// A format to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// pprof's gzipped protocol buffer.
    Pprof,
    /// The Firefox Profiler's processed format.
    Firefox,
    /// speedscope's own format.
    Speedscope,
    /// One JSON object for each record, with nothing left out.
    Jsonl,
    /// Parquet, with the samples of each step added up.
    Parquet {
        /// The length of a step.
        step_ns: u64,
        /// The type of the column `stack`.
        stacks: StackForm,
        /// Whether samples that were lost get rows, which [`Exporter::finish`] is too late to say.
        shows_loss: bool,
    },
}

/// How a table has its stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackForm {
    /// As lists of names.
    List,
    /// As in folded text. An engine compares each distinct text once, and each list at every row.
    Text,
}

/// A format to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImportFormat {
    /// What [`ExportFormat::Jsonl`] writes, or any part of it.
    Jsonl,
    /// Folded text, whose outermost frames are the names of threads.
    Folded,
    /// Folded text, all of whose frames are functions.
    FoldedWithoutThreads,
    /// pprof's protocol buffer, gzipped or not.
    Pprof,
    /// Parquet with the columns `stack` and `weight`.
    Parquet,
}

/// Writes a whole profile in one format.
type WriteProfile<W> = fn(&Profile, &Summary, &mut BufWriter<W>) -> io::Result<()>;

enum Sink<W: Write> {
    Lines(jsonl::Exporter),
    Table(Box<parquet::Exporter>),
    Whole(Box<Profile>, WriteProfile<W>),
}

/// A [`Visitor`] that writes another format: JSON Lines as it goes, and the others at the end.
pub struct Exporter<W: Write> {
    sink: Sink<W>,
    output: BufWriter<W>,
}

impl<W: Write> Exporter<W> {
    /// An exporter that has written nothing.
    pub fn new(target: ExportFormat, output: W) -> Self {
        let sink = match target {
            ExportFormat::Jsonl => Sink::Lines(jsonl::Exporter::default()),
            ExportFormat::Parquet { step_ns, stacks, shows_loss } => {
                Sink::Table(parquet::Exporter::new(step_ns, stacks, shows_loss).into())
            }
            ExportFormat::Pprof => {
                Sink::Whole(Profile::of_sums().into(), |profile, summary, output| {
                    pprof::write(profile, summary, output)
                })
            }
            ExportFormat::Firefox => {
                Sink::Whole(Profile::with_markers().into(), |profile, summary, output| {
                    firefox::write(profile, summary, &mut TerminalSafeJson(output))
                })
            }
            ExportFormat::Speedscope => {
                Sink::Whole(Profile::timeline().into(), |profile, summary, output| {
                    speedscope::write(profile, summary, &mut TerminalSafeJson(output))
                })
            }
        };
        Self { sink, output: BufWriter::with_capacity(256 << 10, output) }
    }

    /// Writes the rest. `summary` is that of the scan that fed this exporter. Without `shows_loss`,
    /// lost samples get no stack, as befits a part of a profile.
    pub fn finish(mut self, summary: &Summary, shows_loss: bool) -> io::Result<()> {
        match self.sink {
            Sink::Lines(_) => {}
            Sink::Table(table) => table.finish(&mut self.output)?,
            Sink::Whole(mut profile, write) => {
                if shows_loss {
                    profile.add_losses(summary)?;
                }
                profile.finish()?;
                write(&profile, summary, &mut self.output)?;
            }
        }
        self.output.flush()
    }
}

impl<W: Write> Visitor for Exporter<W> {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        match &mut self.sink {
            Sink::Lines(lines) => {
                lines.sample(hit, tables, &mut TerminalSafeJson(&mut self.output))
            }
            Sink::Table(table) => table.sample(hit, tables, &mut self.output),
            Sink::Whole(profile, _) => profile.sample(hit, tables),
        }
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        match &mut self.sink {
            Sink::Lines(lines) => {
                lines.item(item, wanted, tables, &mut TerminalSafeJson(&mut self.output))
            }
            Sink::Table(table) => {
                table.item(item, wanted, tables);
                Ok(())
            }
            Sink::Whole(profile, _) => profile.item(item, wanted, tables),
        }
    }
}

/// Writes one input as one or more named streams, and returns their ledger. Its notices say what
/// could not be kept exactly.
pub fn import(
    source: ImportFormat,
    input: impl Read,
    output: impl Write,
) -> Result<Ledger, ImportError> {
    let mut builder = builder::Builder::new(output);
    let imported = match source {
        ImportFormat::Jsonl => jsonl::import(input, &mut builder),
        ImportFormat::Folded => folded::import(input, true, &mut builder),
        ImportFormat::FoldedWithoutThreads => folded::import(input, false, &mut builder),
        ImportFormat::Parquet => parquet::import(input, &mut builder),
        ImportFormat::Pprof => pprof::import(input, &mut builder),
    };
    let cut = imported.as_ref().err().map(ToString::to_string).unwrap_or_default();
    let ledger = builder.finish(cut);
    imported?;
    Ok(ledger?)
}

#[cfg(test)]
mod tests {
    use perfpipe_formats::lines::gunzipped;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;
    use perfpipe_folder::fold::{Folder, Options};
    use perfpipe_profile::{Filter, Scan};

    const LINES: &str = r#"{"stack":["a",{"function":"b","inlined":true,"line":3}],"period":5,"pid":1}
{"event":"e","unit":"cycles","fields":{"n":-1,"p":"0x10","s":"x","v":[1,2]},"stack":[],"time_ns":9}
{"type":"lost","event":"e","count":2,"host":"h","labels":{"k":"v"}}
{"stack":[{"function":"k","module":"m","address":"0x20"}],"state":"blocked","unit":"nanoseconds"}"#;
    const EXTREMES: [&str; 6] = ["0", "-1", "4294967295", "18446744073709551615", "1e300", "null"];

    fn export(target: ExportFormat, named: &[u8]) -> Vec<u8> {
        let (mut scan, mut output) = (Scan::new(&Filter::default()), Vec::new());
        let mut exporter = Exporter::new(target, &mut output);
        scan.read(named, &mut exporter).unwrap();
        exporter.finish(&scan.finish(), true).unwrap();
        output
    }

    fn converted(target: ExportFormat) -> Vec<u8> {
        let (mut named, mut plain) = (Vec::new(), Vec::new());
        import(ImportFormat::Jsonl, LINES.as_bytes(), &mut named).unwrap();
        gunzipped(&export(target, &named)[..]).unwrap().read_to_end(&mut plain).unwrap();
        plain
    }

    /// Whatever an import writes must be a stream that every reader takes, and that is marked as
    /// cut if the import failed.
    fn check(source: ImportFormat, input: &[u8]) {
        let mut named = Vec::new();
        let imported = import(source, input, &mut named);
        if named.is_empty() {
            return assert!(imported.is_err());
        }
        let (mut scan, mut folder) =
            (Scan::new(&Filter::default()), Folder::new(Options::default()));
        scan.read(&named[..], &mut folder).unwrap();
        let summary = scan.finish();
        match imported {
            Ok(ledger) => assert_eq!(ledger.samples, summary.ledger.samples),
            Err(error) => assert!(summary.ledger.cut.is_some(), "{error}"),
        }
        folder.write(&summary, true, io::sink()).unwrap();
        export(ExportFormat::Pprof, &named);
        for target in [ExportFormat::Firefox, ExportFormat::Speedscope] {
            serde_json::from_slice::<serde_json::Value>(&export(target, &named)).unwrap();
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn damaged_pprof_gives_a_stream_or_an_error(edits: [(Index, u8); 2]) {
            let mut bytes = converted(ExportFormat::Pprof);
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
            check(ImportFormat::Pprof, &bytes);
        }

        #[test]
        fn extreme_numbers_give_a_stream_or_an_error(at: Index, value in select(&EXTREMES[..])) {
            let mut text = String::from_utf8(converted(ExportFormat::Jsonl)).unwrap();
            let numbers = regex::Regex::new(r"-?\b[0-9]+\b").unwrap();
            let places: Vec<_> = numbers.find_iter(&text).map(|found| found.range()).collect();
            text.replace_range(at.get(&places).clone(), value);
            check(ImportFormat::Jsonl, text.as_bytes());
        }
    }
}
