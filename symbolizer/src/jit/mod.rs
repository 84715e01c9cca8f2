//! Reads what JIT compilers say about their code, as it arrives in pieces.

mod function;
mod jitdump;
mod perf_map;

use perfpipe_formats::raw::{JitData, JitFormat};

pub(crate) use function::{Function, Update};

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
        match data.format() {
            JitFormat::Jitdump => self.jitdump.decode(&data.bytes),
            JitFormat::PerfMap => self.perf_map.decode(&data.bytes),
        }
    }
}

#[cfg(test)]
mod tests;
