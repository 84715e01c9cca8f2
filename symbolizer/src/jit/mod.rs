//! Reads what JIT compilers say about their code, as it arrives in pieces.

mod function;
mod jitdump;
mod perf_map;
mod rewrite;
mod table;

use perfpipe_formats::raw::{JitData, JitFormat};

pub(crate) use function::{Function, Update};
pub(crate) use rewrite::{Rewrite, Rewrites};
pub(crate) use table::{FunctionTable, Lookup};

/// The state of reading one process's files.
#[derive(Default)]
pub(crate) struct Decoder {
    perf_map: perf_map::Decoder,
    jitdump: jitdump::Decoder,
}

impl Decoder {
    pub(crate) fn decode(&mut self, data: &JitData) -> Update {
        match (data.format(), data.offset) {
            (JitFormat::Jitdump, 0) => self.jitdump = jitdump::Decoder::default(),
            (JitFormat::PerfMap, 0) => self.perf_map = perf_map::Decoder::default(),
            (JitFormat::Jitdump | JitFormat::PerfMap, _) => {}
        }
        let update = match data.format() {
            JitFormat::Jitdump => self.jitdump.decode(&data.bytes),
            JitFormat::PerfMap => self.perf_map.decode(&data.bytes),
        };
        Update { written_by_ns: data.written_by_ns, ..update }
    }
}

#[cfg(test)]
mod tests;
