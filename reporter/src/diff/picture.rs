//! Draws the mean run of each side as a differential flame graph, or as an HTML page.

use std::io::{self, Write};

use perfpipe_folder::flame;
use perfpipe_profile::Stacks;

use super::comparison::Comparison;
use crate::html::ComparisonPage;

/// The room for each name in the verdict. The picture has only one line for them all.
const NAME_IN_PAGE: usize = 60;
const NAME_IN_PICTURE: usize = 20;

impl Comparison {
    /// Writes the HTML report of both sides, with the verdict on each function that was judged.
    pub fn write_page(&self, output: impl Write) -> io::Result<()> {
        let judged = self.rows.iter().filter(|row| !row.is_under_floor);
        let page = ComparisonPage {
            tree: &self.stacks.tree,
            own: &self.stacks.own,
            event: &self.quantity.event,
            unit: &self.quantity.unit,
            setting: self.setting(),
            headline: self.headline_with_names_of(NAME_IN_PAGE),
            caveats: self.caveats(),
            verdicts: judged.map(|row| (row.name(), row.verdict.name())).collect(),
        };
        page.write(output)
    }

    /// Writes an SVG in which widths and colours are absolute amounts, with the vanished stacks.
    pub fn draw(&self, output: impl Write) -> Result<(), flame::Error> {
        let (count_name, scale) = match self.quantity.is_time() {
            true => ("µs a run".to_owned(), 1e-3),
            false => (format!("{} a run", self.quantity.unit), 1.0),
        };
        let options = flame::Options {
            subtitle: Some(self.headline_with_names_of(NAME_IN_PICTURE)),
            count_name,
            ..Default::default()
        };
        let tree = &self.stacks.tree;
        let mut sides = [Stacks::default(), Stacks::default()];
        for &(node, own) in &self.stacks.own {
            let amounts = sides.iter_mut().zip(own);
            for (side, amount) in amounts.filter(|(_, amount)| *amount > 0.0) {
                let names: Vec<_> = tree.ancestry(node).map(|node| tree.name(node)).collect();
                side.add(names.into_iter().rev(), amount * scale);
            }
        }
        flame::draw_differential(&sides[0], &sides[1], &options, output).map(drop)
    }
}
