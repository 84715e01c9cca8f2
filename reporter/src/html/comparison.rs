//! The page of `pdiff --html`. Each side's mean run is a lane of the usual page, without time.

use std::io::{self, Write};

use perfpipe_formats::named::State;
use perfpipe_formats::text::printable;
use perfpipe_profile::{CallTree, Marker, NodeId};
use rustc_hash::FxHashMap;
use serde_json::{Map, json};

use super::cells::{Profile, Thread};
use super::data::{self, Outline};
use super::document;

const SIDES: [&str; 2] = ["before", "after"];
/// A page's weights are whole numbers, and a mean is not. Scaled, the larger side has at least this many.
const LEAST_UNITS: f64 = 1e12;

/// What the page of a comparison shows.
pub(crate) struct ComparisonPage<'a> {
    pub(crate) tree: &'a CallTree,
    /// Nodes, with their own amounts before and after.
    pub(crate) own: &'a [(NodeId, [f64; 2])],
    pub(crate) event: &'a str,
    pub(crate) unit: &'a str,
    pub(crate) setting: String,
    pub(crate) headline: String,
    pub(crate) caveats: Vec<&'a str>,
    /// By the name of a function.
    pub(crate) verdicts: FxHashMap<&'a str, &'a str>,
}

impl ComparisonPage<'_> {
    pub(crate) fn write(&self, output: impl Write) -> io::Result<()> {
        let largest = [0, 1].map(|side| self.own.iter().map(|(_, own)| own[side]).sum::<f64>());
        let largest = largest[0].max(largest[1]).max(1e-200);
        let scale = 10f64.powf((largest / LEAST_UNITS).log10().floor());
        let mut profile = Profile::default();
        profile.tree = self.tree.clone();
        for (side, name) in SIDES.into_iter().enumerate() {
            let lane = profile.lane(0, Thread { name: name.to_owned(), ..Thread::default() });
            for &(node, own) in self.own.iter().filter(|(_, own)| own[side] > 0.0) {
                profile.add(lane, node, State::Cpu, 0..0, own[side] / scale);
            }
        }
        if profile.is_full() {
            profile.shrink();
        }
        profile.tree.child_marked(CallTree::ROOT, Marker::NoStack);

        let outline = Outline::of(&profile.tree);
        let mut data = data::stacks(&profile, &outline, false);
        for lane in data["lanes"].as_array_mut().into_iter().flatten() {
            lane["isBase"] = (lane["thread"] == SIDES[0]).into();
        }
        let (name, unit) = (printable(self.event), printable(self.unit));
        data["measures"] = json!([{"name": name, "unit": unit, "meanPeriod": 1, "hasWaits": false, "scale": scale}]);
        data["mainMeasure"] = 0.into();
        let verdicts = outline.functions.iter().enumerate().filter_map(|(id, [name, ..])| {
            Some((id.to_string(), (*self.verdicts.get(&**name)?).into()))
        });
        let mut caveats = self.caveats.clone();
        caveats.extend(profile.is_pruned.then_some("The rarest stacks end in [rare stacks]."));
        data["comparison"] = json!({
            "setting": printable(&self.setting),
            "headline": printable(&self.headline),
            "caveats": caveats,
            "verdicts": verdicts.collect::<Map<_, _>>(),
        });
        document::write("Comparison", &self.headline, &data, output)
    }
}
