//! Lays out a script's function, which has source lines and no instructions.

use perfpipe_formats::text::counted;

use super::layout::{Layout, remark};
use super::listing::Listing;
use crate::table::{Cell, Table};
use crate::views::view::percent;

/// How many lines are shown on each side of one with samples, and how many if nothing is folded.
const CONTEXT: u32 = 2;
const UNFOLDED_CONTEXT: u32 = 1000;

impl Layout<'_> {
    pub(super) fn write_script(&mut self, listing: &Listing, table: &mut Table) {
        let lines: Vec<_> = listing.lines().into_iter().collect();
        let between = if self.folds { 2 * CONTEXT + 1 } else { UNFOLDED_CONTEXT };
        let is_near = |(file, line): (&str, u32), (next_file, next): (&str, u32)| {
            file == next_file && line > 0 && next - line <= between
        };
        let mut shown: Option<(&str, u32)> = None;
        for stretch in lines.chunk_by(|a, b| is_near(a.0, b.0)) {
            let ((file, first), (_, last)) = (stretch[0].0, stretch[stretch.len() - 1].0);
            let context = if first == 0 { 0 } else { CONTEXT };
            let start = first.saturating_sub(context).max(first.min(1));
            if let Some((_, end)) = shown.filter(|&(it, end)| it == file && end > 0 && end < start)
            {
                let count = counted((start - end - 1).into(), "line");
                table.row(remark(Cell::Empty, format!("    ⋮ {count} without samples")));
            }
            for line in start..=last.saturating_add(context) {
                let weight = stretch.iter().find(|it| it.0.1 == line).map(|it| it.1);
                let source = self.sources.indented_line(file, line, None);
                if weight.is_none() && source.is_none() {
                    continue;
                }
                let name = file.rsplit('/').next().unwrap_or_default();
                let text = format!("{name}:{line:<4}  {}", source.unwrap_or_default());
                let share =
                    weight.map(|it| Cell::Percent(percent(it.period, listing.weight.period)));
                let count = weight.filter(|_| !self.hides_counts).map(|it| it.count(self.measure));
                table.row([share.into(), Cell::Empty, count.into(), Cell::Empty, Cell::Text(text)]);
                shown = Some((file, line));
            }
        }
    }
}
