//! Looks after a running recording: counts its losses, follows CPUs, and ends it.

use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use perfpipe_formats::raw::Record;
use perfpipe_formats::{End, Lost, Notice};

use super::Settings;
use super::flow::{Drains, Message};
use super::open::Opened;
use crate::target::{Run, Stop};

/// How often losses are counted, and CPUs that have come online are noticed.
const TICK: Duration = Duration::from_millis(500);

pub(super) struct Supervisor<'a> {
    pub(super) opened: &'a mut Opened,
    pub(super) drains: Drains,
    pub(super) scribe: Sender<Message>,
    pub(super) say: &'a dyn Fn(&str),
}

impl Supervisor<'_> {
    /// Returns when sampling has stopped and the scribe has been told to finish.
    pub(super) fn watch(mut self, run: &mut Run, settings: &Settings, is_mute: impl Fn() -> bool) {
        let end = settings.duration.map(|duration| Instant::now() + duration);
        loop {
            let tick = Instant::now() + TICK;
            let stop = run.wait(Some(end.map_or(tick, |end| end.min(tick))));
            if stop != Stop::Deadline || end.is_some_and(|end| end <= tick) || is_mute() {
                break;
            }
            report(&self.scribe, self.opened.new_losses(false));
            self.follow_cpus();
        }
        self.opened.disable();
        let time_ns = settings.clock.now_ns();
        drop(self.drains);
        report(&self.scribe, self.opened.new_losses(true));
        let command_status = run.command_status().map(u32::from);
        let end = End { time_ns, cut: String::new(), command_status };
        tell(&self.scribe, Message::Finish(self.opened.totals(), end));
    }

    fn follow_cpus(&mut self) {
        report(&self.scribe, self.opened.close_dead_cpus());
        let (channels, failure) = match self.opened.open_new_cpus() {
            Ok(channels) => (channels, None),
            Err(error) => (Vec::new(), Some(format!("a new CPU goes unsampled: {error}"))),
        };
        for (tap, lane) in channels {
            tell(&self.scribe, Message::Lane(Box::new(lane)));
            self.drains.add(tap);
        }
        for text in self.opened.take_notices().into_iter().chain(failure) {
            (self.say)(&text);
            tell(&self.scribe, Message::Record(Record::Notice(Notice { text })));
        }
    }
}

fn report(scribe: &Sender<Message>, losses: Vec<Lost>) {
    losses.into_iter().for_each(|lost| tell(scribe, Message::Record(Record::Lost(lost))));
}

fn tell(scribe: &Sender<Message>, message: Message) {
    // A scribe that has stopped has its own error to report.
    let _ = scribe.send(message);
}
