//! Draws the mean run of each side as a differential flame graph.

use std::io::Write;

use perfpipe_folder::flame;
use perfpipe_profile::Stacks;

use super::comparison::Comparison;

impl Comparison {
    /// Writes an SVG in which widths and colours are absolute amounts, with the vanished stacks.
    pub fn draw(&self, output: impl Write) -> Result<(), flame::Error> {
        let (count_name, scale) = match self.quantity.is_time() {
            true => ("µs a run".to_owned(), 1e-3),
            false => (format!("{} a run", self.quantity.unit), 1.0),
        };
        let options =
            flame::Options { subtitle: Some(self.headline()), count_name, ..Default::default() };
        let tree = &self.stacks.tree;
        let mut sides = [Stacks::default(), Stacks::default()];
        for node in self.stacks.tree.nodes() {
            let amounts = sides.iter_mut().zip(self.stacks.own[node as usize]);
            for (side, amount) in amounts.filter(|(_, amount)| *amount > 0.0) {
                let names: Vec<_> = tree.ancestry(node).map(|node| tree.name(node)).collect();
                side.add(names.into_iter().rev(), amount * scale);
            }
        }
        flame::draw_differential(&sides[0], &sides[1], &options, output)
    }
}
