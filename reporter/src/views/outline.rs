//! Flattens a tree into rows, with the lines that draw it. It does not recurse.

/// Deeper levels are indented no further, which keeps the output linear in the tree's size.
const DEEPEST_INDENT: usize = 40;

/// Where a row is in its tree.
pub(super) struct Indent<'a> {
    /// 0 for a root.
    pub(super) depth: usize,
    /// What to draw before the row's name.
    pub(super) guide: &'a str,
}

/// How an only child is drawn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Chains {
    /// Like any other child.
    Indented,
    /// Straight under its parent, so that a deep stack stays narrow.
    Straight,
}

/// Visits each node before its children, which `visit` returns.
pub(super) fn flatten<T>(
    roots: Vec<T>,
    chains: Chains,
    mut visit: impl FnMut(T, Indent<'_>) -> Vec<T>,
) {
    struct Level<T> {
        nodes: std::vec::IntoIter<T>,
        depth: usize,
        /// How many of `rails` lie to the left of it.
        indent: usize,
        forks: bool,
    }
    let forks = chains == Chains::Straight && roots.len() > 1;
    let mut levels = vec![Level { nodes: roots.into_iter(), depth: 0, indent: 0, forks }];
    let mut rails: Vec<&str> = Vec::new();
    while let Some(level) = levels.last_mut() {
        let Some(node) = level.nodes.next() else {
            levels.pop();
            continue;
        };
        rails.truncate(level.indent);
        let mut guide = rails.concat();
        if level.forks {
            let is_last = level.nodes.len() == 0;
            guide += if is_last { "└─ " } else { "├─ " };
            if rails.len() < DEEPEST_INDENT {
                rails.push(if is_last { "   " } else { "│  " });
            }
        }
        let depth = level.depth;
        let children = visit(node, Indent { depth, guide: &guide });
        let forks = chains == Chains::Indented || children.len() > 1;
        let nodes = children.into_iter();
        levels.push(Level { nodes, depth: depth + 1, indent: rails.len(), forks });
    }
}
