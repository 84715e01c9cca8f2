//! Mapped files: finding them, holding them, and sending those that `psym` may be unable to read.

mod chunks;
mod find;
mod held;
mod policy;
mod shelf;

pub(super) use chunks::send_bytes;
pub(super) use find::{Miss, find_growing, own_device};
pub(super) use held::Held;
pub(super) use policy::Policy;
pub(super) use shelf::Shelf;
