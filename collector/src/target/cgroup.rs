//! Finds a cgroup's folder from the name that the user gave.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::Error;

pub(super) fn open_all(names: &[PathBuf]) -> Result<Vec<File>, Error> {
    let open = |folder| File::open(folder).map_err(Error::during("open a cgroup"));
    folders(names)?.into_iter().map(open).collect()
}

/// The threads in the cgroups and their descendants, in order.
pub(super) fn threads(names: &[PathBuf]) -> Vec<u32> {
    let (mut pending, mut threads) = (folders(names).unwrap_or_default(), Vec::<u32>::new());
    while let Some(folder) = pending.pop() {
        let read = |name| fs::read_to_string(folder.join(name));
        let list = read("cgroup.threads").or_else(|_| read("tasks")).unwrap_or_default();
        threads.extend(list.lines().filter_map(|line| line.parse::<u32>().ok()));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        pending.extend(entries.map(|entry| entry.path()).filter(|path| path.is_dir()));
    }
    threads.sort_unstable();
    threads
}

/// The id and the path of every cgroup in the hierarchy that samples name.
pub(crate) fn list() -> Vec<(u64, String)> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let Some(root) = hierarchy(&mounts) else { return Vec::new() };
    let (mut pending, mut cgroups) = (vec![(root.to_owned(), String::new())], Vec::new());
    while let Some((folder, path)) = pending.pop() {
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        pending
            .extend(folders.map(|it| (it.path(), format!("{path}/{}", it.file_name().display()))));
        let path = if path.is_empty() { "/".to_owned() } else { path };
        cgroups.extend(folder.metadata().map(|metadata| (metadata.ino(), path)));
    }
    cgroups
}

/// A cgroup within another is left out: the kernel watches descendants, and would report it twice.
fn folders(names: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let root = hierarchy(&mounts);
    let mut folders = names.iter().map(|name| find(name, root)).collect::<Result<Vec<_>, _>>()?;
    folders.sort();
    folders.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(folders)
}

fn find(name: &Path, root: Option<&Path>) -> Result<PathBuf, Error> {
    let is_from_here = name.starts_with(".") || name.starts_with("..");
    let in_hierarchy = root
        .filter(|_| !is_from_here)
        .map(|root| root.join(name.strip_prefix("/").unwrap_or(name)));
    let mut candidates = in_hierarchy.into_iter().chain([name.to_owned()]);
    let found = candidates.find(|folder| folder.join("cgroup.procs").exists());
    found.and_then(|folder| folder.canonicalize().ok()).ok_or_else(|| {
        Error::Refused(match root {
            Some(root) => format!(
                "there is no cgroup {} in {}; `cat /proc/PID/cgroup` shows a process's",
                name.display(),
                root.display()
            ),
            None => "-G needs a cgroup file system: `mount -t cgroup2 none /sys/fs/cgroup`".into(),
        })
    })
}

/// The controller belongs to the unified hierarchy unless an older one has claimed it. A later
/// mount can hide an earlier one.
fn hierarchy(mounts: &str) -> Option<&Path> {
    let mount_where = |wanted: fn(&str, &str) -> bool| {
        mounts.lines().rev().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, folder, kind, options, ..] if wanted(kind, options) => Some(Path::new(folder)),
            _ => None,
        })
    };
    mount_where(|kind, options| kind == "cgroup" && options.split(',').any(|o| o == "perf_event"))
        .or_else(|| mount_where(|kind, _| kind == "cgroup2"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_hierarchy_with_the_controller_wins() {
        let mounts = "none /c/unified cgroup2 rw 0 0\nnone /c/cpu cgroup rw,cpu 0 0\n";
        assert_eq!(hierarchy(mounts), Some(Path::new("/c/unified")));
        let mounts = format!("{mounts}none /c/perf cgroup rw,perf_event 0 0\n");
        assert_eq!(hierarchy(&mounts), Some(Path::new("/c/perf")));
    }
}
