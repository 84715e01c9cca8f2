//! Computes a caller's registers from a frame's, by one rule.

use perfpipe_formats::named::StackEnd;
use perfpipe_formats::raw::Sample;

use super::expression::evaluate;
use super::memory::Memory;
use super::rules::{Abi, Cfa, Quick, Recover, Registers, Table};
use crate::address::Arrival;

const BAD: StackEnd = StackEnd::BadUnwindInfo;
/// A frame pointer further than this above the stack pointer is some other number.
const LARGEST_FRAME: u64 = 8 << 20;

/// The registers that nearly every step needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub(super) pc: u64,
    pub(super) arrival: Arrival,
    pub(super) sp: u64,
    /// Otherwise `sp` is only a lower bound: Arm's frame records lie anywhere in their frames.
    pub(super) knows_sp: bool,
    pub(super) fp: Option<u64>,
}

impl Frame {
    pub(super) fn returning(pc: u64, sp: u64, fp: Option<u64>) -> Self {
        Self { pc, arrival: Arrival::Returning, sp, knows_sp: true, fp }
    }

    pub(super) fn may_have_frame_pointer(&self, abi: &Abi) -> bool {
        let height = self.fp.and_then(|fp| fp.checked_sub(self.sp));
        height.is_some_and(|height| height < LARGEST_FRAME && height % u64::from(abi.word) == 0)
    }
}

/// The sampled thread: its stack, and its other registers as of the last step by a full table.
pub(super) struct Thread<'a> {
    abi: &'a Abi,
    sample: &'a Sample,
    memory: Memory<'a>,
    /// `None` while they are the sampled ones, which most walks never need.
    pub(super) registers: Option<Registers>,
    sampled_sp: u64,
    /// The stack pointer that the frame pointer of generated code has last given. It need not be
    /// the caller's true one, since runtimes move the return address to make room for arguments.
    pub(super) sp_by_generated_fp: Option<u64>,
}

impl<'a> Thread<'a> {
    pub(super) fn new(abi: &'a Abi, sample: &'a Sample) -> Self {
        let sampled_sp = abi.sampled(sample, abi.sp).unwrap_or(0);
        let memory = Memory::new(sample);
        Self { abi, sample, memory, registers: None, sampled_sp, sp_by_generated_fp: None }
    }

    fn registers(&mut self) -> &mut Registers {
        self.registers.get_or_insert_with(|| Registers::sampled(self.abi, self.sample))
    }

    pub(super) fn innermost(&self) -> Option<Frame> {
        Some(Frame {
            pc: self.abi.sampled_pc(self.sample)?,
            arrival: Arrival::Stopped,
            sp: self.abi.sampled(self.sample, self.abi.sp)?,
            knows_sp: true,
            fp: self.abi.sampled(self.sample, self.abi.fp),
        })
    }

    #[inline(always)]
    pub(super) fn word(&mut self, base: u64, offset: i32) -> Result<u64, StackEnd> {
        self.memory.read(self.abi.offset(base, offset), self.abi.word)
    }

    /// The register that a table says is saved at `cfa + offset`, and now holds `current`.
    #[inline(always)]
    fn saved(&mut self, cfa: u64, offset: i32, current: Option<u64>) -> Option<u64> {
        self.word(cfa, offset).ok().or_else(|| {
            // Tables do not follow an epilogue's pops: a slot just below the stack pointer, and so
            // outside the copy, has gone back into its register.
            let depth = self.sampled_sp.wrapping_sub(self.abi.offset(cfa, offset));
            current.filter(|_| (1..=4096).contains(&depth))
        })
    }

    #[inline(always)]
    pub(super) fn by_quick(&mut self, frame: &Frame, quick: Quick) -> Result<Frame, StackEnd> {
        let base = if quick.from_fp { frame.fp.ok_or(BAD)? } else { frame.sp };
        let cfa = self.abi.offset(base, quick.cfa_offset);
        let pc = self.word(cfa, quick.return_offset.into())?;
        let fp = match quick.fp_offset {
            0 => frame.fp,
            offset => self.saved(cfa, offset.into(), frame.fp),
        };
        Ok(Frame::returning(pc, cfa, fp))
    }

    /// Does the part of a step that [`Thread::by_quick`] leaves out.
    pub(super) fn restore_saved(&mut self, cfa: u64, table: &Table) {
        let link = self.abi.return_address;
        self.registers().set(link, None);
        for (register, recover) in &table.saved {
            if let Recover::AtCfaPlus(offset) = *recover {
                let current = self.registers().get(*register);
                let value = self.saved(cfa, offset, current);
                self.registers().set(*register, value);
            }
        }
    }

    /// The caller, and all of its registers.
    pub(super) fn by_table(
        &mut self,
        frame: &Frame,
        table: &Table,
    ) -> Result<(Frame, Registers), StackEnd> {
        let abi = self.abi;
        let mut own = *self.registers();
        own.set(abi.sp, frame.knows_sp.then_some(frame.sp));
        own.set(abi.fp, frame.fp);
        if !abi.has_link_register() {
            own.set(abi.return_address, Some(frame.pc));
        }
        let cfa = match (&table.cfa, table.of(abi.fp)) {
            (_, Some(&Recover::AtCfaPlus(at))) if !frame.knows_sp && table.keeps_frame_pointer => {
                abi.offset(frame.fp.ok_or(BAD)?, at.saturating_neg())
            }
            (&Cfa::RegisterPlus(base, offset), _) => abi.offset(own.get(base).ok_or(BAD)?, offset),
            (Cfa::Expression(code), _) => evaluate(code, None, abi, &own, &mut self.memory)?,
        };
        let pc = self.recover(&table.return_address, cfa, &own)?;
        let mut registers = own;
        registers.set(abi.sp, Some(cfa));
        registers.set(abi.return_address, None);
        for (register, recover) in &table.saved {
            let value = match *recover {
                Recover::AtCfaPlus(offset) => self.saved(cfa, offset, own.get(*register)),
                _ => self.recover(recover, cfa, &own).ok(),
            };
            registers.set(*register, value);
        }
        let caller = Frame::returning(pc, registers.get(abi.sp).ok_or(BAD)?, registers.get(abi.fp));
        let arrival = if table.interrupts { Arrival::Stopped } else { Arrival::Returning };
        Ok((Frame { arrival, ..caller }, registers))
    }

    fn recover(&mut self, recover: &Recover, cfa: u64, own: &Registers) -> Result<u64, StackEnd> {
        match recover {
            Recover::Lost => Err(BAD),
            Recover::AtCfaPlus(offset) => self.word(cfa, *offset),
            Recover::CfaPlus(offset) => Ok(self.abi.offset(cfa, *offset)),
            Recover::Register(register) => own.get(*register).ok_or(BAD),
            Recover::Expression(code) => evaluate(code, Some(cfa), self.abi, own, &mut self.memory),
            Recover::AtExpression(code) => {
                let address = evaluate(code, Some(cfa), self.abi, own, &mut self.memory)?;
                self.word(address, 0)
            }
        }
    }

    pub(super) fn by_frame_pointer(&mut self, frame: &Frame) -> Result<Frame, StackEnd> {
        let fp = frame.fp.ok_or(BAD)?;
        let word = i32::from(self.abi.word);
        let pc = self.word(fp, word)?;
        let caller = Frame::returning(pc, self.abi.offset(fp, 2 * word), self.word(fp, 0).ok());
        Ok(Frame { knows_sp: !self.abi.has_link_register(), ..caller })
    }

    /// The stopped `frame` once its prologue has set the frame pointer that it has just pushed.
    pub(super) fn link_pushed_frame(&mut self, frame: &Frame) -> Frame {
        let is_pushed = frame.fp.is_some() && self.word(frame.sp, 0).ok() == frame.fp;
        if is_pushed { Frame { fp: Some(frame.sp), ..*frame } } else { *frame }
    }
}
