//! Chooses the rule for an address from the best source that covers it.

mod cfi;
mod go;
mod idioms;
mod machine;
mod registers;
mod rule;
mod trace;

pub(crate) use cfi::Scratch;
pub(crate) use idioms::callee;
pub(crate) use registers::{Abi, Registers};
pub(crate) use rule::{Cfa, Landing, Quick, Recover, Rule, Table};

use perfpipe_binary::{Binary, LinkAddress};
use perfpipe_formats::named::StackEnd;

use crate::address::Arrival;

/// Start-up code without a table is taken to end within this many bytes of the entry point.
const START_UP_BYTES: u64 = 96;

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
        let rule = go::rule(self.binary, self.abi, address)
            .or_else(|| cfi::rule(self.binary, self.abi, address, scratch))
            .unwrap_or_else(|| self.infer(pc, address));
        let is_entered_without_call = match &rule {
            Rule::Table(table) => table.interrupts,
            rule => *rule == Rule::Root,
        };
        if arrival == Arrival::Stopped
            || is_entered_without_call
            || idioms::follows_call(image, self.abi, pc)
        {
            confirmed(address, rule)
        } else if self.binary.frame_entry(pc).is_some_and(|entry| entry.start() == pc)
            && idioms::is_named(self.binary, pc, idioms::COROUTINE_EXITS)
        {
            confirmed(pc, Rule::Root)
        } else {
            Description { address, rule, landing: Landing::NoCall }
        }
    }

    /// The rule for code that no table covers.
    fn infer(&self, pc: LinkAddress, address: LinkAddress) -> Rule {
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
            let tables = is_frameless.then(|| Table::frameless(self.abi, 0));
            return Rule::Inferred(tables.into_iter().collect());
        }
        let code = trace::Code { image, abi: self.abi };
        let start =
            idioms::linkage_stub(image, address).or_else(|| symbol.map(|symbol| (symbol.start, 0)));
        let from_start = start.and_then(|(start, pushed)| code.since_start(start, pushed, pc));
        match from_start {
            Some(trace::Verdict::Outermost) => Rule::Root,
            Some(trace::Verdict::Frame(table)) => Rule::Inferred([table].into()),
            None => Rule::Inferred(code.to_return(pc).into_iter().collect()),
        }
    }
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

/// Whether `address` is in the C library's function that calls `main` or a thread's function.
pub(crate) fn starts_threads(binary: &Binary, address: LinkAddress) -> bool {
    idioms::is_named(binary, address, idioms::THREAD_STARTERS)
}
