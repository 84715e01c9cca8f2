//! Looks after a running recording: counts its losses, follows CPUs, and ends it.

use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use perfpipe_formats::raw::Record;
use perfpipe_formats::{End, Lost, Notice};

use super::Settings;
use super::existing::{self, Sleepers};
use super::gaps::{RateControl, Teardown};
use super::late::LateProcesses;
use super::open::OpenEvents;
use super::pipeline::{Drains, Ending, Message};
use super::wall_clock::WallClock;
use crate::Error;
use crate::target::newcomers::LOOK_INTERVAL;
use crate::target::{Run, Stop, Target};

/// How often losses are counted, and CPUs that have come online are noticed.
const TICK: Duration = Duration::from_millis(500);
/// The first ticks come sooner, so that even a short recording gets the clock that suits it.
const FIRST_TICK: Duration = Duration::from_millis(20);

pub(super) struct Supervisor<'a> {
    pub(super) opened: &'a mut OpenEvents,
    pub(super) drains: Drains,
    pub(super) teardown: Option<Teardown>,
    pub(super) rate: Option<RateControl>,
    pub(super) late: Option<LateProcesses>,
    pub(super) wall_clock: WallClock,
    /// The command's process, if that is the target.
    pub(super) command: Option<u32>,
    pub(super) writer: Sender<Message>,
    pub(super) say: &'a dyn Fn(&str),
}

impl Supervisor<'_> {
    /// Returns when sampling has stopped and the writer thread has been told to finish.
    /// An error means that the stream is cut.
    pub(super) fn watch(
        mut self,
        run: &mut Run,
        settings: &Settings,
        is_mute: impl Fn() -> bool,
    ) -> Result<(), Error> {
        let end = settings.duration.map(|duration| Instant::now() + duration);
        let started = Instant::now();
        loop {
            let soonest = if self.rate.is_some() { FIRST_TICK } else { TICK };
            let tick = Instant::now() + (started.elapsed() / 2).clamp(soonest, TICK);
            let stop = self.wait(run, end.map_or(tick, |end| end.min(tick)));
            let has_failed = is_mute() || self.drains.has_failed();
            if stop != Stop::Deadline || end.is_some_and(|end| end <= tick) || has_failed {
                break;
            }
            let losses = self.opened.new_losses(false);
            let has_lost = !losses.is_empty();
            report(&self.writer, losses);
            self.adapt_rate(has_lost, settings.clock.now_ns());
            self.follow_cpus();
            if let Some(step) = self.wall_clock.step() {
                tell(&self.writer, Message::Scheduled(step.time_ns, vec![Record::ClockStep(step)]));
            }
            if let Some(teardown) = &mut self.teardown {
                tell(
                    &self.writer,
                    Message::Teardown(teardown.measure(|| self.opened.target_cpu_ns())),
                );
            }
        }
        let sleepers = self.sleepers_without_stacks(run.target());
        self.opened.disable();
        let scripts = self.opened.scripts();
        scripts.stop_pausing();
        let time_ns = settings.clock.now_ns();
        let stacks = sleepers.map(|it| it.late_stacks(|sample| scripts.read_sleeper(sample)));
        tell(&self.writer, Message::Scheduled(time_ns, stacks.unwrap_or_default()));
        self.late
            .iter()
            .for_each(|late| late.take_missed(self.opened, &|it| tell(&self.writer, it)));
        let cpu_ns = self.opened.target_cpu_ns();
        let teardown_ns = self.teardown.map_or(0, |mut teardown| teardown.measure(|| cpu_ns));
        let cut = (!self.drains.finish()).then_some("a thread that drains the rings has panicked");
        report(&self.writer, self.opened.new_losses(true));
        let command_status = run.command_status().map(u32::from);
        let end = End { time_ns, cut: cut.unwrap_or_default().to_owned(), command_status };
        tell(
            &self.writer,
            Message::Finish(Ending {
                end,
                totals: self.opened.totals(),
                filtered: self.opened.filtered_events(),
                cpu_ns,
                has_duplicates: self.opened.has_duplicates,
                teardown_ns,
            }),
        );
        cut.map_or(Ok(()), |cause| Err(Error::Refused(format!("the recording is cut: {cause}"))))
    }

    /// The threads whose stacks BPF would take when they run again, which is now too late.
    fn sleepers_without_stacks(&self, target: &Target) -> Option<Sleepers> {
        let (is_put_off, index) = self.opened.put_off_stacks().zip(self.opened.off_cpu_event())?;
        let (pids, event) =
            (existing::sampled(self.command, target), &self.opened.events()[index].description);
        let mut sleepers = Sleepers::find(&pids, is_put_off, target, (index as u32, event));
        sleepers.add_registers(|| self.opened.thread_registers());
        Some(sleepers)
    }

    fn adapt_rate(&mut self, has_lost: bool, time_ns: u64) {
        let Some(rate) = &mut self.rate else { return };
        let Some(period_ns) = rate.decide(has_lost) else { return };
        tell(&self.writer, Message::ClockPeriod { time_ns, period_ns });
        self.opened.run_fast_clock(rate.is_fast());
        // A thread that was being created meanwhile has copied the old state, out of reach.
        std::thread::sleep(Duration::from_millis(1));
        self.opened.run_fast_clock(rate.is_fast());
    }

    /// Waits for the end of the run or for `deadline`, and meanwhile attaches to new processes.
    fn wait(&mut self, run: &mut Run, deadline: Instant) -> Stop {
        let Some(late) = &mut self.late else { return run.wait(Some(deadline)) };
        loop {
            for notice in late.look(self.opened, run.target(), &|it| tell(&self.writer, it)) {
                (self.say)(&notice.text);
                tell(&self.writer, Message::Record(Record::Notice(notice)));
            }
            let look = Instant::now() + LOOK_INTERVAL;
            let stop = run.wait(Some(deadline.min(look)));
            if stop != Stop::Deadline || deadline <= look {
                return stop;
            }
        }
    }

    fn follow_cpus(&mut self) {
        report(&self.writer, self.opened.close_dead_cpus());
        let (channels, failure) = match self.opened.open_new_cpus() {
            Ok(channels) => (channels, None),
            Err(error) => (Vec::new(), Some(format!("a new CPU goes unsampled: {error}"))),
        };
        for (reader, queue) in channels {
            tell(&self.writer, Message::RingQueue(Box::new(queue)));
            self.drains.add(reader);
        }
        for text in self.opened.take_notices().into_iter().chain(failure) {
            (self.say)(&text);
            tell(&self.writer, Message::Record(Record::Notice(Notice { text })));
        }
    }
}

fn report(writer: &Sender<Message>, losses: Vec<Lost>) {
    losses.into_iter().for_each(|lost| tell(writer, Message::Record(Record::Lost(lost))));
}

fn tell(writer: &Sender<Message>, message: Message) {
    // A writer thread that has stopped has its own error to report.
    let _ = writer.send(message);
}
