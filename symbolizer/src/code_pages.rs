//! The pages of a process's generated code that the recorder has read.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use perfpipe_formats::raw::CodePage;

/// Samples in flight keep the pages that they were taken with, so a change copies the group that it
/// touches. The addresses of a group agree above this many bits.
const GROUP_BITS: u32 = 18;
/// Twice what `pcollect` sends of one process.
const MOST_PAGES: usize = 1 << 16;

#[derive(Clone)]
pub(crate) struct Page {
    /// No other page has it, nor this one with other bytes. It is never 0.
    pub(crate) serial: u64,
    pub(crate) bytes: Bytes,
}

#[derive(Clone, Default)]
pub(crate) struct CodePages {
    groups: Arc<BTreeMap<u64, Arc<BTreeMap<u64, Page>>>>,
    count: usize,
}

impl CodePages {
    /// The page that holds `address`.
    pub(crate) fn get(&self, address: u64) -> Option<&Page> {
        self.groups.get(&(address >> GROUP_BITS))?.get(&CodePage::start_of(address))
    }

    /// Returns the page that it replaces.
    pub(crate) fn insert(&mut self, address: u64, page: Page) -> Option<Page> {
        if self.count == MOST_PAGES {
            *self = Self::default();
        }
        let group = Arc::make_mut(&mut self.groups).entry(address >> GROUP_BITS).or_default();
        let old = Arc::make_mut(group).insert(address, page);
        self.count += usize::from(old.is_none());
        old
    }

    /// Fills the start of `buffer` with what is known from `address` on, and returns that part.
    pub(crate) fn read<'a>(&self, address: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        let mut filled = 0;
        while filled < buffer.len() {
            let at = address.wrapping_add(filled as u64);
            let Some(page) = self.get(at) else { break };
            let rest = &page.bytes[at as usize % CodePage::BYTES..];
            let length = rest.len().min(buffer.len() - filled);
            buffer[filled..][..length].copy_from_slice(&rest[..length]);
            filled += length;
        }
        &buffer[..filled]
    }
}
