//! Picks processes by their name and their user.

use super::tasks::{Stat, Status};

/// The kernel keeps this many bytes of a process's name.
const NAME_BYTES: usize = 15;

/// The processes that have one of the names, if any is given, and one of the users, likewise.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Whole names, in which `*` stands for any text and `?` for one character.
    pub names: Vec<String>,
    /// Effective user ids.
    pub users: Vec<u32>,
}

impl Query {
    /// Whether it asks for nothing.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.users.is_empty()
    }

    /// The names for matching in the kernel. One without wildcards is cut as the kernel cuts names.
    pub(crate) fn kernel_patterns(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(|name| match name.contains(['*', '?']) {
            true => name.as_bytes(),
            false => &name.as_bytes()[..name.len().min(NAME_BYTES)],
        })
    }

    /// This process never matches, since watching itself would make ever more to record.
    pub(super) fn matches(&self, pid: u32, stat: &Stat) -> bool {
        let name = String::from_utf8_lossy(&stat.name);
        let is_cut = stat.name.len() == NAME_BYTES;
        let user = || Status::of(pid)?.value("Uid:")?.split_whitespace().nth(1)?.parse().ok();
        pid != std::process::id()
            && (self.names.is_empty() || self.names.iter().any(|it| has_name(it, &name, is_cut)))
            && (self.users.is_empty() || user().is_some_and(|user| self.users.contains(&user)))
    }
}

/// A name that the kernel has cut matches a pattern that it is the start of.
fn has_name(pattern: &str, name: &str, is_cut: bool) -> bool {
    let mut wildcard = glob::Pattern::escape(pattern).replace("[*]", "*").replace("[?]", "?");
    while wildcard.contains("**") {
        wildcard = wildcard.replace("**", "*");
    }
    is_cut && pattern.starts_with(name)
        || glob::Pattern::new(&wildcard).is_ok_and(|wildcard| wildcard.matches(name))
}

#[cfg(test)]
mod tests {
    use super::has_name;

    #[test]
    fn a_name_matches_in_full_unless_the_kernel_has_cut_it() {
        assert!(has_name("php-fpm**", "php-fpm8.2", false) && has_name("k*/?", "kworker/0", false));
        assert!(has_name("[a]", "[a]", false) && !has_name("post", "postgres", false));
        assert!(has_name("systemd-journald", "systemd-journal", true));
        assert!(!has_name("shell", "sh", false));
    }
}
