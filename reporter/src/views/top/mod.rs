//! The interactive browser. One thread reads the input into a [`Feed`], while a [`Browser`] on
//! another shows snapshots of what has been read.

mod draw;
mod lines;
mod profile;
mod state;
mod terminal;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use perfpipe_formats::named::{Item, Tables};
use perfpipe_profile::{Hit, Summary, Visitor};
use ratatui::crossterm::event::{self, Event};

use self::profile::{Phase, Profile};
use self::state::{Reaction, State};
use self::terminal::Screen;
use super::AnnotateOptions;

/// How soon the browser notices that the input has begun or ended.
const GLANCE: Duration = Duration::from_millis(50);

/// How the browser behaves.
#[derive(Clone, Default)]
pub struct TopOptions {
    /// The time between updates while the input lasts.
    pub refresh: Duration,
    /// The time in which a sample loses half its weight, while the input lasts.
    pub half_life: Option<Duration>,
    /// Starts with the kernel's functions hidden.
    pub hide_kernel: bool,
    /// Charges inlined code to the function that holds it.
    pub no_inline: bool,
    /// Whether to use colour.
    pub color: bool,
    /// For the annotation of a function.
    pub annotate: AnnotateOptions,
}

fn lock(profile: &Mutex<Profile>) -> MutexGuard<'_, Profile> {
    profile.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the input. Dropping it without [`Feed::finish`] closes the browser.
pub struct Feed(Arc<Mutex<Profile>>);

impl Feed {
    /// Marks the end of the input. The browser stays open.
    pub fn finish(self, summary: &Summary) {
        let mut profile = lock(&self.0);
        (profile.summary, profile.phase) = (summary.clone(), Phase::Ended);
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut profile = lock(&self.0);
        if profile.phase != Phase::Ended {
            profile.phase = Phase::Failed;
        }
    }
}

impl Visitor for Feed {
    fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        lock(&self.0).add(hit, true, tables);
        Ok(())
    }

    fn filtered(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
        lock(&self.0).add(hit, false, tables);
        Ok(())
    }

    fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
        lock(&self.0).follow(item, wanted, tables);
        Ok(())
    }

    fn waiting(&mut self, so_far: &Summary) -> io::Result<()> {
        lock(&self.0).summary.clone_from(so_far);
        Ok(())
    }
}

/// Draws on standard output, which must be a terminal, and reads keys from the terminal itself.
pub struct Browser {
    options: TopOptions,
    profile: Arc<Mutex<Profile>>,
}

impl Browser {
    /// A browser, and the feed that it shows.
    pub fn new(options: TopOptions) -> (Self, Feed) {
        let profile = Profile::new(!options.no_inline, options.half_life.is_some());
        let profile = Arc::new(Mutex::new(profile));
        (Self { options, profile: Arc::clone(&profile) }, Feed(profile))
    }

    /// Runs until the user quits or the feed fails, and returns whether the feed is over.
    pub fn run(self) -> io::Result<bool> {
        // Until the input begins, `sudo` may be asking for a password on this terminal.
        while self.phase() == Phase::Waiting {
            std::thread::sleep(GLANCE);
        }
        if self.phase() != Phase::Failed {
            self.browse(&mut Screen::open()?)?;
        }
        Ok(self.phase() != Phase::Reading)
    }

    fn phase(&self) -> Phase {
        lock(&self.profile).phase
    }

    fn browse(&self, screen: &mut Screen) -> io::Result<()> {
        let mut state = State::new(lock(&self.profile).snapshot(), self.options.clone());
        let (mut updated, mut seen, mut is_stale) = (Instant::now(), state.profile.phase, true);
        while self.phase() != Phase::Failed {
            let (phase, elapsed) = (self.phase(), updated.elapsed());
            // The first samples should not have to wait for a whole interval.
            let interval = if state.lines.is_empty() { 4 * GLANCE } else { self.options.refresh };
            if phase != seen || (phase == Phase::Reading && elapsed >= interval) {
                // The other stages write their last lines over the screen.
                if phase != seen || state.lines.is_empty() {
                    screen.repaint()?;
                }
                self.update(&mut state, elapsed);
                (updated, seen, is_stale) = (Instant::now(), phase, true);
            }
            if std::mem::take(&mut is_stale) {
                screen.draw(|frame| draw::draw(frame, &mut state))?;
            }
            if event::poll(GLANCE)? {
                is_stale = true;
                let Event::Key(key) = event::read()? else { continue };
                match state.press(key) {
                    Reaction::None => {}
                    Reaction::Resume => self.update(&mut state, Duration::ZERO),
                    Reaction::Repaint => screen.repaint()?,
                    Reaction::Suspend => screen.suspend()?,
                    Reaction::Quit => break,
                }
            }
        }
        Ok(())
    }

    /// The profile fades during a pause too, which keeps its memory bounded.
    fn update(&self, state: &mut State, elapsed: Duration) {
        let mut profile = lock(&self.profile);
        if let Some(half_life) = self.options.half_life.filter(|_| profile.phase == Phase::Reading)
        {
            profile.fade(0.5f64.powf(elapsed.div_duration_f64(half_life)));
        }
        if !state.is_paused {
            let snapshot = profile.snapshot();
            drop(profile);
            state.show(snapshot);
        }
    }
}
