//! How to get from a frame to its caller, as plain values.
//!
//! The CFA (canonical frame address) is the value that the stack pointer has in the caller.

use perfpipe_formats::named::StackEnd;

use super::registers::Abi;

/// The way to the caller of a frame at one address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// There is no caller.
    Root,
    /// The compiler's own description.
    Table(Table),
    /// Worked out without one. Each is tried in turn, then the frame pointer, until the result
    /// looks like a return address.
    Inferred(Box<[Table]>),
    /// Generated code, of which only its own instructions and the frame pointer tell.
    Generated,
    /// A function that runs its callee on another stack, and leaves a frame pointer to the first.
    SwitchesStack,
    /// The same without a frame of its own, so that the frame pointer is its caller's. The value
    /// is how the stack ends if that caller cannot be told.
    SwitchesStackUnlinked(StackEnd),
    /// Go's `runtime.morestack`, which a function calls before it has linked its frame.
    GrowsStack,
    /// The caller cannot be known.
    Stop(StackEnd),
}

impl Rule {
    /// The table that is tried first, if the rule has any.
    pub(crate) fn first_table(&self) -> Option<&Table> {
        match self {
            Self::Table(table) => Some(table),
            Self::Inferred(tables) => tables.first(),
            Self::Root
            | Self::Generated
            | Self::SwitchesStack
            | Self::SwitchesStackUnlinked(_)
            | Self::GrowsStack
            | Self::Stop(_) => None,
        }
    }

    /// Whether the frame pointer addresses this frame's saved frame pointer and return address;
    /// `None` if nothing says.
    pub(crate) fn keeps_frame_pointer(&self) -> Option<bool> {
        match self {
            Self::Table(table) => Some(table.keeps_frame_pointer),
            Self::Inferred(tables) => tables.first().map(|table| table.keeps_frame_pointer),
            Self::SwitchesStack => Some(true),
            Self::Root
            | Self::Generated
            | Self::SwitchesStackUnlinked(_)
            | Self::GrowsStack
            | Self::Stop(_) => None,
        }
    }
}

/// Where a frame keeps its caller's registers. Those not listed are unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Table {
    pub(crate) cfa: Cfa,
    pub(crate) return_address: Recover,
    pub(crate) saved: Box<[(u8, Recover)]>,
    /// The caller made no call: a signal stopped it, before the instruction at its address.
    pub(crate) interrupts: bool,
    pub(crate) keeps_frame_pointer: bool,
    /// The frame pointer is known to be the caller's, so that a chain passes over that caller
    /// alone.
    pub(crate) has_callers_frame_pointer: bool,
    /// An exception is landing, and may have overwritten the return address with another frame's.
    pub(crate) is_landing: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cfa {
    RegisterPlus(u8, i32),
    Expression(Box<[u8]>),
}

/// Where the caller's value of one register is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Recover {
    Lost,
    AtCfaPlus(i32),
    CfaPlus(i32),
    Register(u8),
    AtExpression(Box<[u8]>),
    Expression(Box<[u8]>),
}

impl Table {
    pub(crate) fn new(
        abi: &Abi,
        cfa: Cfa,
        return_address: Recover,
        saved: Vec<(u8, Recover)>,
    ) -> Self {
        let saved = saved.into();
        let mut table = Self {
            cfa,
            return_address,
            saved,
            interrupts: false,
            keeps_frame_pointer: false,
            has_callers_frame_pointer: false,
            is_landing: false,
        };
        let word = i32::from(abi.word);
        table.keeps_frame_pointer = match (&table.cfa, &table.return_address, table.of(abi.fp)) {
            // Arm's compilers describe a frame by the stack pointer even when they link it.
            (cfa, &Recover::AtCfaPlus(at), Some(&Recover::AtCfaPlus(fp_at))) => {
                let record = Cfa::RegisterPlus(abi.fp, fp_at.saturating_neg());
                fp_at.checked_add(word) == Some(at) && (abi.has_link_register() || *cfa == record)
            }
            // A realigned frame saves the frame pointer where that register points.
            (_, _, Some(Recover::AtExpression(at))) => **at == [gimli::DW_OP_breg0.0 + abi.fp, 0],
            _ => false,
        };
        table
    }

    /// A frame that has saved nothing, and has `pushed` bytes of its own on the stack.
    pub(crate) fn frameless(abi: &Abi, pushed: i32) -> Self {
        let word = i32::from(abi.word);
        let (size, return_address) = match abi.has_link_register() {
            true => (pushed, Recover::Register(abi.return_address)),
            false => (pushed.saturating_add(word), Recover::AtCfaPlus(-word)),
        };
        Self::new(abi, Cfa::RegisterPlus(abi.sp, size), return_address, Vec::new())
    }

    /// What lies below the stack pointer is left over from earlier calls.
    pub(crate) fn is_above_stack_pointer(&self) -> bool {
        match (&self.cfa, &self.return_address) {
            (&Cfa::RegisterPlus(_, size), &Recover::AtCfaPlus(at)) => size.saturating_add(at) >= 0,
            (&Cfa::RegisterPlus(_, size), _) => size >= 0,
            (Cfa::Expression(_), _) => false,
        }
    }

    pub(crate) fn of(&self, register: u8) -> Option<&Recover> {
        self.saved.iter().find(|(saved, _)| *saved == register).map(|(_, recover)| recover)
    }
}

/// A table that needs only the stack pointer, the frame pointer and memory: nearly all of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quick {
    pub(crate) from_fp: bool,
    pub(crate) cfa_offset: i32,
    pub(crate) return_offset: i16,
    /// 0 if the frame pointer is unchanged.
    pub(crate) fp_offset: i16,
}

impl Quick {
    pub(crate) fn of(rule: &Rule, abi: &Abi) -> Option<Self> {
        let Rule::Table(table) = rule else { return None };
        let Cfa::RegisterPlus(base, cfa_offset) = table.cfa else { return None };
        let slot = |recover: &Recover| match *recover {
            Recover::AtCfaPlus(offset) => i16::try_from(offset).ok().filter(|&at| at != 0),
            _ => None,
        };
        let is_plain = !table.interrupts
            && !table.is_landing
            && (base == abi.sp || base == abi.fp)
            && table.saved.iter().all(|(saved, at)| *saved != abi.sp && slot(at).is_some());
        is_plain.then_some(Self {
            from_fp: base == abi.fp,
            cfa_offset,
            return_offset: slot(&table.return_address)?,
            fp_offset: table.of(abi.fp).and_then(slot).unwrap_or(0),
        })
    }
}

/// Whether a frame can be at an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Landing {
    /// No executable mapping is there.
    #[default]
    Unmapped,
    /// It is given as a return address, but no call precedes it.
    NoCall,
    /// It is in the page to which the kernel diverts probed calls.
    ProbeTrampoline,
    /// It is executable, and its bytes are not at hand.
    Unseen,
    /// Its bytes bear it out.
    Confirmed,
}

impl Landing {
    pub(crate) fn is_plausible(self) -> bool {
        self.check().is_ok()
    }

    pub(crate) fn check(self) -> Result<(), StackEnd> {
        match self {
            Self::Unseen | Self::Confirmed => Ok(()),
            Self::Unmapped => Err(StackEnd::UnmappedAddress),
            Self::NoCall => Err(StackEnd::BadUnwindInfo),
            Self::ProbeTrampoline => Err(StackEnd::ProbeTrampoline),
        }
    }
}
