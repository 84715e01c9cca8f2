//! The interpreters whose frames are not read, and which only get a line that says so.

use std::sync::Arc;

use perfpipe_binary::{Image, LinkAddress};
use perfpipe_formats::raw;

use super::runtime::Runtime;

/// An interpreter, a function that it defines, and the profiler that knows its functions.
const INTERPRETERS: &[(&str, &str, &str)] = &[
    ("Perl", "Perl_runops_standard", "Devel::NYTProf"),
    ("LuaJIT", "luaJIT_setmode", "`luajit -jp`"),
    ("Lua", "lua_newstate", "a profiler built on debug.sethook"),
    ("Tcl", "Tcl_EvalObjv", "tcllib's profiler package"),
    ("R", "Rf_applyClosure", "Rprof()"),
    ("PyPy", "pypy_setup_home", "vmprof"),
    ("Guile", "scm_call_n", "its statprof module"),
];

/// Servers and editors link Lua in, and mostly run their own code. Its own files are smaller.
const LARGEST_LUA_BYTES: usize = 1 << 20;

struct Unread {
    landmark: LinkAddress,
    name: &'static str,
    profiler: &'static str,
}

pub(super) fn recognise(image: &Image) -> Option<Arc<dyn Runtime>> {
    let is_small = image.bytes().len() <= LARGEST_LUA_BYTES;
    let mut candidates = INTERPRETERS.iter().filter(|it| is_small || !it.0.starts_with("Lua"));
    candidates.find_map(|&(name, function, profiler)| {
        let landmark = image.defined_symbol(function)?.start;
        Some(Arc::new(Unread { landmark, name, profiler }) as _)
    })
}

impl Runtime for Unread {
    fn landmark(&self) -> LinkAddress {
        self.landmark
    }

    fn describe(&self, _bias: u64) -> raw::Runtime {
        raw::Runtime::default()
    }

    fn unread_because(&self) -> Option<String> {
        let Self { name, profiler, .. } = self;
        Some(format!(
            "{name} shows only its interpreter's native frames, since perfpipe does not read its \
             stacks; for the script's own functions, use {profiler}"
        ))
    }
}
