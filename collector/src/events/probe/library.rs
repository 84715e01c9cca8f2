//! Finds the file that a uprobe names, such as `libc`, much as the dynamic loader would.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::{env, iter};

use perfpipe_binary::{Image, build_id, open_regular};

use crate::directory::names_in;
use crate::events::SearchPaths;
use crate::events::error::{Error, Result, refuse};

/// A name with a slash is a path. Any other is looked for in what the target has mapped, then where
/// the command's libraries come from, in the system's library folders, and among the programs.
pub(super) fn find(name: &str, search_paths: &SearchPaths) -> Result<PathBuf> {
    if name.contains('/') {
        return match fs::metadata(name) {
            Ok(_) if is_elf(name.as_ref()) => Ok(name.into()),
            Ok(_) => refuse!("{name} is not a program or library (ELF) that you can read"),
            Err(error) => refuse!("cannot read {name}: {error}"),
        };
    }
    let program = search_paths.program.as_deref().and_then(program_path);
    let mapped = search_paths.pids.iter().flat_map(|&pid| mapped_files(pid));
    let own: Vec<_> = mapped.chain(program.clone()).collect();
    let in_folder =
        |folder: PathBuf| names_in(&folder).into_iter().rev().map(move |n| folder.join(n));
    let libraries = || library_folders(program.as_deref()).into_iter().flat_map(in_folder);
    let is_meant = |file: &PathBuf| answers_to(&short_name(file), name) && is_elf(file);
    let mut programs =
        [Some(PathBuf::from(name)), program_path(name.as_ref())].into_iter().flatten();
    let found = own.iter().cloned().chain(libraries()).find(is_meant);
    found.or_else(|| programs.find(|file| is_elf(file))).ok_or_else(|| {
        let stem = |file: PathBuf| Some(short_name(&file).split_once(".so")?.0.to_owned());
        let known: Vec<_> = libraries().filter_map(stem).collect();
        Error::unknown("program or library", name, &known, "give its path")
    })
}

/// The name that the file had when it was mapped, or else its own.
fn short_name(file: &Path) -> String {
    let is_mapping = file.parent().is_some_and(|folder| folder.ends_with("map_files"));
    let target = is_mapping.then(|| fs::read_link(file).ok()).flatten();
    let name = target.as_deref().unwrap_or(file).file_name().unwrap_or_default();
    name.to_string_lossy().trim_end_matches(" (deleted)").to_owned()
}

/// `libc` and `c` stand for `libc.so.6` and `libc-2.31.so`, but not for `libc-client.so`.
fn answers_to(file: &str, name: &str) -> bool {
    let is_suffix = |rest: &str| {
        let version =
            rest.strip_prefix('-').filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        rest.is_empty() || rest.starts_with(".so") || version.is_some_and(|v| v.contains(".so"))
    };
    let stems = [Some(file), file.strip_prefix("lib")].into_iter().flatten();
    stems.filter_map(|stem| stem.strip_prefix(name)).any(is_suffix)
}

fn is_elf(file: &Path) -> bool {
    open_regular(file).is_ok_and(|file| build_id::of_file(&file).is_some())
}

/// These paths lead to the very files that are mapped, even deleted ones and a container's.
fn mapped_files(pid: u32) -> Vec<PathBuf> {
    let folder = PathBuf::from(format!("/proc/{pid}/map_files"));
    names_in(&folder).into_iter().map(|range| folder.join(range)).collect()
}

fn program_path(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(name))
        .find(|file| file.is_file())
}

fn library_folders(program: Option<&Path>) -> Vec<PathBuf> {
    let [rpath, runpath] = program.and_then(built_in_folders).unwrap_or_default();
    let configured = names_in("/etc/ld.so.conf.d".as_ref())
        .into_iter()
        .filter_map(|name| fs::read_to_string(format!("/etc/ld.so.conf.d/{name}")).ok());
    let native =
        format!("/usr/lib/{0}-linux-gnu:/lib/{0}-linux-gnu:/usr/lib64:/lib64", env::consts::ARCH);
    let lists = [rpath, env::var("LD_LIBRARY_PATH").unwrap_or_default(), runpath, native];
    let lists = lists
        .into_iter()
        .chain(configured)
        .chain(iter::once("/usr/local/lib:/usr/lib:/lib".into()));
    let is_folder = |entry: &&str| !entry.is_empty() && !entry.starts_with('#');
    lists
        .flat_map(|list| {
            list.split([':', '\n']).filter(is_folder).map(PathBuf::from).collect::<Vec<_>>()
        })
        .collect()
}

/// The program's `DT_RPATH` and `DT_RUNPATH`, with `$ORIGIN` filled in.
fn built_in_folders(program: &Path) -> Option<[String; 2]> {
    let image = Image::open(program).ok()?;
    let program = program.canonicalize().ok()?;
    let origin = program.parent()?.to_str()?;
    Some(image.library_folders().map(|list| {
        String::from_utf8_lossy(list).replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
    }))
}

#[cfg(test)]
mod tests {
    use super::answers_to;

    #[test]
    fn a_short_name_leaves_out_only_lib_and_versions() {
        for file in ["libc.so.6", "libc-2.31.so", "libc.so"] {
            assert!(answers_to(file, "libc") && answers_to(file, "c"), "{file}");
        }
        for file in ["libcrypt.so.1", "libc-client.so", "libc.a"] {
            assert!(!answers_to(file, "libc"), "{file}");
        }
    }
}
