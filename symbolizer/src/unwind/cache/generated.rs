//! Remembers what the instructions of generated code show, for as long as they stay the same.

use std::cell::RefCell;

use perfpipe_formats::raw::{CodePage, RuntimeKind};

use super::{ProcessCode, Site};
use crate::address::{Arrival, ModuleKey, RunAddress};
use crate::unwind::rules::{self, Confidence, Rule, Table, Target};

pub(super) struct Traced {
    /// The address and serial number of each page that was looked for. A missing one has 0.
    pages: Vec<(u64, u64)>,
    rule: Option<(u32, Confidence)>,
}

impl ProcessCode<'_> {
    /// The `site` of a frame in generated code at `pc`, with the rule that its instructions show.
    pub(in crate::unwind) fn traced(
        &mut self,
        pc: u64,
        arrival: Arrival,
        site: &Site,
    ) -> Option<(Site, Confidence)> {
        let code = &self.space.code;
        let serial = |address| code.get(address).map_or(0, |page| page.serial);
        let key = (serial(pc), pc, arrival);
        // YJIT's frame is known even without its instructions.
        if self.abi.has_link_register() || key.0 == 0 && !self.is_ruby() {
            return None;
        }
        let is_current = |it: &&Traced| it.pages.iter().all(|&(page, was)| serial(page) == was);
        let found = match self.sites.traced.get(&key).filter(is_current) {
            Some(traced) => traced.rule,
            None => {
                let traced = self.trace(pc, arrival);
                self.sites.traced.entry(key).insert_entry(traced).get().rule
            }
        };
        found.map(|(rule, confidence)| (Site { rule, quick: None, ..*site }, confidence))
    }

    fn trace(&mut self, pc: u64, arrival: Arrival) -> Traced {
        let (space, pages) = (self.space, RefCell::new(Vec::new()));
        let read = |address: u64, buffer: &mut [u8]| {
            let mut pages = pages.borrow_mut();
            for page in [address, address.wrapping_add(buffer.len() as u64)].map(CodePage::start_of)
            {
                if !pages.iter().any(|&(known, _)| known == page) {
                    pages.push((page, space.code.get(page).map_or(0, |page| page.serial)));
                }
            }
            let is_generated =
                space.area(RunAddress(address)).is_some_and(|it| it.module().is_none());
            if is_generated { space.code.read(address, buffer).len() } else { 0 }
        };
        let found = rules::for_generated(self.abi, (pc, arrival), read, |to| self.table_at(to));
        let rule = found.map(|(table, confidence)| {
            self.sites.rules.push(Rule::Inferred([table].into()));
            (self.sites.rules.len() as u32 - 1, confidence)
        });
        Traced { pages: pages.into_inner(), rule }
    }

    fn is_ruby(&self) -> bool {
        self.space.interpreter.as_ref().is_some_and(|it| it.kind() == RuntimeKind::Ruby)
    }

    fn table_at(&mut self, target: Target) -> Option<Table> {
        let address = match target {
            Target::Address(address) => address,
            Target::YjitCode => return self.is_ruby().then(|| rules::yjit_frame(self.abi)),
            Target::PhpHandler => self.space.areas().find_map(|area| {
                let binary = area.module()?.binary()?;
                Some(
                    rules::php_dispatch(binary)?.0.wrapping_add(area.displacement(binary.image())?),
                )
            })?,
        };
        let site = self.site(RunAddress(address), Arrival::Stopped);
        let ModuleKey::File(_) = site.instruction.module else { return None };
        self.rule(site.rule).first_table().filter(|table| !table.interrupts).cloned()
    }

    /// Whether the generated code at `pc` has its return address in the link register.
    pub(in crate::unwind) fn is_unlinked(&self, pc: u64) -> bool {
        let fetch = |address| {
            Some(u32::from_le_bytes(self.space.code.read(address, &mut [0; 4]).try_into().ok()?))
        };
        self.abi.has_link_register() && rules::is_unlinked(pc, fetch)
    }

    /// Whether the generated code at `pc` has yet to call the code that links its frame.
    pub(in crate::unwind) fn awaits_prologue(&self, pc: u64) -> bool {
        let (offset, mut buffer) = (pc % rules::V8_ALIGNMENT, [0; rules::V8_ALIGNMENT as usize]);
        let code = self.space.code.read(pc - offset, &mut buffer);
        rules::prologue_call(self.abi, code).is_some_and(|call| offset <= call)
    }

    /// Whether the generated code at `pc` may have just pushed the frame pointer.
    pub(in crate::unwind) fn may_follow_push(&self, pc: u64) -> bool {
        const PUSH_RBP: u8 = 0x55;
        let mut buffer = [0];
        let before = self.space.code.read(pc.wrapping_sub(1), &mut buffer);
        self.abi.has_link_register() || before.iter().all(|&byte| byte == PUSH_RBP)
    }

    /// Whether a call in generated code ends at `pc`.
    pub(in crate::unwind) fn follows_generated_call(&self, pc: u64) -> bool {
        let mut buffer = [0; 7];
        let before = self.space.code.read(pc.wrapping_sub(7), &mut buffer);
        before.len() == 7 && rules::follows_call(self.abi, |length| before.get(7 - length..))
    }
}
