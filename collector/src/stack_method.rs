//! The choice of how a sample's stack is taken.

/// The ways to take a sample's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StackMethod {
    /// A copy made by a BPF program where that is permitted, and otherwise as `Dwarf`.
    Auto,
    /// The copy that the kernel makes, of 64 KiB at most.
    Dwarf,
    /// The kernel's walk along frame pointers.
    FramePointers,
    /// The processor's last branch record.
    Lbr,
    /// None.
    None,
}
