//! What all runtimes with a recipe have in common.

use perfpipe_binary::{Image, LinkAddress};
use perfpipe_formats::raw::{self, RuntimeKind, ScriptFunction};

use super::recipe::{Object, Recipe};
use super::runtime::Runtime;

type Decoder = Box<dyn Fn(&Object) -> Option<ScriptFunction> + Send + Sync>;

pub(super) struct Interpreter {
    pub(super) kind: RuntimeKind,
    pub(super) version: String,
    pub(super) landmark: LinkAddress,
    /// See [`bounds`], and [`raw::Runtime`].
    pub(super) eval_loop: Vec<u64>,
    pub(super) handlers: Vec<u64>,
    /// The error says why this build cannot be read.
    pub(super) recipe: Result<Recipe, String>,
    pub(super) decode: Decoder,
}

/// The name of an interpreter's language.
pub(super) fn language(kind: RuntimeKind) -> &'static str {
    match kind {
        RuntimeKind::Python => "Python",
        RuntimeKind::Ruby => "Ruby",
        RuntimeKind::Php => "PHP",
        RuntimeKind::Other | RuntimeKind::HotSpot | RuntimeKind::Node => "a runtime",
    }
}

impl Runtime for Interpreter {
    fn landmark(&self) -> LinkAddress {
        self.landmark
    }

    fn describe(&self, bias: u64) -> raw::Runtime {
        let moved = |bounds: &[u64]| bounds.iter().map(|it| it.wrapping_add(bias)).collect();
        raw::Runtime {
            kind: self.kind.into(),
            version: self.version.clone(),
            eval_loop: moved(&self.eval_loop),
            handlers: moved(&self.handlers),
            ..raw::Runtime::default()
        }
    }

    fn unread_because(&self) -> Option<String> {
        let (language, version, cause) =
            (language(self.kind), &self.version, self.recipe.as_ref().err()?);
        Some(format!("{language} {version} shows only its interpreter's native frames: {cause}"))
    }

    fn recipe(&self) -> Option<&Recipe> {
        self.recipe.as_ref().ok()
    }

    fn function(&self, object: &Object) -> Option<ScriptFunction> {
        (self.decode)(object)
    }
}

/// The start and the end of each run of the functions whose names start with `prefix`.
pub(super) fn bounds(image: &Image, prefix: &str) -> Vec<u64> {
    const ALIGNMENT: u64 = 16;
    let functions = image.symbols_starting_with(prefix).map(|(_, it)| (it.start.0, it.end.0));
    let mut functions: Vec<_> = functions.collect();
    functions.sort_unstable();
    let mut bounds: Vec<u64> = Vec::new();
    for (start, end) in functions {
        match bounds.last_mut() {
            Some(last) if start.saturating_sub(*last) < ALIGNMENT => *last = end.max(*last),
            _ => bounds.extend([start, end]),
        }
    }
    bounds
}
