//! Turns the nodes of a call tree into pprof's locations, each of which is an address with the
//! functions that are inlined there.

use perfpipe_profile::{CallTree, LabelId, NodeId, Numbering, Strings};

use super::messages::{Definitions, Function, Line, Location, Mapping};

pub(super) struct Locations<'a> {
    tree: &'a CallTree,
    /// By label, how many of its callers have the same address.
    inline_depths: Vec<u32>,
    /// The labels of each location, innermost first.
    locations: Numbering<Vec<LabelId>>,
    /// By node, the id of the location that ends there, or 0, and the node that calls that location.
    by_node: Vec<(u32, NodeId)>,
    labels: Vec<LabelId>,
}

impl<'a> Locations<'a> {
    pub(super) fn new(tree: &'a CallTree) -> Self {
        Self {
            tree,
            inline_depths: tree.labels().map(|label| label.frame().inline_depth).collect(),
            locations: Numbering::default(),
            by_node: vec![(0, CallTree::ROOT); tree.node_count()],
            labels: Vec::new(),
        }
    }

    /// Adds to `ids` the locations of the stack that ends at `node`, innermost first.
    pub(super) fn of_stack(&mut self, mut node: NodeId, ids: &mut Vec<u64>) {
        while node != CallTree::ROOT {
            if self.by_node[node as usize].0 == 0 {
                self.by_node[node as usize] = self.locate(node);
            }
            let (id, caller) = self.by_node[node as usize];
            ids.push(id.into());
            node = caller;
        }
    }

    fn locate(&mut self, mut node: NodeId) -> (u32, NodeId) {
        self.labels.clear();
        for _ in 0..=self.inline_depths[self.tree.label_id(node) as usize] {
            self.labels.push(self.tree.label_id(node));
            node = self.tree.parent(node);
        }
        (self.locations.number_of(self.labels.as_slice()) + 1, node)
    }

    /// The mappings, locations and functions. Addresses are link-time ones, so each mapping starts
    /// at 0; it says that it has all its names, so that pprof looks for no binary.
    pub(super) fn definitions(&self, strings: &mut Strings) -> Definitions {
        let mut definitions = Definitions::default();
        for (binary, id) in self.tree.binaries().iter().zip(1..) {
            let file = if binary.path.is_empty() { &binary.name } else { &binary.path };
            definitions.mappings.push(Mapping {
                id,
                file: strings.number(file),
                build_id: strings.number(&binary.build_id),
                has_functions: true,
                has_files: true,
                has_lines: true,
                has_inline_frames: true,
                ..Mapping::default()
            });
        }
        let mut functions = Numbering::default();
        for (labels, id) in self.locations.values().iter().zip(1..) {
            let lines = labels.iter().map(|&label| {
                let frame = self.tree.label(label).frame();
                let function = (strings.number(frame.function), strings.number(frame.file));
                Line {
                    function: u64::from(functions.number(function)) + 1,
                    line: frame.line.into(),
                }
            });
            let (binary, lines) = (self.tree.binary_of(labels[0]), lines.collect());
            let address = self.tree.label(labels[0]).frame().address;
            let mapping = binary.map_or(0, |binary| u64::from(binary) + 1);
            definitions.locations.push(Location { id, mapping, address, lines });
            if let Some(binary) = binary {
                let limit = &mut definitions.mappings[binary as usize].limit;
                *limit = address.saturating_add(1).max(*limit);
            }
        }
        let function = |(&(name, file), id)| Function { id, name, system_name: 0, file };
        definitions.functions = functions.values().iter().zip(1..).map(function).collect();
        definitions
    }
}
