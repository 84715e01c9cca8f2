//! Divides the command line of a tool that runs a command into its flags and that command, for
//! what has to be done before clap reads it, or with the words as they were typed.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use clap::{Arg, Command, CommandFactory};

/// A command line without the tool's name.
#[derive(Default)]
pub(crate) struct Words {
    pub(crate) flags: Vec<Flag>,
    /// The command with any `--` before it, or all from the first word that is not understood.
    pub(crate) rest: Vec<OsString>,
}

/// One flag with its value.
pub(crate) struct Flag {
    /// Its field's name.
    pub(crate) id: String,
    pub(crate) words: Vec<OsString>,
}

impl Words {
    /// Joins the ids that follow `-p` or `-t` as separate words, as `$(pgrep NAME)` gives them.
    pub(crate) fn new<A: CommandFactory>(words: impl IntoIterator<Item = OsString>) -> Self {
        let (mut tool, mut words) = (A::command(), words.into_iter().peekable());
        tool.build();
        let mut flags = Vec::new();
        while let Some(found) = words.peek().and_then(|word| flags_in(word, &tool)) {
            words.next();
            for (arg, word, lacks_value) in found {
                let mut flag = Flag { id: arg.get_id().to_string(), words: vec![word] };
                let is_optional = arg.get_num_args().is_some_and(|range| range.min_values() == 0);
                let is_flag = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
                flag.words.extend(words.next_if(|it| lacks_value && !(is_optional && is_flag(it))));
                let takes_ids = ["pids", "tids"].contains(&flag.id.as_str());
                while let Some(id) = words.next_if(|word| takes_ids && is_number(word)) {
                    flag.words
                        .last_mut()
                        .into_iter()
                        .for_each(|ids| ids.extend([",".into(), id.clone()]));
                }
                flags.push(flag);
            }
        }
        Self { flags, rest: words.collect() }
    }

    /// This process's command line, without a first word `record`, which perf's users type.
    pub(crate) fn of_recorder<A: CommandFactory>() -> Self {
        let mut words = std::env::args_os().skip(1).peekable();
        words.next_if_eq("record");
        Self::new::<A>(words)
    }

    /// The whole command line again.
    pub(crate) fn joined(&self) -> Vec<OsString> {
        let flags = self.flags.iter().flat_map(|flag| &flag.words);
        std::env::args_os().take(1).chain(flags.chain(&self.rest).cloned()).collect()
    }
}

fn is_number(word: &OsString) -> bool {
    !word.is_empty() && word.as_encoded_bytes().iter().all(u8::is_ascii_digit)
}

/// The flags in `word`, each as a word of its own and with whether its value is still to come.
fn flags_in<'a>(word: &OsString, tool: &'a Command) -> Option<Vec<(&'a Arg, OsString, bool)>> {
    let takes_value = |arg: &Arg| arg.get_action().takes_values();
    let letters = word.as_encoded_bytes().strip_prefix(b"-").filter(|rest| !rest.is_empty())?;
    if let Some(long) = letters.strip_prefix(b"-") {
        let name = str::from_utf8(long.split(|&byte| byte == b'=').next()?).ok()?;
        let is_alias = |arg: &Arg| arg.get_all_aliases().is_some_and(|all| all.contains(&name));
        let arg = tool.get_arguments().find(|arg| arg.get_long() == Some(name) || is_alias(arg))?;
        return Some(vec![(arg, word.clone(), takes_value(arg) && name.len() == long.len())]);
    }
    let mut found = Vec::new();
    for (at, &letter) in letters.iter().enumerate() {
        let arg = tool.get_arguments().find(|arg| arg.get_short() == Some(letter.into()))?;
        let own = if takes_value(arg) { &letters[at..] } else { &letters[at..=at] };
        found.push((
            arg,
            OsString::from_vec([b"-", own].concat()),
            takes_value(arg) && own.len() == 1,
        ));
        if takes_value(arg) {
            break;
        }
    }
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_joined_and_the_command_is_left_alone() {
        for (typed, expected) in [
            ("-p 1 2 3 -F 9 -- sleep 2", "-p 1,2,3 | -F 9 | -- | sleep | 2"),
            ("-gp1 2 sleep 2", "-g | -p1,2 | sleep | 2"),
            ("--tid=1 2 -qo -p ./app -p 3 4", "--tid=1,2 | -q | -o -p | ./app | -p | 3 | 4"),
            ("--list -q --unknown -p 1 2", "--list | -q | --unknown | -p | 1 | 2"),
        ] {
            let words = Words::new::<crate::pcollect::Args>(typed.split(' ').map(OsString::from));
            let flags = words.flags.iter().map(|flag| flag.words.join(" ".as_ref()));
            assert_eq!(flags.chain(words.rest).collect::<Vec<_>>().join(" | ".as_ref()), expected);
        }
    }
}
