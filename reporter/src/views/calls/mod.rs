//! Gathers samples into a tree of calls, from which the default view, `tree` and `top` all read.
//!
//! Frames are looked at once for each distinct stack, so that a sample costs a few hash lookups
//! at any depth. A function that calls itself directly is one node.

mod graph;
mod weight;

use perfpipe_formats::named::{FrameId, Item, ModuleKind, Tables};
use perfpipe_profile::{DisplayFrame, Hit, Marker, NodeId, Numbering, StackKey, Tree};
use rustc_hash::FxHashMap;

pub(super) use graph::{Branch, Direction, Graph};
pub(super) use weight::{Sums, Weight, amount, count_title, describe_measure, is_timed};

use super::keys::{Key, Keys, Part};

/// The number of a [`Label`].
pub(super) type LabelId = u32;

/// What tells a node from its siblings.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Label {
    /// One value for each key.
    pub(super) parts: Vec<Part>,
    pub(super) code: Code,
    pub(super) is_unnamed: bool,
}

/// Whose code a frame is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Code {
    User,
    Kernel,
    Guest,
    /// A marker, such as `[truncated]`.
    None,
}

/// The number of a sample's values of the keys that do not depend on frames.
type Context = u32;

/// What the stream's numbers have resolved to.
#[derive(Default)]
struct Memo {
    contexts: Numbering<Vec<Part>>,
    nodes: FxHashMap<(Context, StackKey), NodeId>,
    labels: FxHashMap<(Context, FrameId), Vec<LabelId>>,
}

pub(super) struct Calls {
    keys: Keys,
    shows_inlined: bool,
    /// Its names are the numbers of `labels`.
    tree: Tree,
    labels: Numbering<Label>,
    weights: FxHashMap<(usize, NodeId), Weight>,
    memo: Memo,
    scratch: Vec<Part>,
}

impl Calls {
    pub(super) fn new(keys: &[Key], shows_inlined: bool) -> Self {
        Self {
            keys: Keys::new(keys, false),
            shows_inlined,
            tree: Tree::default(),
            labels: Numbering::default(),
            weights: FxHashMap::default(),
            memo: Memo::default(),
            scratch: Vec::new(),
        }
    }

    /// A tree whose labels have a module and a function, in that order.
    pub(super) fn of_functions(shows_inlined: bool) -> Self {
        Self::new(&[Key::Module, Key::Function], shows_inlined)
    }

    /// A copy to read from.
    pub(super) fn snapshot(&self) -> Self {
        Self {
            keys: self.keys.clone(),
            tree: self.tree.clone(),
            labels: self.labels.clone(),
            weights: self.weights.clone(),
            ..Self::new(&[], self.shows_inlined)
        }
    }

    pub(super) fn keys(&self) -> &Keys {
        &self.keys
    }

    pub(super) fn labels(&self) -> &[Label] {
        self.labels.values()
    }

    /// The module and the function of a label, in a tree made by [`Calls::of_functions`].
    pub(super) fn names(&self, label: LabelId) -> (&str, &str) {
        let Label { parts, code, .. } = &self.labels[label];
        (if *code == Code::None { "" } else { self.keys.text(parts[0]) }, self.keys.text(parts[1]))
    }

    /// The tree with the weights of one measure. Nodes whose label is not `counted` have none of
    /// their own.
    pub(super) fn graph(&self, measure: usize, counted: impl Fn(&Label) -> bool) -> Graph {
        let weights = self.weights.iter().filter(|((of, node), _)| {
            *of == measure && counted(&self.labels[self.tree.name_id(*node)])
        });
        Graph::new(&self.tree, weights.map(|((_, node), weight)| (*node, *weight)))
    }

    /// The weight of each innermost frame, with its measure.
    pub(super) fn leaves(&self) -> impl Iterator<Item = (usize, &Label, Weight)> {
        let label = |node| &self.labels[self.tree.name_id(node)];
        self.weights.iter().map(move |(&(measure, node), &weight)| (measure, label(node), weight))
    }

    pub(super) fn add(&mut self, hit: Hit<'_>, weight: Weight, tables: &Tables) {
        self.keys.read_sample(hit.sample, tables, &mut self.scratch);
        let context = self.memo.contexts.number_of(self.scratch.as_slice());
        let node = match self.memo.nodes.get(&(context, hit.stack)) {
            Some(&node) => node,
            None => self.resolve(context, hit.stack, tables),
        };
        *self.weights.entry((hit.measure, node)).or_default() += weight;
    }

    /// Keeps up with the stream.
    pub(super) fn follow(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) {
        self.keys.follow(item, wanted, tables);
        if let Item::Forget = item {
            self.memo = Memo::default();
        }
    }

    /// Multiplies every weight by `factor`, and drops the stacks that fall under `least` samples
    /// together with the names that only they have.
    pub(super) fn fade(&mut self, factor: f64, least: u64) {
        self.memo = Memo::default();
        self.weights.retain(|_, weight| weight.fade(factor, least));
        let mut is_kept = vec![false; self.tree.node_count()];
        for &(_, leaf) in self.weights.keys() {
            let mut ancestry = self.tree.ancestry(leaf);
            ancestry.find(|&node| std::mem::replace(&mut is_kept[node as usize], true));
        }
        let (old, mut kept_labels) = (std::mem::take(&mut self.tree), Numbering::default());
        let mut moved = vec![Tree::ROOT; old.node_count()];
        for node in (1..old.node_count() as NodeId).filter(|&node| is_kept[node as usize]) {
            let (parent, label) = (old.parent(node), kept_labels.number_of(&old.name_id(node)));
            moved[node as usize] = self.tree.child(moved[parent as usize], label);
        }
        let weights = self.weights.drain();
        self.weights = weights.map(|((of, node), w)| ((of, moved[node as usize]), w)).collect();
        let mut labels: Vec<_> =
            kept_labels.values().iter().map(|&id| self.labels[id].clone()).collect();
        self.keys.retain(labels.iter_mut().flat_map(|label| &mut label.parts));
        self.labels = Numbering::default();
        labels.iter().for_each(|label| _ = self.labels.number_of(label));
    }

    fn resolve(&mut self, context: Context, key: StackKey, tables: &Tables) -> NodeId {
        let has_callers = self.keys.keys().iter().any(Key::is_of_code);
        let node = if has_callers && !key.is_empty() {
            let node = self.resolve_code(context, key, tables);
            self.under(node, key.leaf.map(Into::into), context, tables)
        } else {
            self.under(Tree::ROOT, Some(key.innermost(tables)), context, tables)
        };
        self.memo.nodes.insert((context, key), node);
        node
    }

    /// The node of a stack without its innermost marker. Only frames that are new are visited.
    fn resolve_code(&mut self, context: Context, key: StackKey, tables: &Tables) -> NodeId {
        let (mut key, mut unresolved) = (StackKey { leaf: None, ..key }, Vec::new());
        let mut node = loop {
            match self.memo.nodes.get(&(context, key)) {
                _ if key.stack == 0 => {
                    break self.under(Tree::ROOT, key.root.map(Into::into), context, tables);
                }
                Some(&node) => break node,
                None => unresolved.push(key),
            }
            key.stack = tables.parent(key.stack);
        };
        let mut known = std::mem::take(&mut self.memo.labels);
        for key in unresolved.into_iter().rev() {
            let frame = tables.leaf(key.stack);
            let labels = known.entry((context, frame)).or_insert_with(|| {
                let count = if self.shows_inlined { usize::MAX } else { 1 };
                let frames = DisplayFrame::at(frame, tables).take(count);
                frames.map(|frame| self.label(frame, context, tables)).collect()
            });
            node = labels.iter().fold(node, |parent, &label| self.child(parent, label));
            self.memo.nodes.insert((context, key), node);
        }
        self.memo.labels = known;
        node
    }

    /// The node of `frame` under `parent`; without a frame, `parent` itself.
    fn under(
        &mut self,
        parent: NodeId,
        frame: Option<DisplayFrame<'_>>,
        context: Context,
        tables: &Tables,
    ) -> NodeId {
        let label = frame.map(|frame| self.label(frame, context, tables));
        label.map_or(parent, |label| self.child(parent, label))
    }

    fn child(&mut self, parent: NodeId, label: LabelId) -> NodeId {
        let is_recursive = parent != Tree::ROOT && self.tree.name_id(parent) == label;
        if is_recursive { parent } else { self.tree.child(parent, label) }
    }

    fn label(&mut self, frame: DisplayFrame<'_>, context: Context, tables: &Tables) -> LabelId {
        let mut parts = self.memo.contexts[context].clone();
        self.keys.read_frame(frame, &mut parts);
        let code = match frame.kind {
            Some(ModuleKind::Kernel) => Code::Kernel,
            Some(_) => Code::User,
            None if frame.function == Marker::Guest.name() => Code::Guest,
            None => Code::None,
        };
        self.labels.number_of(&Label { parts, code, is_unnamed: tables.frame(frame.frame).unnamed })
    }
}
