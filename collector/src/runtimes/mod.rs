//! Gets the frames of language runtimes, which were started without any flag.
//!
//! `recognise` finds a runtime in a mapped file, and `processes` follows it through a recording.
//! Each runtime implements the traits of `runtime`, in a folder of its own.
//!
//! An interpreter's frames are read by a `recipe`. `scripts` gets that to BPF (`kernel`) or to a
//! tracer (`pause`), and `objects` puts the functions that it finds into the stream.

mod hotspot;
mod interpreter;
mod kernel;
mod layout;
mod node;
mod objects;
mod pause;
mod php;
mod processes;
mod python;
mod recipe;
mod recognise;
mod registry;
mod ruby;
mod runtime;
mod scripts;
mod unread;
mod vm;

pub(crate) use kernel::{KernelRecipes, TraceEvent};
pub(crate) use objects::Objects;
pub(crate) use pause::{PausedEvent, PausedSamples, Pauser};
pub(crate) use processes::Runtimes;
pub(crate) use recipe::Object;
pub(crate) use recognise::Recognised;
pub(crate) use runtime::Loaded;
pub(crate) use scripts::{Follower, Scripts};

/// Decodes `bytes` as what each interpreter's recipe copies about a function, for fuzzing.
#[doc(hidden)]
pub fn decode_every_object(bytes: &[u8]) {
    let Some((number, rest)) = bytes.split_first_chunk() else { return };
    let (number, bytes) = (u64::from_le_bytes(*number), rest.to_vec());
    let object = Object { number, bytes, ..Object::default() };
    drop([9, 10, 11].map(|minor| python::code::function(&object, minor)));
    drop([ruby::code::function(&object), php::function(&object)]);
}
