//! The `pstat` command.

fn main() -> std::process::ExitCode {
    perfpipe::pstat::main()
}
