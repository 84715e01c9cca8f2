//! CPython.

mod code;
mod layout;
mod recipe;

use std::sync::Arc;

use perfpipe_binary::{Image, LinkAddress};
use perfpipe_formats::raw::{self, RuntimeKind, ScriptFunction};

use super::recipe::{Object, Recipe};
use super::runtime::{Runtime, bounds};
use layout::{Layout, Version};

const EVAL_LOOP: &str = "_PyEval_EvalFrameDefault";
/// From 3.14 on, a build with clang may run each instruction in a function of its own.
const HANDLERS: &str = "_TAIL_CALL_";

struct Python {
    version: Option<Version>,
    landmark: LinkAddress,
    eval_loop: Vec<u64>,
    handlers: Vec<u64>,
    recipe: Option<Recipe>,
}

pub(super) fn recognise(image: &Image) -> Option<Arc<dyn Runtime>> {
    let landmark = image.defined_symbol("PyEval_EvalCode")?.start;
    let state = image.defined_symbol("_PyRuntime").map(|symbol| symbol.start);
    let version = Version::of(image);
    let recipe = state.zip(version).and_then(|(state, version)| {
        Some(recipe::assemble(state, &Layout::new(version, image.bytes_at(state))?))
    });
    let (eval_loop, handlers) = (bounds(image, EVAL_LOOP), bounds(image, HANDLERS));
    Some(Arc::new(Python { version, landmark, eval_loop, handlers, recipe }))
}

impl Runtime for Python {
    fn landmark(&self) -> LinkAddress {
        self.landmark
    }

    fn describe(&self, bias: u64) -> raw::Runtime {
        let moved = |bounds: &[u64]| bounds.iter().map(|it| it.wrapping_add(bias)).collect();
        raw::Runtime {
            kind: RuntimeKind::Python.into(),
            version: self.version.map(|version| version.to_string()).unwrap_or_default(),
            eval_loop: moved(&self.eval_loop),
            handlers: moved(&self.handlers),
            ..raw::Runtime::default()
        }
    }

    fn unread_because(&self) -> Option<String> {
        let version = self.version.map_or("before 3.9".to_owned(), |version| version.to_string());
        self.recipe.is_none().then(|| {
            format!(
                "Python {version} shows only its interpreter's native frames: perfpipe reads the \
                 releases from {}",
                layout::known_versions()
            )
        })
    }

    fn recipe(&self) -> Option<&Recipe> {
        self.recipe.as_ref()
    }

    fn function(&self, object: &Object) -> Option<ScriptFunction> {
        code::function(object, self.version?.minor)
    }
}
