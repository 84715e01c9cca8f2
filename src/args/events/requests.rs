//! `-e` and `--filter`, which belong together by their order on the command line.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};

/// Each `-e` with the `--filter` flags that follow it.
#[derive(Clone, Default)]
pub(crate) struct EventRequests(pub(crate) Vec<(String, Vec<String>)>);

impl clap::Args for EventRequests {
    fn augment_args(command: Command) -> Command {
        let event = Arg::new("event").short('e').long("event").value_name("EVENTS").help(
            "Events in perf's syntax, such as cycles:u, '{cycles,instructions}', 'sched:*' or \
             'uprobe:libc:malloc(bytes)'; see pcollect --list",
        );
        let filter = Arg::new("filter").long("filter").value_name("EXPRESSION").help(
            "Keep only the hits of the preceding -e's tracepoints and probes that pass, as in \
             'count > 4096'",
        );
        command.args([event, filter].map(|arg| arg.action(ArgAction::Append)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for EventRequests {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let placed = |id| {
            let values = matches.get_many::<String>(id).into_iter().flatten().cloned();
            matches.indices_of(id).into_iter().flatten().zip(values)
        };
        let mut events: Vec<_> = placed("event").map(|(at, text)| (at, text, Vec::new())).collect();
        for (filter_at, filter) in placed("filter") {
            let Some((_, _, filters)) = events.iter_mut().rfind(|(at, ..)| *at < filter_at) else {
                let message = "--filter must follow the -e that it applies to\n";
                return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, message));
            };
            filters.push(filter);
        }
        Ok(Self(events.into_iter().map(|(_, text, filters)| (text, filters)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
