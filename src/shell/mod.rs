//! What all tools share at the shell: inputs, outputs, units, messages, signals and exit statuses.

mod folder;
mod input;
mod input_file;
mod interrupt;
mod memory;
mod messages;
mod output;
mod output_file;
mod pattern;
mod status;
pub mod units;

pub use folder::files_in;
pub use input::Inputs;
pub use input_file::Input;
pub use messages::Messages;
pub use output::{Content, Output};
pub use pattern::expand_pattern;
pub use status::{Status, is_closed_pipe, run, run_with};
