//! Call trees: from the roots down, from the leaves up, or around one function.

use std::io;

use perfpipe_formats::named::{Item, Tables};
use perfpipe_profile::{Hit, Measure, NamePattern, Summary, Visitor};

use super::Coverage;
use super::calls::{
    Branch, Calls, Code, Direction, Graph, Weight, amount, count_title, describe_measure, is_timed,
};
use super::coverage::Omission;
use super::outline::{self, Chains};
use super::view::{Unanswerable, View, percent};
use crate::table::{Cell, Column, Format, Table};

/// What the tree view shows. With neither `callers` nor `callees` it is the whole profile.
#[derive(Clone, Debug, Default)]
pub struct TreeOptions {
    /// Starts the whole profile's tree from the innermost functions.
    pub bottom_up: bool,
    /// Shows the callers of the functions that match this.
    pub callers: Option<String>,
    /// Shows the callees of the functions that match this.
    pub callees: Option<String>,
    /// Leaves out branches under this percentage.
    pub threshold: f64,
    /// Leaves out what lies more than this many calls from the first line.
    pub max_depth: Option<usize>,
    /// Gives shares of what is shown, and not of the whole profile.
    pub relative: bool,
    /// Charges inlined code to the function that holds it.
    pub no_inline: bool,
}

/// The tree view.
pub struct Tree {
    options: TreeOptions,
    calls: Calls,
}

impl Visitor for Tree {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        self.calls.add(hit, Weight::of(hit), tables);
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        self.calls.follow(item, wanted, tables);
        Ok(())
    }
}

/// One tree to draw.
struct Section<'a> {
    graph: &'a Graph,
    measure: &'a Measure,
    whole: u64,
    direction: Direction,
    /// Its first lines are the functions that the user named.
    is_named: bool,
    is_timed: bool,
}

impl Tree {
    /// A view that has seen nothing.
    pub fn new(options: TreeOptions) -> Self {
        Self { calls: Calls::of_functions(!options.no_inline), options }
    }

    fn around(
        &self,
        name: &str,
        graph: &Graph,
        to: Direction,
    ) -> Result<Vec<Branch>, Unanswerable> {
        let pattern = NamePattern::new(name);
        let functions = (0..self.calls.labels().len() as u32).map(|id| self.calls.names(id).1);
        let matches: Vec<_> =
            functions.clone().map(|name| pattern.matches_function(name)).collect();
        let roots = graph.around(to, matches.len(), |label| matches[label as usize]);
        if roots.is_empty() {
            let problem = format!("no sample has {name} in its stack");
            return Err(Unanswerable::with_nearest_function(&problem, name, functions));
        }
        Ok(roots)
    }

    fn draw(&self, mut roots: Vec<Branch>, section: &Section, table: &mut Table) {
        let &Section { graph, measure, whole, direction, is_named, is_timed } = section;
        let share = |weight: Weight| percent(weight.period, whole);
        // A function that was asked for by name is worth seeing into, however small it is.
        let scale = if is_named { share(roots[0].sums.total) / 100.0 } else { 1.0 };
        let is_shown = |branch: &Branch| share(branch.sums.total) >= self.options.threshold * scale;
        roots.retain(is_shown);
        outline::flatten(roots, Chains::Straight, |branch, place| {
            let (module, function) = self.calls.names(branch.label);
            let is_kernel = self.calls.labels()[branch.label as usize].code == Code::Kernel;
            let (own, total) = (branch.sums.own, branch.sums.total);
            let is_up = direction == Direction::Callers;
            let arrow = if is_up && place.depth > 0 { "← " } else { "" };
            table.row([
                Cell::name(function),
                Cell::name(module),
                Cell::Flag(is_kernel),
                Cell::text(if is_up { "callers" } else { "callees" }),
                Cell::Count(place.depth as u64),
                own.count(measure),
                Cell::Percent(share(own)),
                Cell::Percent(share(total)),
                (own.period > 0).then(|| Cell::Percent(share(own))).into(),
                total.count(measure),
                if is_timed { amount(total.period, measure) } else { total.count(measure) },
                Cell::name(module),
                Cell::function(format!("{}{arrow}", place.guide), function),
            ]);
            if self.options.max_depth.is_some_and(|deepest| place.depth >= deepest) {
                return Vec::new();
            }
            graph.expand(&branch, direction).into_iter().filter(is_shown).collect()
        });
    }
}

fn columns(count_title: &str) -> impl Iterator<Item = Column> {
    let data = ["function", "module", "kernel", "direction", "depth", "self", "self_percent"];
    data.map(Column::data).into_iter().chain([
        Column::new("total_percent", "Total"),
        Column::display("Self"),
        Column::data("total"),
        Column::display(count_title).spare(),
        Column::display("Module").optional(),
        Column::display("Function"),
    ])
}

impl View for Tree {
    fn table(&self, summary: &Summary, format: Format) -> Result<(Table, Coverage), Unanswerable> {
        let Some(index) = summary.main_measure() else {
            return Ok((Coverage::of(summary).table(columns("Samples")), Coverage::of(summary)));
        };
        let (measure, options) = (&summary.measures[index], &self.options);
        let graph = self.calls.graph(index, |label| label.code != Code::Guest);
        let named =
            [(&options.callers, Direction::Callers), (&options.callees, Direction::Callees)];
        let named = named.into_iter().filter_map(|(name, to)| Some((name.as_ref()?, to)));
        let mut sections: Vec<_> = named
            .map(|(name, to)| self.around(name, &graph, to).map(|roots| (roots, to)))
            .collect::<Result<_, _>>()?;
        let is_named = !sections.is_empty();
        if !is_named {
            let direction = if options.bottom_up { Direction::Callers } else { Direction::Callees };
            sections.push((graph.roots(direction), direction));
        }
        let mut coverage = Coverage::of(summary);
        coverage.omit(Omission::Guest, measure.shown_samples - graph.total().samples);
        coverage.omit(Omission::Filtered, summary.shown - measure.shown_samples);
        let whole = if options.relative { graph.total().period } else { measure.period };
        let is_timed = is_timed(measure, summary);
        let mut table = coverage.table(columns(count_title(measure, summary)));
        table.above(format!("Shares of {}", describe_measure(measure, whole)));
        table.field("event", measure.name());
        for (roots, direction) in sections {
            if !table.is_empty() && format == Format::Text {
                table.row([]);
            }
            let section = Section { graph: &graph, measure, whole, direction, is_named, is_timed };
            self.draw(roots, &section, &mut table);
        }
        if options.threshold > 0.0 {
            table.below(format!("Branches under --threshold {}% are left out.", options.threshold));
        }
        if summary.shown > measure.shown_samples {
            table.below("The input has other events too: choose one with -e.");
        }
        Ok((table, coverage))
    }
}
