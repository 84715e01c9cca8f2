//! The weight of each address at which samples landed.

use std::sync::Arc;

use perfpipe_formats::EventKind;
use perfpipe_formats::named::{FrameId, ModuleKind, Tables};
use perfpipe_profile::{DisplayFrame, Hit, Memo};
use rustc_hash::FxHashMap;

use crate::views::calls::Weight;

/// A file of code as it was recorded.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub(super) module: String,
    pub(super) path: Vec<u8>,
    pub(super) build_id: Vec<u8>,
    pub(super) kind: ModuleKind,
    /// The kernel's release, for its own code.
    pub(super) release: String,
}

/// One address.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Spot {
    pub(super) origin: Origin,
    /// The function, then those inlined there. Never empty.
    pub(super) functions: Vec<String>,
    /// In a script, each of those with its file and line.
    pub(super) script: Vec<(String, String, u32)>,
    pub(super) address: u64,
    pub(super) function_offset: u64,
    /// The sample may belong to an instruction a little before it.
    pub(super) has_skid: bool,
}

#[derive(Clone, Default)]
pub(in crate::views) struct Spots {
    /// By the stream's event and frame.
    known: Memo<FxHashMap<(u32, FrameId), Arc<Spot>>>,
    weights: FxHashMap<(usize, Arc<Spot>), Weight>,
    /// The weights are no longer counts.
    pub(super) is_faded: bool,
}

impl Spots {
    /// Spots whose weights will fade.
    pub(in crate::views) fn fading() -> Self {
        Self { is_faded: true, ..Self::default() }
    }

    pub(in crate::views) fn add(&mut self, hit: Hit<'_>, weight: Weight, tables: &Tables) {
        let (event, id) = (hit.sample.event, tables.leaf(hit.stack.stack));
        if id == 0 || hit.stack.leaf.is_some() {
            return;
        }
        // A line of a script also gets the time of the native code that it calls.
        let is_script = |&id: &FrameId| tables.frame_kind(id) == ModuleKind::Script;
        let script = tables.frames(hit.stack.stack).find(is_script).filter(|&it| it != id);
        for id in script.into_iter().chain([id]) {
            let known = self.known.of(tables).entry((event, id));
            let spot = known.or_insert_with(|| spot(event, id, tables).into());
            *self.weights.entry((hit.measure, Arc::clone(spot))).or_default() += weight;
        }
    }

    /// Multiplies every weight by `factor`, and drops what falls under `least` samples.
    pub(in crate::views) fn fade(&mut self, factor: f64, least: u64) {
        self.known = Memo::default();
        self.weights.retain(|_, weight| weight.fade(factor, least));
    }

    pub(super) fn of(&self, measure: usize) -> impl Iterator<Item = (&Spot, Weight)> + Clone {
        let weights = self.weights.iter().filter(move |((of, _), _)| *of == measure);
        weights.map(|((_, spot), weight)| (&**spot, *weight))
    }
}

fn spot(event: u32, id: FrameId, tables: &Tables) -> Spot {
    let (frame, event) = (tables.frame(id), tables.event(event));
    let module = tables.module(frame.module);
    let is_kernel = module.kind() == ModuleKind::Kernel;
    let is_script = module.kind() == ModuleKind::Script;
    let script = DisplayFrame::at(id, tables).filter(|_| is_script);
    Spot {
        script: script.map(|it| (it.function.to_owned(), it.file.to_owned(), it.line)).collect(),
        origin: Origin {
            module: tables.module_name(frame.module).to_owned(),
            path: module.path.clone(),
            build_id: module.build_id.clone(),
            kind: module.kind(),
            release: if is_kernel { tables.header().kernel.clone() } else { String::new() },
        },
        functions: DisplayFrame::at(id, tables).map(|frame| frame.function.to_owned()).collect(),
        address: frame.address,
        function_offset: frame.function_offset,
        has_skid: event.kind() == EventKind::Counter && event.precision < 2 && !is_script,
    }
}
