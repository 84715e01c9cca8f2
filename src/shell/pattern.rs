//! Expands the `%` escapes of an output's name, so that many runs can share one command line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

/// Replaces `%h` with the host name, `%p` with this process's id, `%q{VAR}` with an environment
/// variable, `%%` with `%`, and each letter of `extra` with its text. Any other `%` stays.
pub fn expand_pattern(pattern: &Path, extra: &[(u8, &str)]) -> anyhow::Result<PathBuf> {
    let mut rest = pattern.as_os_str().as_bytes();
    let mut path = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        let letter = rest.first().filter(|_| byte == b'%');
        let mut length = 1;
        let given = extra.iter().find(|(known, _)| Some(known) == letter);
        if let Some((_, text)) = given {
            path.extend(text.as_bytes());
            rest = &rest[1..];
            continue;
        }
        let value = match letter {
            Some(b'%') => b"%".to_vec(),
            Some(b'h') => rustix::system::uname().nodename().to_bytes().to_vec(),
            Some(b'p') => std::process::id().to_string().into_bytes(),
            Some(b'q') => {
                let name = variable_name(&rest[1..])
                    .with_context(|| format!("in {}, %q needs {{NAME}}", pattern.display()))?;
                length += name.len() + 2;
                let Some(value) = std::env::var_os(name) else {
                    bail!("{} needs the variable {}", pattern.display(), name.display());
                };
                value.into_vec()
            }
            _ => {
                path.push(byte);
                continue;
            }
        };
        path.extend(value);
        rest = &rest[length..];
    }
    Ok(OsString::from_vec(path).into())
}

fn variable_name(text: &[u8]) -> Option<&OsStr> {
    let text = text.strip_prefix(b"{")?;
    let name = &text[..text.iter().position(|&byte| byte == b'}')?];
    (!name.is_empty()).then(|| OsStr::from_bytes(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(pattern: &str) -> anyhow::Result<String> {
        expand_pattern(Path::new(pattern), &[(b'n', "7")]).map(|path| path.display().to_string())
    }

    #[test]
    fn escapes_expand_and_other_text_stays() {
        let expected = format!("{}-perfpipe-7-%p-5%.raw", std::process::id());
        assert_eq!(expand("%p-%q{CARGO_PKG_NAME}-%n-%%p-5%.raw").unwrap(), expected);
    }

    #[test]
    fn a_missing_variable_is_named() {
        let error = expand("%q{PERFPIPE_UNSET}").unwrap_err().to_string();
        assert!(error.contains("needs the variable PERFPIPE_UNSET"), "{error}");
        assert!(expand("%q{open").is_err());
    }
}
