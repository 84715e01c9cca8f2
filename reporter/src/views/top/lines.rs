//! The lines of the browser's list: the functions, and the trees that the user has opened.

use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashMap;

use crate::views::calls::{Branch, Calls, Code, Direction, Graph, RowLabelId, Sums};
use crate::views::outline::{self, Chains};

/// Tells a line from all others by its names and those above it, so that it outlasts an update.
pub(super) type LineId = u64;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    Own,
    Total,
    Function,
    Module,
}

impl Order {
    pub(super) fn next(self) -> Self {
        match self {
            Self::Own => Self::Total,
            Self::Total => Self::Function,
            Self::Function => Self::Module,
            Self::Module => Self::Own,
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Own => "self",
            Self::Total => "total",
            Self::Function => "function",
            Self::Module => "module",
        }
    }
}

/// What the user has chosen to see.
#[derive(Default)]
pub(super) struct Choices {
    pub(super) order: Order,
    pub(super) search: String,
    pub(super) hides_kernel: bool,
    /// The lines that are open. Within a tree, its first line decides the direction.
    pub(super) open: FxHashMap<LineId, Direction>,
}

pub(super) struct Line {
    pub(super) id: LineId,
    pub(super) label: RowLabelId,
    pub(super) sums: Sums,
    pub(super) depth: usize,
    pub(super) guide: String,
    /// The direction of the tree that it is in.
    pub(super) direction: Option<Direction>,
}

impl Choices {
    pub(super) fn lines(&self, calls: &Calls, graph: &Graph) -> Vec<Line> {
        let (mut lines, count) = (Vec::new(), calls.labels().len());
        let line = |above: LineId, label, sums, direction| {
            let mut hasher = DefaultHasher::new();
            (above, direction, calls.names(label)).hash(&mut hasher);
            Line { id: hasher.finish(), label, sums, depth: 0, guide: String::new(), direction }
        };
        let functions = self.functions(calls, graph).into_iter();
        let roots = functions.map(|(label, sums)| (line(0, label, sums, None), None)).collect();
        outline::flatten(
            roots,
            Chains::Indented,
            |(this, branch): (Line, Option<Branch>), place| {
                let (id, label) = (this.id, this.label);
                let direction = self.open.get(&id).map(|&chosen| this.direction.unwrap_or(chosen));
                lines.push(Line { depth: place.depth, guide: place.guide.to_owned(), ..this });
                let Some(to) = direction else { return Vec::new() };
                let branch =
                    branch.or_else(|| graph.around(to, count, |other| other == label).pop());
                let below = branch.iter().flat_map(|branch| graph.expand(branch, to));
                let below = below.filter(|branch| self.shows(calls, branch.label));
                below.map(|next| (line(id, next.label, next.sums, direction), Some(next))).collect()
            },
        );
        lines
    }

    fn shows(&self, calls: &Calls, label: RowLabelId) -> bool {
        !self.hides_kernel || calls.labels()[label as usize].code != Code::Kernel
    }

    fn functions(&self, calls: &Calls, graph: &Graph) -> Vec<(RowLabelId, Sums)> {
        let search = self.search.to_lowercase();
        let is_found = |label| {
            let (module, function) = calls.names(label);
            search.is_empty()
                || [function, module].iter().any(|n| n.to_lowercase().contains(&search))
        };
        let sums = graph.sums(calls.labels().len(), |label| Some(label as usize));
        let mut functions: Vec<_> = (0..).zip(sums).collect();
        functions.retain(|&(label, sums)| {
            sums.total.period > 0 && self.shows(calls, label) && is_found(label)
        });
        functions.sort_by_key(|&(label, Sums { own, total })| {
            let (module, function) = calls.names(label);
            match self.order {
                Order::Own => ("", Reverse((own, total)), function),
                Order::Total => ("", Reverse((total, own)), function),
                Order::Function => (function, Reverse((own, total)), module),
                Order::Module => (module, Reverse((own, total)), function),
            }
        });
        functions
    }
}
