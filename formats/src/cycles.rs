//! Turns processor cycles into time, at the clock speed that the samples themselves show.
//!
//! A sample's period is the cycles since the sample before it. If both are of one thread on one
//! CPU, and the thread ran all the while, the time between them gives the clock speed. A sleep in
//! between only makes the clock look slower, so the faster of the recent intervals are believed.
//! This needs no totals and no later record, so it serves perf.data, rotated parts and live input.

use rustc_hash::FxHashMap;

/// The speed, in cycles a nanosecond, that is assumed until one interval has been measured.
pub const ASSUMED_GIGAHERTZ: f64 = 3.0;
/// An interval that gives a speed outside this range was interrupted, or is out of order.
const PLAUSIBLE_GIGAHERTZ: std::ops::RangeInclusive<f64> = 0.2..=8.0;
/// In a shorter period, the sampling interrupt takes a large part of the interval.
const LEAST_MEASURED_CYCLES: u64 = 10_000;
/// The speed follows this many of the latest intervals, since it changes with the load.
const RECENT_INTERVALS: usize = 16;
/// An interval that is at most this much longer than expected is taken as it was measured.
const TOLERANCE: f64 = 1.25;
/// Bounds the threads that are remembered in a recording without CPU numbers.
const MOST_THREADS: usize = 1 << 16;

/// Converts the periods of one event that counts cycles. Give it the samples in order of time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CycleClock {
    /// The thread and the time of the latest sample, by CPU or else by thread.
    latest: FxHashMap<Counter, (u32, u64)>,
    /// The speeds of the latest intervals, oldest first.
    recent: Vec<f64>,
    gigahertz: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Counter {
    OfCpu(u32),
    OfThread(u32),
}

impl CycleClock {
    /// The nanoseconds that a sample of `cycles` stands for.
    pub fn time_ns(&mut self, tid: u32, cpu: Option<u32>, time_ns: u64, cycles: u64) -> u64 {
        if self.latest.len() >= MOST_THREADS {
            self.latest.clear();
        }
        let counter = cpu.map_or(Counter::OfThread(tid), Counter::OfCpu);
        let before = self.latest.insert(counter, (tid, time_ns)).filter(|before| before.0 == tid);
        let interval_ns = before.map(|(_, before_ns)| time_ns.saturating_sub(before_ns) as f64);
        let is_plausible = |ns: &f64| PLAUSIBLE_GIGAHERTZ.contains(&(cycles as f64 / ns));
        let interval_ns = interval_ns.filter(|_| cycles >= LEAST_MEASURED_CYCLES);
        let interval_ns = interval_ns.filter(is_plausible);
        if let Some(ns) = interval_ns {
            self.add_speed(cycles as f64 / ns);
        }
        let expected_ns = cycles as f64 / self.gigahertz();
        interval_ns.filter(|ns| *ns <= TOLERANCE * expected_ns).unwrap_or(expected_ns).round()
            as u64
    }

    /// Notes that a thread left a CPU, so that the interval up to its next sample is not measured.
    pub fn switch_out(&mut self, tid: u32, cpu: u32) {
        self.latest.remove(&Counter::OfCpu(cpu));
        self.latest.remove(&Counter::OfThread(tid));
    }

    /// The recent speed, in cycles a nanosecond.
    pub fn gigahertz(&self) -> f64 {
        self.gigahertz.unwrap_or(ASSUMED_GIGAHERTZ)
    }

    /// Takes the upper quartile of the recent speeds.
    fn add_speed(&mut self, gigahertz: f64) {
        if self.recent.len() == RECENT_INTERVALS {
            self.recent.remove(0);
        }
        self.recent.push(gigahertz);
        let mut speeds = [0.0; RECENT_INTERVALS];
        let speeds = &mut speeds[..self.recent.len()];
        speeds.copy_from_slice(&self.recent);
        let (_, quartile, _) = speeds.select_nth_unstable_by(speeds.len() * 3 / 4, f64::total_cmp);
        self.gigahertz = Some(*quartile);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time of samples of one thread, each given as the interval before it and its cycles.
    fn total_ns(clock: &mut CycleClock, samples: impl IntoIterator<Item = (u64, u64)>) -> u64 {
        let mut now_ns = 0;
        let convert = |(interval_ns, cycles)| {
            now_ns += interval_ns;
            clock.time_ns(7, Some(0), now_ns, cycles)
        };
        samples.into_iter().map(convert).sum()
    }

    #[test]
    fn the_first_tiny_periods_of_a_thread_are_next_to_no_time() {
        let ramp = [1, 1, 11, 318].map(|cycles| (4_000, cycles));
        assert!(total_ns(&mut CycleClock::default(), ramp) < 200);
    }

    #[test]
    fn a_clock_that_speeds_up_is_followed() {
        let samples = [[(1_000_000, 1_500_000); 100], [(1_000_000, 4_000_000); 100]].concat();
        // Only the first sample has no interval.
        assert_eq!(total_ns(&mut CycleClock::default(), samples), 199_500_000);
    }

    #[test]
    fn sleep_between_samples_is_not_cpu_time() {
        let samples = [1_000_000, 1_000_000, 3_000_000, 500_000_000].map(|ns| (ns, 2_000_000));
        let total_ns = total_ns(&mut CycleClock::default(), samples.repeat(25));
        assert!(total_ns.abs_diff(100_000_000) < 1_000_000, "{total_ns}");
    }

    #[test]
    fn an_interval_with_a_context_switch_gives_no_speed() {
        let mut clock = CycleClock::default();
        total_ns(&mut clock, [(1_000_000, 2_000_000); 2]);
        for sample in 1..100 {
            clock.switch_out(7, 0);
            assert_eq!(clock.time_ns(7, Some(0), sample * 5_000_000, 2_000_000), 1_000_000);
        }
    }
}
