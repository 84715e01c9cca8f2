//! The part of an event's `perf_event_attr` that decides what its records look like.

/// The `PERF_SAMPLE_*` bits, up to the last field that a raw sample keeps.
pub(super) mod field {
    pub(crate) const IP: u64 = 1 << 0;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALLCHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const RAW: u64 = 1 << 10;
    pub(crate) const BRANCH_STACK: u64 = 1 << 11;
    pub(crate) const REGS_USER: u64 = 1 << 12;
    pub(crate) const STACK_USER: u64 = 1 << 13;
    pub(crate) const WEIGHT: u64 = 1 << 14;
    pub(crate) const DATA_SRC: u64 = 1 << 15;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
    pub(crate) const TRANSACTION: u64 = 1 << 17;
    pub(crate) const REGS_INTR: u64 = 1 << 18;
    pub(crate) const PHYS_ADDR: u64 = 1 << 19;
    pub(crate) const CGROUP: u64 = 1 << 21;
    pub(crate) const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// How one event's records are laid out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub(super) sample_type: u64,
    pub(super) read_format: u64,
    pub(super) branch_sample_type: u64,
    pub(super) register_mask: u64,
    pub(super) interrupt_register_mask: u64,
    pub(super) stack_pointer: u32,
    /// What a sample stands for when it does not say.
    pub(super) period: u64,
    pub(super) sample_id_all: bool,
    pub(super) inherits: bool,
    pub(super) build_ids: bool,
}

impl Layout {
    /// Reads the bytes of a `perf_event_attr` of any size. `arch` tells which register says where
    /// a stack copy starts; without it, copies are left out.
    pub fn new(attr: &[u8], arch: Option<crate::Arch>) -> Self {
        let word = |offset: usize| {
            let bytes = attr.get(offset..).and_then(<[u8]>::first_chunk);
            bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
        };
        let flag = |bit: u32| word(40) >> bit & 1 == 1;
        let is_frequency = flag(10);
        Self {
            sample_type: word(24),
            read_format: word(32),
            branch_sample_type: word(72),
            register_mask: word(80),
            interrupt_register_mask: word(96),
            stack_pointer: match arch {
                Some(crate::Arch::X86_64 | crate::Arch::X86) => 7,
                Some(crate::Arch::Aarch64) => 31,
                None => u32::MAX,
            },
            period: if is_frequency { 1 } else { word(16).max(1) },
            sample_id_all: flag(18),
            inherits: flag(1),
            build_ids: flag(34),
        }
    }

    pub(super) fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    fn count(&self, fields: u64) -> u64 {
        (self.sample_type & fields).count_ones().into()
    }

    /// How many words precede the first field of a sample whose length varies.
    pub(super) fn fixed_words_in_sample(&self) -> u64 {
        use field::{ADDR, CPU, ID, IDENTIFIER, IP, PERIOD, STREAM_ID, TID, TIME};
        self.count(IDENTIFIER | IP | TID | TIME | ADDR | ID | STREAM_ID | CPU | PERIOD)
    }

    /// How many words precede a sample's id.
    pub(super) fn id_word_in_sample(&self) -> Option<u64> {
        use field::{ADDR, ID, IDENTIFIER, IP, TID, TIME};
        if self.has(IDENTIFIER) {
            return Some(0);
        }
        self.has(ID).then(|| self.count(IP | TID | TIME | ADDR))
    }

    /// How many words follow the id of any other record.
    pub(super) fn words_after_id(&self) -> Option<u64> {
        use field::{CPU, ID, IDENTIFIER, STREAM_ID};
        if self.has(IDENTIFIER) {
            return self.sample_id_all.then_some(0);
        }
        (self.sample_id_all && self.has(ID)).then(|| self.count(STREAM_ID | CPU))
    }

    /// How many words of `sample_id` end the records that are not samples.
    pub(super) fn trailer_words(&self) -> u64 {
        use field::{CPU, ID, IDENTIFIER, STREAM_ID, TID, TIME};
        u64::from(self.sample_id_all) * self.count(TID | TIME | ID | STREAM_ID | CPU | IDENTIFIER)
    }
}
