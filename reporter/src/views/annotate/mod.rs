//! One function's source lines and instructions, each with its share of the function's samples.

mod layout;
mod listing;
mod script;
mod spots;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use perfpipe_binary::DebugSearch;
use perfpipe_formats::named::{ModuleKind, Tables};
use perfpipe_profile::{Hit, Measure, NamePattern, Summary, Visitor};

use self::layout::{Layout, heading_row};
use self::listing::{Code, Listing, NoCode};
use self::spots::Spot;
pub(super) use self::spots::Spots;
use super::Coverage;
use super::calls::Weight;
use super::view::{Unanswerable, View, percent};
use crate::sources::Sources;
use crate::table::{Column, Format, Table};

const SKID: &str = "The event is not precise: a sample can land some instructions after the one \
                    that took the time (skid). With a PMU, record with -e cycles:pp.";

/// Where code and source are found, and how much is shown.
#[derive(Clone, Default)]
pub struct AnnotateOptions {
    /// Finds binaries and their debug info.
    pub search: Arc<DebugSearch>,
    /// Folders to look in for source files.
    pub source_dirs: Vec<PathBuf>,
    /// Shows cold stretches too.
    pub unfolded: bool,
}

/// The annotation view.
pub struct Annotate {
    function: String,
    options: AnnotateOptions,
    spots: Spots,
}

/// The samples of some functions, ready to be laid out.
pub(super) struct Annotation<'a> {
    /// The spots of each function.
    functions: Vec<Vec<(&'a Spot, Weight)>>,
    is_faded: bool,
}

impl<'a> Annotation<'a> {
    /// Picks the functions for which `is_wanted` holds, given a module and a function, and those
    /// into which such a function was inlined.
    pub(super) fn new(
        spots: &'a Spots,
        measure: usize,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) -> Self {
        let key = |Spot { origin, functions, .. }: &'a Spot| {
            (&origin.module, &origin.path, &origin.build_id, &functions[0])
        };
        let mut all: Vec<_> = spots.of(measure).collect();
        all.sort_by_key(|(spot, _)| (key(spot), spot.address));
        let holds = |(spot, _): &(&Spot, Weight)| {
            spot.functions.iter().any(|function| is_wanted(&spot.origin.module, function))
        };
        let functions = all.chunk_by(|a, b| key(a.0) == key(b.0));
        Self {
            functions: functions.filter(|f| f.iter().any(holds)).map(<[_]>::to_vec).collect(),
            is_faded: spots.is_faded,
        }
    }

    fn spots(&self) -> impl Iterator<Item = &(&'a Spot, Weight)> {
        self.functions.iter().flatten()
    }

    /// The listings, the heaviest first, and what there is to say about their files.
    fn listings(
        &self,
        options: &AnnotateOptions,
    ) -> Result<(Vec<Listing<'a>>, BTreeSet<String>), Unanswerable> {
        let (mut listings, mut notes, mut fault) = (Vec::new(), BTreeSet::new(), None);
        for of_file in self.functions.chunk_by(|a, b| a[0].0.origin == b[0].0.origin) {
            let origin = &of_file[0][0].0.origin;
            if origin.kind == ModuleKind::Script {
                listings.extend(of_file.iter().map(|spots| Listing::new(spots, None)));
                continue;
            }
            let code = Code::open(origin, &options.search);
            if code.is_ok() && origin.build_id.is_empty() {
                let module = &origin.module;
                notes
                    .insert(format!("{module} has no build id, so a change to it goes unnoticed."));
            }
            listings.extend(of_file.iter().map(|spots| Listing::new(spots, code.as_ref().ok())));
            if let Err(NoCode::Usual(note) | NoCode::Fault(note)) = &code {
                notes.insert(note.clone());
            }
            if let Err(NoCode::Fault(cause)) = code {
                fault = Some(cause);
            }
        }
        let has_code =
            listings.iter().flat_map(|l| &l.steps).any(|step| step.instruction.is_some());
        listings.sort_by_key(|listing| Reverse(listing.weight));
        fault.filter(|_| !has_code).map_or(Ok((listings, notes)), |cause| Err(Unanswerable(cause)))
    }

    /// `whole` is the weight of the profile, and `new_table` makes a table with some columns.
    pub(super) fn table(
        &self,
        (measure, whole): (&Measure, u64),
        options: &AnnotateOptions,
        format: Format,
        new_table: impl FnOnce(Vec<Column>) -> Table,
    ) -> Result<Table, Unanswerable> {
        if self.functions.is_empty() {
            return Err(Unanswerable("no sample landed in this function itself".to_owned()));
        }
        let (listings, notes) = self.listings(options)?;
        let is_text = format == Format::Text;
        let columns = if is_text { Layout::text_columns() } else { Layout::data_columns() };
        let mut table = new_table(columns);
        let (sources, folds) = (Sources::new(&options.source_dirs), !options.unfolded);
        let mut layout = Layout { measure, sources, folds, hides_counts: self.is_faded };
        let mut lines = Vec::new();
        for listing in &listings {
            let Listing { function, origin, weight, .. } = listing;
            let (share, event) = (percent(weight.period, whole), measure.name());
            let heading = format!("{function} in {}: {share:.2}% of {event}", origin.module);
            if !is_text {
                lines.extend(layout.write_data(listing, &mut table));
                continue;
            } else if listings.len() == 1 {
                table.above(heading);
            } else {
                table.row([]);
                table.row(heading_row(heading));
            }
            match origin.kind {
                ModuleKind::Script => layout.write_script(listing, &mut table),
                ModuleKind::User | ModuleKind::Kernel | ModuleKind::Jit => {
                    layout.write_text(listing, &mut table)
                }
            }
        }
        let has_skid = self.spots().any(|(spot, _)| spot.has_skid);
        let notes = notes.into_iter().chain(layout.sources.notes());
        notes.chain(has_skid.then(|| SKID.to_owned())).for_each(|note| table.below(note));
        table.field("event", measure.name());
        table.field("precise", !has_skid);
        table.field("lines", lines);
        Ok(table)
    }
}

impl Annotate {
    /// A view of the functions that match `function`, which has seen nothing.
    pub fn new(function: &str, options: AnnotateOptions) -> Self {
        Self { function: function.to_owned(), options, spots: Spots::default() }
    }
}

impl Visitor for Annotate {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        self.spots.add(hit, Weight::of(hit), tables);
        Ok(())
    }
}

impl View for Annotate {
    fn table(&self, summary: &Summary, format: Format) -> Result<(Table, Coverage), Unanswerable> {
        let (index, pattern) =
            (summary.main_measure().unwrap_or(0), NamePattern::new(&self.function));
        let annotation =
            Annotation::new(&self.spots, index, |_, name| pattern.matches_function(name));
        if annotation.functions.is_empty() {
            let spots = self.spots.of(index).flat_map(|(spot, _)| &spot.functions);
            let names: BTreeSet<_> = spots.map(String::as_str).collect();
            let problem = format!("no sample landed in {} itself", self.function);
            return Err(Unanswerable::with_nearest_function(
                &problem,
                &self.function,
                names.iter().copied(),
            ));
        }
        let coverage = Coverage::showing(summary, annotation.spots().map(|(_, w)| w.samples).sum());
        let (measure, new_table) = (&summary.measures[index], |columns| coverage.table(columns));
        Ok((
            annotation.table((measure, measure.period), &self.options, format, new_table)?,
            coverage,
        ))
    }
}
