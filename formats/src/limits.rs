//! The bounds that readers enforce before they allocate. `docs/limits.md` lists them for users.

/// Bytes in the payload of one record, and in a batch once it is decompressed.
pub const RECORD_BYTES: usize = 16 << 20;

/// Bytes of stack memory in one sample.
pub const STACK_BYTES: usize = 8 << 20;

/// Bytes of stack memory that a reader remembers, over all threads, to undo differences.
pub(crate) const REMEMBERED_STACK_BYTES: usize = 512 << 20;

/// Frames in one stack, not counting inlined calls.
pub const STACK_DEPTH: usize = 1 << 18;

/// Calls inlined at one address.
pub const INLINE_DEPTH: usize = 1024;

/// Bytes in the name of a function, file or thread.
pub const NAME_BYTES: usize = 64 << 10;

/// Entries in all the lists of structures of one record, such as a header's events and fields.
pub const NESTED_MESSAGES: usize = 1 << 18;

/// Bytes in a file that travels in a raw stream.
pub const FILE_BYTES: u64 = 8 << 30;
