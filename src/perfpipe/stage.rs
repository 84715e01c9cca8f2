//! Programs with their arguments, which are both run and shown as a shell would take them.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::Context;

use crate::shell::Status;

/// One program of a pipeline.
pub(super) struct Stage {
    program: OsString,
    /// The program as it is shown, and then its arguments.
    words: Vec<OsString>,
}

impl Stage {
    /// The tool that was installed together with this one.
    pub(super) fn tool(name: &str) -> anyhow::Result<Self> {
        let own = std::env::current_exe().context("cannot find the other tools")?;
        Ok(Self { program: own.with_file_name(name).into(), words: vec![name.into()] })
    }

    /// The same under sudo, which has a `PATH` of its own.
    pub(super) fn with_sudo(mut self) -> Self {
        self.words[0] = std::mem::replace(&mut self.program, "sudo".into());
        self.words.insert(0, "sudo".into());
        self
    }

    pub(super) fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// Adds the value of `-o`, in which the tool must expand nothing.
    pub(super) fn output(self, path: &Path) -> Self {
        let parts: Vec<_> = path.as_os_str().as_encoded_bytes().split(|&it| it == b'%').collect();
        self.args([OsString::from_vec(parts.join(&b"%%"[..]))])
    }

    pub(super) fn spawn(&self, stdin: Stdio, stdout: Stdio) -> anyhow::Result<Child> {
        let child =
            Command::new(&self.program).args(&self.words[1..]).stdin(stdin).stdout(stdout).spawn();
        child.with_context(|| format!("cannot run {}", self.program.display()))
    }
}

/// `words` as they would be typed.
pub(super) fn quoted(words: &[OsString]) -> String {
    let quote = |word: &OsString| {
        let word = word.to_string_lossy();
        let is_plain = |c: char| c.is_alphanumeric() || "-_./:,=+%@".contains(c);
        match !word.is_empty() && word.chars().all(is_plain) {
            true => word.into_owned(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
        }
    };
    words.iter().map(quote).collect::<Vec<_>>().join(" ")
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(&self.words))
    }
}

/// The exit status of `child`, or 128+N if signal N ends it.
pub(super) fn wait(child: &mut Child) -> anyhow::Result<Status> {
    let status = child.wait().context("cannot wait for a stage")?;
    Ok(Status(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8))
}

/// Stages joined by pipes.
pub(super) struct Pipeline(pub(super) Vec<Stage>);

impl Pipeline {
    /// Gives the last status that is not 0, as `pipefail` does.
    pub(super) fn run(&self) -> anyhow::Result<Status> {
        let mut children: Vec<Child> = Vec::new();
        for stage in &self.0 {
            let pipe = children.last_mut().and_then(|child| child.stdout.take());
            let is_last = children.len() + 1 == self.0.len();
            let stdout = if is_last { Stdio::inherit() } else { Stdio::piped() };
            children.push(stage.spawn(pipe.map_or_else(Stdio::null, Stdio::from), stdout)?);
        }
        let statuses = children.iter_mut().map(wait).collect::<Result<Vec<_>, _>>()?;
        Ok(statuses.into_iter().rfind(|&it| it != Status::SUCCESS).unwrap_or(Status::SUCCESS))
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Stage::to_string).collect::<Vec<_>>().join(" | "))
    }
}
