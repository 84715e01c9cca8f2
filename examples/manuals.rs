//! Writes the man pages and shell completions of every tool under a `share` folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::CommandFactory;
use clap_complete::Shell;

fn main() -> io::Result<()> {
    let usage = || io::Error::other("usage: manuals SHARE_FOLDER");
    let share = PathBuf::from(std::env::args_os().nth(1).ok_or_else(usage)?);
    for mut command in [
        perfpipe::perfpipe::Args::command(),
        perfpipe::pcollect::Args::command(),
        perfpipe::pstat::Args::command(),
        perfpipe::psym::Args::command(),
        perfpipe::pfold::Args::command(),
        perfpipe::flamegraph::Args::command(),
        perfpipe::preport::Args::command(),
        perfpipe::pconvert::Args::command(),
        perfpipe::pdiff::Args::command(),
    ] {
        clap_mangen::generate_to(command.clone(), folder(&share, "man/man1")?)?;
        let name = command.get_name().to_owned();
        for (shell, place) in [
            (Shell::Bash, "bash-completion/completions"),
            (Shell::Zsh, "zsh/site-functions"),
            (Shell::Fish, "fish/vendor_completions.d"),
        ] {
            clap_complete::generate_to(shell, &mut command, &name, folder(&share, place)?)?;
        }
    }
    Ok(())
}

fn folder(share: &Path, name: &str) -> io::Result<PathBuf> {
    let path = share.join(name);
    fs::create_dir_all(&path).map(|()| path)
}
