//! Where one build of V8 keeps what the collector reads.
//!
//! Node exports a `v8dbg_` constant for most of it. Each version lacks some, which [`VERSIONS`] has.

use perfpipe_binary::Image;
use rustc_hash::FxHashMap;

/// What the constants of one version of V8 leave out. The offsets are those of a `Code` object.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub(super) node: u32,
    v8: (u64, u64),
    /// Its instructions are in an `InstructionStream`, and not in the object itself.
    pub(super) has_streams: bool,
    /// Deoptimisation data, or the bytecodes of baseline code. The table of positions follows it.
    pub(super) code_data: u64,
    pub(super) code_flags: u64,
    pub(super) code_length: u64,
    /// The offset of a `BytecodeArray`'s table of positions.
    pub(super) bytecode_positions: u64,
    /// In deoptimisation data: the literals, and the compilation's number. The function and the
    /// inlined calls follow that number.
    pub(super) literals_index: u64,
    pub(super) number_index: u64,
    /// A `ScopeInfo` has plain flags, and its place in the source comes before its variables.
    pub(super) has_early_position: bool,
}

const NODE_18: Version = Version {
    node: 18,
    v8: (10, 2),
    has_streams: false,
    code_data: 16,
    code_flags: 48,
    code_length: 40,
    bytecode_positions: 32,
    literals_index: 2,
    number_index: 5,
    has_early_position: false,
};
const NODE_20: Version =
    Version { node: 20, v8: (11, 3), has_streams: true, code_length: 56, ..NODE_18 };
const NODE_22: Version = Version {
    node: 22,
    v8: (12, 4),
    code_data: 8,
    code_length: 52,
    bytecode_positions: 24,
    ..NODE_20
};
const NODE_24: Version = Version {
    node: 24,
    v8: (13, 6),
    code_flags: 52,
    code_length: 56,
    literals_index: 3,
    number_index: 6,
    has_early_position: true,
    ..NODE_22
};
pub(super) const VERSIONS: [Version; 4] = [NODE_18, NODE_20, NODE_22, NODE_24];

/// The instance types of the objects that are read.
#[cfg_attr(test, derive(Default))]
pub(super) struct Types {
    /// Of the object that holds instructions.
    pub(super) instructions: u64,
    pub(super) code: u64,
    pub(super) bytecodes: u64,
    pub(super) interpreter_data: u64,
    pub(super) feedback_vector: u64,
    pub(super) shared: u64,
    pub(super) scope: u64,
    pub(super) script: u64,
    pub(super) closure: u64,
    pub(super) descriptors: u64,
}

pub(super) struct Layout {
    pub(super) version: Version,
    pub(super) types: Types,
    /// The size of the header before the instructions.
    pub(super) code_header: u64,
    pub(super) baseline_kind: u64,
    pub(super) bytecodes_header: u64,
    pub(super) function_shared: u64,
    /// The offsets of a `SharedFunctionInfo`'s fields. Its number in its script follows its flags.
    pub(super) shared_scope: u64,
    pub(super) shared_script: u64,
    pub(super) shared_flags: u64,
    /// The length of each bytecode, with operands of one, two and four bytes. All may be empty.
    pub(super) bytecode_sizes: [Vec<u8>; 3],
}

impl Layout {
    /// `None` for a version, or a kind of build, that is not known.
    pub(super) fn of(image: &Image) -> Option<Self> {
        let value =
            |start| Some(u64::from(u32::from_le_bytes(*image.bytes_at(start).first_chunk()?)));
        let number = |name| value(image.exports_starting_with(name).next()?.1.start);
        let v8 = (
            number("_ZN2v88internal7Version6major_E")?,
            number("_ZN2v88internal7Version6minor_E")?,
        );
        let version = VERSIONS.into_iter().find(|version| version.v8 == v8)?;
        // A name ends with the field's type, which changes more often than the field.
        let constants: FxHashMap<_, _> = (image.exports_starting_with("v8dbg_"))
            .filter_map(|(name, range)| {
                let name = str::from_utf8(name).ok()?.strip_prefix("v8dbg_")?;
                Some((
                    name.rsplit_once("__").map_or(name, |it| it.0),
                    value(range.start).unwrap_or(0),
                ))
            })
            .collect();
        let get = |names: &str| names.split(' ').find_map(|name| constants.get(name).copied());
        // Builds that compress their pointers have shorter fields.
        get("class_FixedArray__data").filter(|&offset| offset == 16)?;
        Some(Self {
            version,
            types: Types {
                instructions: get("type_InstructionStream type_Code")?,
                code: get("type_Code")?,
                bytecodes: get("type_BytecodeArray")?,
                interpreter_data: get("type_InterpreterData")?,
                feedback_vector: get("type_FeedbackVector")?,
                shared: get("type_SharedFunctionInfo")?,
                scope: get("type_ScopeInfo")?,
                script: get("type_Script")?,
                closure: get("type_JSFunction")?,
                descriptors: get("type_DescriptorArray")?,
            },
            code_header: get(
                "class_InstructionStream__instruction_start class_Code__instruction_start",
            )
            .filter(|size| (16..=256).contains(size))?,
            baseline_kind: get("CodeKindBaseline")?,
            bytecodes_header: get("class_BytecodeArray__data")?,
            function_shared: get("class_JSFunction__shared")?,
            shared_scope: get("class_SharedFunctionInfo__name_or_scope_info")?,
            shared_script: get(
                "class_SharedFunctionInfo__script class_SharedFunctionInfo__script_or_debug_info",
            )?,
            shared_flags: get("class_SharedFunctionInfo__flags")?,
            bytecode_sizes: (image.section(".rodata"))
                .and_then(|it| bytecode_sizes(it.bytes))
                .unwrap_or_default(),
        })
    }
}

/// Finds `Bytecodes::kBytecodeSizes`, which not every version exports, by the first bytecodes of
/// each row: four prefixes, and then breakpoints with none to four registers. It is aligned.
fn bytecode_sizes(data: &[u8]) -> Option<[Vec<u8>; 3]> {
    let head = |scale: u8| [1, 1, 1, 1, 1, 1 + scale, 1 + 2 * scale, 1 + 3 * scale, 1 + 4 * scale];
    let words = data.as_chunks().0.iter().map(|&word| u64::from_be_bytes(word)).enumerate();
    words.filter(|&(_, word)| word == 0x0101_0101_0102_0304).find_map(|(index, _)| {
        let table = &data[8 * index..];
        let count = memchr::memmem::find(&table[..table.len().min(300)], &head(2))?;
        let (first, second, third) =
            (&table[..count], table.get(count..2 * count)?, table.get(2 * count..3 * count)?);
        third.starts_with(&head(4)).then(|| [first, second, third].map(<[u8]>::to_vec))
    })
}
