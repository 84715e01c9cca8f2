//! Turns perf's event syntax into what the kernel needs to open each event.

mod arm;
mod breakpoint;
mod counters;
mod error;
mod filter;
mod generic;
mod list;
mod modifiers;
mod pmu;
mod presets;
mod probe;
mod probe_spec;
mod resolved;
mod resolver;
mod search_paths;
mod selection;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tracefs;
mod trial;
mod vendor;

pub use error::Error;
pub(crate) use generic::Generic;
pub use list::{ListedEvent, Listing};
pub(crate) use resolved::{Counter, Rate, ResolvedEvent, Role, Scope, UserState};
pub use resolver::Resolver;
pub use search_paths::SearchPaths;
pub use selection::Selection;
