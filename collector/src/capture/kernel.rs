//! Where this kernel keeps what the program reads, and where it puts a signal's saved registers.

use super::loader::Obstacle;
use crate::btf::Btf;

/// Offsets of members of the kernel's structures.
pub(super) struct Kernel {
    pub(super) task_memory: i32,
    pub(super) task_thread_pointer: i32,
    /// The word that the kernel clears when a thread exits.
    pub(super) task_exit_word: i32,
    pub(super) task_alternate_stack: i32,
    pub(super) task_alternate_size: i32,
    /// The main thread's first stack pointer.
    pub(super) memory_start_stack: i32,
    pub(super) mapping_end: i32,
    pub(super) registers_stack_pointer: i32,
    /// The register in which Go keeps the current goroutine.
    pub(super) registers_goroutine: i32,
    /// Only x86-64 has it.
    pub(super) registers_code_segment: Option<i32>,
    pub(super) context: SignalContext,
}

/// Offsets in the `ucontext_t` of a 64-bit signal frame.
pub(super) struct SignalContext {
    pub(super) stack_pointer: i32,
    pub(super) goroutine: i32,
}

impl Kernel {
    pub(super) fn running() -> Result<Self, Obstacle> {
        const WORD: i32 = 8;
        let btf = Btf::kernel().map_err(Obstacle::NoTypes)?;
        let at = |structure, path| {
            let offset = btf.offset(structure, path).and_then(|offset| i16::try_from(offset).ok());
            offset.map(i32::from).ok_or(Obstacle::Member(structure, path))
        };
        let (thread_pointer, goroutine, code_segment, context) = match std::env::consts::ARCH {
            "x86_64" => {
                let saved = |number| 40 + WORD * number;
                let context = SignalContext { stack_pointer: saved(15), goroutine: saved(6) };
                ("thread.fsbase", at("pt_regs", "r14")?, Some(at("pt_regs", "cs")?), context)
            }
            "aarch64" => {
                let saved = |number| 184 + WORD * number;
                let context = SignalContext { stack_pointer: saved(31), goroutine: saved(28) };
                ("thread.uw.tp_value", at("pt_regs", "regs")? + WORD * 28, None, context)
            }
            _ => return Err(Obstacle::Architecture),
        };
        Ok(Self {
            task_memory: at("task_struct", "mm")?,
            task_thread_pointer: at("task_struct", thread_pointer)?,
            task_exit_word: at("task_struct", "clear_child_tid")?,
            task_alternate_stack: at("task_struct", "sas_ss_sp")?,
            task_alternate_size: at("task_struct", "sas_ss_size")?,
            memory_start_stack: at("mm_struct", "start_stack")?,
            mapping_end: at("vm_area_struct", "vm_end")?,
            registers_stack_pointer: at("pt_regs", "sp")?,
            registers_goroutine: goroutine,
            registers_code_segment: code_segment,
            context,
        })
    }
}
