//! The flags that let private data into a named stream, which `pcollect` and `psym` share.

/// What to keep that a named stream leaves out by default.
#[derive(Clone, Copy, Default, clap::Args)]
#[command(next_help_heading = "Private data")]
pub(crate) struct PrivateArgs {
    /// Keep the command's arguments; pcollect then also records those of each process
    #[arg(long)]
    pub(crate) args: bool,
    /// Keep all that tracepoints record, such as the data that a write system call writes
    #[arg(long)]
    pub(crate) data: bool,
}
