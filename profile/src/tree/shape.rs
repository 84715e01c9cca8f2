//! How a reader wants its stacks: which frames they have, and what tells two frames apart.

/// What a label keeps of a frame. Frames that agree in all of it share a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    /// The function's name.
    pub function: bool,
    /// The module's name.
    pub module: bool,
    /// The kind of code, and whether it has a symbol.
    pub kind: bool,
    /// The source file.
    pub file: bool,
    /// The line.
    pub line: bool,
    /// Whether the function was inlined.
    pub inlining: bool,
    /// The address, the file of code that it is in, and the depth of inlining there.
    pub address: bool,
}

impl Detail {
    /// The function's name alone, as in folded text.
    pub const NAME: Self = Self {
        function: true,
        module: false,
        kind: false,
        file: false,
        line: false,
        inlining: false,
        address: false,
    };
    /// The function, with its module and its kind of code.
    pub const FUNCTION: Self = Self { module: true, kind: true, ..Self::NAME };
    /// Everything.
    pub const ALL: Self =
        Self { file: true, line: true, inlining: true, address: true, ..Self::FUNCTION };
}

/// How a sample's stack becomes a path in a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// What tells frames apart.
    pub detail: Detail,
    /// Inlined code is charged to the function that holds it.
    pub hides_inlined: bool,
    /// A function that calls itself directly is one node.
    pub collapses_recursion: bool,
    /// A stack is only its innermost frame.
    pub innermost_only: bool,
}

impl From<Detail> for Shape {
    /// Every frame of every stack.
    fn from(detail: Detail) -> Self {
        Self { detail, hides_inlined: false, collapses_recursion: false, innermost_only: false }
    }
}
