//! Tells a program's own functions from those of the kernel, libc and its language's runtime.

use perfpipe_formats::named::{ModuleKind, StackId, Tables};

use crate::frames::{DisplayFrame, FrameKind};
use crate::memo::Memo;

/// The starts of the names of runtimes' files.
const MODULES: &[&str] = &[
    "libc.so",
    "libc-",
    "libpthread",
    "librt",
    "ld-",
    "[vdso]",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libgomp",
    "libomp",
    "libjvm.",
    "libjava.",
    "libjli.",
    "libnio.",
    "libnet.",
    "libpython",
    "python2",
    "python3",
    "libruby",
    "libnode.",
    "libuv.",
    "libphp",
    "libcoreclr.",
    "libstd-",
];
/// The starts of the names of functions that are linked or inlined into programs.
const FUNCTIONS: &[&str] = &[
    // C and C++
    "__libc_",
    "__GI_",
    "__pthread_",
    "pthread_",
    "__lll_",
    "__futex_",
    "__syscall",
    "__gthread_",
    "__internal_syscall",
    "__clock_nanosleep",
    "__nanosleep",
    "__timedwait",
    "std::",
    // Rust
    "core::",
    "alloc::",
    "<std::",
    "<core::",
    "<alloc::",
    "<&std::",
    // Go
    "runtime.",
    "runtime/",
    "internal/",
    "syscall.",
    "sync.",
    "os.",
    "net.",
    "time.",
    // Java
    "java.",
    "jdk.",
    "sun.",
];
/// Parts of the paths of runtimes' source files.
const SOURCES: &[&str] = &["/usr/include/", "/lib/python3.", "<frozen ", "/lib/ruby/", "node:"];

impl DisplayFrame<'_> {
    /// Whether it is a function outside the kernel, libc and the language's runtime.
    pub fn is_own(&self) -> bool {
        let is_package = self.file.contains("-packages/") || self.file.contains("/gems/");
        let is_runtime = FUNCTIONS.iter().any(|start| self.function.starts_with(start))
            || !is_package && SOURCES.iter().any(|part| self.file.contains(part));
        match self.kind {
            FrameKind::Code(ModuleKind::User) => {
                !is_runtime
                    && !MODULES.iter().any(|start| self.module.starts_with(start))
                    && !["python", "ruby", "node", "php"].contains(&self.module)
            }
            FrameKind::Code(ModuleKind::Jit | ModuleKind::Script) => !is_runtime,
            FrameKind::Code(ModuleKind::Kernel) | FrameKind::Marker(_) => false,
        }
    }
}

/// Finds the function to which a wait belongs.
#[derive(Clone, Debug, Default)]
pub struct OwnFrames(Memo<Vec<Option<(StackId, u32)>>>);

impl OwnFrames {
    /// The innermost of the program's own functions in `stack`, or else the innermost outside the
    /// kernel, with the stack that ends at its address.
    pub fn find<'a>(
        &mut self,
        stack: StackId,
        tables: &'a Tables,
    ) -> Option<(StackId, DisplayFrame<'a>)> {
        let (found, depth) = *self.0.entry(stack, tables).get_or_insert_with(|| {
            let find = |is_wanted: fn(&DisplayFrame<'_>) -> bool| {
                let stacks = std::iter::successors(Some(stack), |&it| Some(tables.parent(it)));
                stacks.take_while(|&it| it != 0).find_map(|it| {
                    let frame = DisplayFrame::at(tables.leaf(it), tables).rev().find(is_wanted)?;
                    Some((it, frame.inline_depth))
                })
            };
            find(|it| it.is_own()).or_else(|| find(|it| !it.kind.is_kernel())).unwrap_or((0, 0))
        });
        let frame = DisplayFrame::at(tables.leaf(found), tables).nth(depth as usize)?;
        (found != 0).then_some((found, frame))
    }
}
