//! Notices children that outlive the command, since the recording ends with the command.

use perfpipe_formats::text::counted;

use super::tasks::Stat;

/// What to say if the process `command` has ended and some of its `descendants` have not.
pub(crate) fn advice(command: u32, descendants: impl Iterator<Item = u32>) -> Option<String> {
    let living = |pid| Some((pid, Stat::of(pid).filter(|stat| !stat.has_exited())?));
    if living(command).is_some() {
        return None;
    }
    let survivors: Vec<_> = descendants.filter_map(living).collect();
    let (pid, eldest) = survivors.iter().min_by_key(|(pid, stat)| (stat.start_ticks, *pid))?;
    let others = match survivors.len() as u64 - 1 {
        0 => String::new(),
        count => format!(" and {}", counted(count, "other task")),
    };
    Some(format!(
        "{} (pid {pid}){others} outlived the command, whose end is the recording's; to record the \
         rest, have the command wait for its children, or attach with -p {pid}",
        String::from_utf8_lossy(&eldest.name)
    ))
}
