//! What the browser has read. Live weights fade, and whatever fades away is forgotten, so that
//! memory follows the recent stacks alone.

use perfpipe_formats::named::{Item, Tables};
use perfpipe_profile::{Hit, Summary};

use crate::views::annotate::Spots;
use crate::views::calls::{Calls, Weight};

/// A fading sample starts as this many, so that whole numbers can hold its fractions.
const FRESH: u64 = 1 << 12;
/// What is left of a sample after four half-lives, when it is forgotten.
const FADED: u64 = FRESH >> 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Waiting,
    Reading,
    Ended,
    Failed,
}

pub(super) struct Profile {
    pub(super) phase: Phase,
    pub(super) fades: bool,
    pub(super) summary: Summary,
    pub(super) calls: Calls,
    pub(super) spots: Spots,
    /// The weight of each measure, filtered samples included.
    wholes: Vec<Weight>,
}

impl Profile {
    pub(super) fn new(shows_inlined: bool, fades: bool) -> Self {
        Self {
            phase: Phase::Waiting,
            fades,
            summary: Summary::default(),
            calls: Calls::of_functions(shows_inlined),
            spots: if fades { Spots::fading() } else { Spots::default() },
            wholes: Vec::new(),
        }
    }

    pub(super) fn snapshot(&self) -> Self {
        Self {
            summary: self.summary.clone(),
            calls: self.calls.clone(),
            spots: self.spots.clone(),
            wholes: self.wholes.clone(),
            ..*self
        }
    }

    /// The period of which a measure's percentages are shares.
    pub(super) fn whole(&self, measure: usize) -> u64 {
        self.wholes.get(measure).map_or(0, |whole| whole.period)
    }

    pub(super) fn add(&mut self, hit: Hit<'_>, is_wanted: bool, tables: &Tables) {
        // Faded counts are never shown. They tell when to forget, which a gap needs too.
        let fresh = Weight { period: hit.period.saturating_mul(FRESH), samples: FRESH };
        let weight = if self.fades { fresh } else { Weight::of(hit) };
        self.wholes.resize(self.wholes.len().max(hit.measure + 1), Weight::default());
        self.wholes[hit.measure] += weight;
        if is_wanted {
            self.calls.add(hit, weight, tables);
            self.spots.add(hit, weight, tables);
        }
    }

    pub(super) fn follow(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) {
        self.phase = Phase::Reading;
        self.calls.follow(item, wanted, tables);
    }

    pub(super) fn fade(&mut self, factor: f64) {
        self.wholes.iter_mut().for_each(|whole| *whole = whole.times(factor));
        self.calls.fade(factor, FADED);
        self.spots.fade(factor, FADED);
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use perfpipe_formats::named::{Frame, Location, Sample, Writer};
    use perfpipe_formats::{End, Event, Header};
    use perfpipe_profile::{Filter, Scan, Visitor};

    use super::*;

    /// Lets a half-life pass after each sample.
    struct Ageing(Profile);

    impl Visitor for Ageing {
        fn sample(&mut self, hit: Hit<'_>, tables: &Tables) -> io::Result<()> {
            self.0.add(hit, true, tables);
            self.0.fade(0.5);
            Ok(())
        }

        fn item(&mut self, item: Item<'_>, wanted: bool, tables: &Tables) -> io::Result<()> {
            self.0.follow(item, wanted, tables);
            Ok(())
        }
    }

    #[test]
    fn old_stacks_fade_and_are_forgotten_with_their_names() -> io::Result<()> {
        let header = Header { events: vec![Event::default()], ..Header::default() };
        let mut writer = Writer::new(Vec::new(), &header)?;
        for number in 0..500 {
            let frames = ["main".to_owned(), format!("f{number}")].map(|name| {
                let function = writer.string(&name).unwrap();
                let locations = vec![Location { function, ..Location::default() }];
                writer.frame(Frame { locations, ..Frame::default() }).unwrap()
            });
            let stack = writer.stack(0, &frames)?;
            writer.sample(&Sample { stack, period: 1, ..Sample::default() })?;
        }
        let (bytes, mut ageing) =
            (writer.finish(&End::default())?.0, Ageing(Profile::new(true, true)));
        Scan::new(&Filter::default()).read(bytes.as_slice(), &mut ageing).unwrap();
        let calls = &ageing.0.calls;
        let sums =
            calls.graph(0, |_| true).sums(calls.labels().len(), |label| Some(label as usize));
        let kept: Vec<_> =
            (0..).zip(sums).map(|(id, s)| (calls.names(id).1, s.total.period)).collect();
        let expected =
            [("main", 3840), ("f496", 256), ("f497", 512), ("f498", 1024), ("f499", 2048)];
        assert_eq!(kept, expected);
        Ok(())
    }
}
