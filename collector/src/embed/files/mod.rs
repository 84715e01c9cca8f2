//! Mapped files: finding them, holding them, and sending those that `psym` may be unable to read.

mod chunks;
mod find;
mod pinned;
mod policy;
mod table;

pub use chunks::DebugFiles;
pub(super) use chunks::send_bytes;
pub(super) use find::{Miss, find_growing, move_to_member, own_device, path_of};
pub(super) use pinned::PinnedFile;
pub(super) use policy::Policy;
pub(super) use table::FileTable;
