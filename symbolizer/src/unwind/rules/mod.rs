//! Chooses the rule for an address from the best source that covers it.

mod aarch64;
mod cfi;
mod generated;
mod go;
mod idioms;
mod machine;
mod paths;
mod registers;
mod rule;
mod sframe;
mod trace;
mod unlinked;
mod x86;

pub(crate) use cfi::Scratch;
pub(crate) use generated::{Confidence, Target};
pub(crate) use idioms::{
    V8_ALIGNMENT, callee, follows_call, php_dispatch, prologue_call, yjit_frame,
};
pub(crate) use registers::{Abi, Registers};
pub(crate) use rule::{Cfa, Landing, Quick, Recover, Rule, Table};
pub(crate) use unlinked::is_unlinked;

use perfpipe_binary::{Binary, Flow, LinkAddress};
use perfpipe_formats::named::StackEnd;

use crate::address::Arrival;

/// Start-up code without a table is taken to end within this many bytes of the entry point.
const START_UP_BYTES: u64 = 96;

/// A table may take this many bytes, a landing pad, to say that the entry point has no caller.
const FIRST_INSTRUCTION_BYTES: u64 = 4;

/// Something that a walk may need to know about a frame's function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Trait {
    /// It is the C library's function that calls `main` or a thread's function.
    StartsThreads,
    /// It has no way to return, and so needs no return address.
    NeverReturns,
    /// It is one by which Go's runtime gives up the current goroutine.
    LeavesGoroutine,
    /// It is about to link the frame of its caller, which has none yet.
    LinksCallersFrame,
    /// It is one that raises or resumes an exception, or a stub for one.
    RaisesExceptions,
    /// It is the one by which PCRE2 runs a regular expression that it has compiled.
    RunsRegExps,
}

/// What a file says about a frame at one of its addresses.
pub(crate) struct Description {
    /// The address to name the frame by.
    pub(crate) address: LinkAddress,
    pub(crate) rule: Rule,
    pub(crate) landing: Landing,
}

/// One file's code and tables.
pub(crate) struct FileRules<'a> {
    pub(crate) binary: &'a Binary,
    pub(crate) abi: &'static Abi,
}

impl FileRules<'_> {
    /// Describes a frame whose instruction pointer or return address is `pc`.
    pub(crate) fn describe(
        &self,
        pc: LinkAddress,
        arrival: Arrival,
        scratch: &mut Scratch,
    ) -> Description {
        let image = self.binary.image();
        let confirmed = |address, rule| Description { address, rule, landing: Landing::Confirmed };
        if let Some(table) = idioms::signal_return(image, self.abi, pc) {
            return confirmed(pc, Rule::Table(table));
        }
        let address = LinkAddress(arrival.instruction(pc.0));
        let entry = image.entry();
        if address.0.wrapping_sub(entry.0) < FIRST_INSTRUCTION_BYTES
            && idioms::is_start_up(image, self.abi, entry)
        {
            return confirmed(address, Rule::Root);
        }
        let mut rule = go::rule(self.binary, self.abi, address)
            .or_else(|| cfi::rule(self.binary, self.abi, address, scratch))
            .or_else(|| sframe::rule(self.binary, self.abi, address))
            .unwrap_or_else(|| self.infer(pc, arrival));
        // A landing exception overwrites the saved registers and then the return address. The frame
        // pointer is restored last.
        if let Rule::Table(table) = &mut rule
            && idioms::passes_exceptions(table, self.abi)
            && !self.abi.has_link_register()
        {
            if table.of(self.abi.fp).is_none() {
                rule = Rule::Stop(StackEnd::BadUnwindInfo);
            } else if self.with_code(|code| code.is_landing(pc.0)) {
                table.saved.iter_mut().for_each(|(_, recover)| *recover = Recover::Lost);
                (table.is_landing, table.keeps_frame_pointer) = (true, false);
            }
        }
        let before = |length: usize| {
            image.bytes_at(LinkAddress(pc.0.wrapping_sub(length as u64))).get(..length)
        };
        let is_entered_without_call = match &rule {
            Rule::Table(table) => table.interrupts,
            rule => *rule == Rule::Root,
        };
        if arrival == Arrival::Stopped
            || is_entered_without_call
            || idioms::follows_call(self.abi, before)
        {
            confirmed(address, rule)
        } else if idioms::is_coroutine_exit(self.binary, pc) {
            confirmed(pc, Rule::Root)
        } else {
            Description { address, rule, landing: Landing::NoCall }
        }
    }

    /// Whether the function at `address` has a trait.
    pub(crate) fn has(&self, address: LinkAddress, wanted: Trait, scratch: &mut Scratch) -> bool {
        match wanted {
            Trait::StartsThreads => idioms::is_named(self.binary, address, idioms::THREAD_STARTERS),
            Trait::LeavesGoroutine => idioms::is_named(self.binary, address, go::YIELDS),
            Trait::LinksCallersFrame => {
                idioms::links_callers_frame(self.abi, self.binary.image().bytes_at(address))
            }
            Trait::RaisesExceptions => {
                self.binary.symbol(address).is_some_and(|it| it.name.starts_with("_Unwind_"))
            }
            // The name ends with a character's width, and PHP's own copy has a prefix.
            Trait::RunsRegExps => {
                self.binary.symbol(address).is_some_and(|it| it.name.contains("pcre2_jit_match"))
            }
            Trait::NeverReturns => self.binary.disassemble(address).is_some_and(|code| {
                let body = code[0].address..=code[code.len() - 1].address;
                let stays = |it: &perfpipe_binary::Instruction| match it.flow {
                    Flow::Next | Flow::Call | Flow::Branch => true,
                    Flow::Jump => it.target.is_some_and(|target| body.contains(&target)),
                    Flow::Return => false,
                };
                // The cold part of a function starts with that function's frame on the stack.
                let at_start = cfi::rule(self.binary, self.abi, *body.start(), scratch);
                at_start.is_none_or(|rule| rule == Rule::Table(Table::frameless(self.abi, 0)))
                    && code.iter().all(stays)
            }),
        }
    }

    fn with_code<T>(&self, job: impl FnOnce(trace::Code<'_>) -> T) -> T {
        let image = self.binary.image();
        let fetch =
            &|address| trace::decode(self.abi, image.bytes_at(LinkAddress(address)), address);
        job(trace::Code { fetch, abi: self.abi })
    }

    /// The rule that the code itself shows, whatever a table says.
    pub(crate) fn infer(&self, pc: LinkAddress, arrival: Arrival) -> Rule {
        let address = LinkAddress(arrival.instruction(pc.0));
        let image = self.binary.image();
        let symbol = self.binary.symbol(address);
        let entry = image.entry();
        let in_start_up = address.0.wrapping_sub(entry.0) < START_UP_BYTES
            && symbol
                .as_ref()
                .is_none_or(|symbol| symbol.start == entry || symbol.name.starts_with("_dl_start"));
        // A library's entry point is 0 or merely the start of its code, and is never called.
        if in_start_up && idioms::is_start_up(image, self.abi, entry) {
            return Rule::Root;
        }
        if self.abi.has_link_register() {
            let is_frameless = idioms::linkage_stub(image, address).is_some()
                || symbol.is_some_and(|symbol| symbol.start == pc);
            let fetch = |address| image.bytes_at(LinkAddress(address)).first_chunk().copied();
            let table = match is_frameless {
                true => Some(Table::frameless(self.abi, 0)),
                false => aarch64::to_return(self.abi, pc.0, arrival, fetch).or_else(|| {
                    (arrival == Arrival::Stopped)
                        .then(|| aarch64::to_edge(self.abi, pc.0, fetch))?
                }),
            };
            return Rule::Inferred(table.into_iter().collect());
        }
        let start =
            idioms::linkage_stub(image, address).or_else(|| symbol.map(|symbol| (symbol.start, 0)));
        let probable_start = || Some((idioms::builtin_start(image, address)?, 0));
        let from_start = start.or_else(probable_start).and_then(|(start, pushed)| {
            self.with_code(|code| code.since_start(start.0, pushed, pc.0))
        });
        let (probable, moved) = match from_start {
            Some(trace::Verdict::Outermost) if start.is_some() => return Rule::Root,
            Some(trace::Verdict::Frame(table)) if start.is_some() => {
                return Rule::Inferred([table].into());
            }
            Some(trace::Verdict::Frame(table)) => (Some(table), None),
            Some(trace::Verdict::Moved(table)) => (None, Some(table)),
            Some(trace::Verdict::Outermost) | None => (None, None),
        };
        self.with_code(|code| {
            let mut tables = vec![probable, code.to_return(pc.0)];
            if arrival == Arrival::Stopped {
                tables.extend([moved, code.to_edge(pc.0)]);
            }
            Rule::Inferred(tables.into_iter().flatten().collect())
        })
    }
}

/// The frame of the generated x86 code at `pc`. `read` fills the start of a buffer with the code at
/// an address and returns its length, and `table_at` gives the table of a target.
pub(crate) fn for_generated(
    abi: &'static Abi,
    (pc, arrival): (u64, Arrival),
    read: impl Fn(u64, &mut [u8]) -> usize,
    table_at: impl FnMut(Target) -> Option<Table>,
) -> Option<(Table, Confidence)> {
    let fetch = &|address| {
        let mut bytes = [0; 15];
        let length = read(address, &mut bytes);
        // Zeros are a valid instruction, but here they are memory without code.
        trace::decode(abi, &bytes[..if bytes.starts_with(&[0, 0]) { 0 } else { length }], address)
    };
    trace::Code { fetch, abi }.of_generated(pc, arrival, table_at)
}

/// The rule for generated code in a process that also generates call-through stubs, as CPython
/// does for `-X perf`. A stub has one word of its own on the stack while its callee runs.
pub(crate) fn for_stubs(abi: &Abi, arrival: Arrival) -> Rule {
    if abi.has_link_register() {
        return Rule::Generated;
    }
    let in_call = Table::frameless(abi, abi.word.into());
    Rule::Inferred(match arrival {
        Arrival::Stopped => [Table::frameless(abi, 0), in_call].into(),
        Arrival::Returning => [in_call].into(),
    })
}

/// The rule for the kernel's own pages in a process, where probed instructions are stepped and the
/// old system call stubs lie. Such code runs at a function's entry, or just after a first push.
pub(crate) fn for_kernel_page(abi: &Abi) -> Rule {
    Rule::Inferred([Table::frameless(abi, 0), Table::frameless(abi, abi.word.into())].into())
}

/// The rule for code whose file cannot be read. Its frame pointer may belong to a distant caller.
pub(crate) const FOR_MISSING_FILE: Rule = Rule::Stop(StackEnd::MissingFile);
