//! Compares the means of one quantity over two sets of runs: Welch's test, and Fieller's interval
//! for the ratio, which still works when a mean is close to zero.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// Stands for "known exactly" among degrees of freedom.
const ENDLESS_FREEDOM: f64 = 1000.0;

/// The degrees of freedom at which half of the sampling error still bounds a measured variance.
const SAMPLING_FREEDOM: f64 = 4.0;

/// One quantity in each run of one side.
#[derive(Clone, Debug, Default)]
pub(super) struct Series {
    pub(super) values: Vec<f64>,
    /// The variance that one value would have from sampling alone.
    pub(super) sampling_variance: f64,
}

impl Series {
    pub(super) fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.values.len() as f64
    }

    fn freedom(&self) -> f64 {
        self.values.len() as f64 - 1.0
    }

    fn covariance(&self, other: &Self) -> f64 {
        let (mean, other_mean) = (self.mean(), other.mean());
        let products =
            self.values.iter().zip(&other.values).map(|(a, b)| (a - mean) * (b - other_mean));
        products.sum::<f64>() / self.freedom().max(1.0)
    }

    /// The variance of one value. A few runs can agree by luck, so sampling error bounds it from
    /// below. The bound gives way as runs add up, since a clock samples more evenly than dice do.
    fn variance(&self) -> f64 {
        let trust = SAMPLING_FREEDOM / (SAMPLING_FREEDOM + self.freedom());
        self.covariance(self).max(trust * self.sampling_variance)
    }

    /// The variance of the mean. A lone run is taken to vary as much, in proportion, as `other`.
    fn variance_of_mean(&self, other: &Self) -> f64 {
        if self.values.len() > 1 {
            return self.variance() / self.values.len() as f64;
        }
        let borrowed = other.covariance(other) * (self.mean() / other.mean()).powi(2);
        // `max` passes over the NaN that an empty other side gives.
        self.variance().max(borrowed)
    }
}

/// The two means, and how uncertain they are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub(super) base: f64,
    pub(super) new: f64,
    base_variance: f64,
    new_variance: f64,
    covariance: f64,
    freedom: f64,
}

impl Estimate {
    /// For runs that have nothing to do with each other.
    pub(super) fn independent([base, new]: &[Series; 2]) -> Self {
        let mut estimate = Self {
            base: base.mean(),
            new: new.mean(),
            base_variance: base.variance_of_mean(new),
            new_variance: new.variance_of_mean(base),
            covariance: 0.0,
            freedom: base.freedom() + new.freedom(),
        };
        if estimate.freedom == 0.0 {
            estimate.freedom = ENDLESS_FREEDOM;
        } else if base.freedom().min(new.freedom()) > 0.0 {
            let (a, b) = estimate.relative_variances();
            let welch = (a + b).powi(2) / (a * a / base.freedom() + b * b / new.freedom());
            estimate.freedom = if welch.is_finite() { welch } else { estimate.freedom };
        }
        estimate
    }

    /// For runs that took turns, so that the two of a pair met much the same machine.
    pub(super) fn paired(sides: &[Series; 2]) -> Self {
        let [base, new] = sides;
        let covariance = base.covariance(new) / base.values.len() as f64;
        let estimate = Self::independent(sides);
        // The two runs of a pair cannot share their sampling errors.
        let shared = |side: &Series| {
            let own =
                side.sampling_variance * SAMPLING_FREEDOM / (SAMPLING_FREEDOM + side.freedom());
            (side.variance() - own).max(0.0) / side.values.len() as f64
        };
        let covariance = covariance.min((shared(base) * shared(new)).sqrt());
        Self { covariance, freedom: base.freedom(), ..estimate }
    }

    /// The new mean against a fixed `ceiling` in place of the base.
    pub(super) fn against(ceiling: f64, new: &Series) -> Self {
        Self {
            base: ceiling,
            new: new.mean(),
            base_variance: 0.0,
            new_variance: new.variance() / new.values.len() as f64,
            covariance: 0.0,
            freedom: if new.freedom() > 0.0 { new.freedom() } else { ENDLESS_FREEDOM },
        }
    }

    /// The same with the variances multiplied by `factor`, and with each mean also uncertain by
    /// the fraction `noise`.
    pub(super) fn widened(self, factor: f64, noise: f64) -> Self {
        Self {
            base_variance: factor * self.base_variance + (noise * self.base).powi(2),
            new_variance: factor * self.new_variance + (noise * self.new).powi(2),
            ..self
        }
    }

    /// What `then` runs a side would give, if the means and spreads of the `now` runs held.
    pub(super) fn projected(self, now: [usize; 2], then: usize) -> Self {
        let [base, new] = now.map(|now| now as f64 / then as f64);
        let runs_per_freedom = if self.covariance == 0.0 { 2.0 } else { 1.0 };
        Self {
            base_variance: self.base_variance * base,
            new_variance: self.new_variance * new,
            covariance: self.covariance * base,
            freedom: runs_per_freedom * (then as f64 - 1.0),
            ..self
        }
    }

    /// New over base, which is infinite for something new and 1 for nothing at all.
    pub(super) fn ratio(&self) -> f64 {
        if self.new == self.base { 1.0 } else { self.new / self.base }
    }

    /// By how many standard errors the new mean exceeds `ratio` times the base.
    pub(super) fn excess(&self, ratio: f64) -> f64 {
        let difference = self.new - ratio * self.base;
        if difference == 0.0 { 0.0 } else { difference / self.variance_at(ratio).sqrt() }
    }

    /// The chance of so large an excess if the true ratio were `ratio`.
    pub(super) fn chance_above(&self, ratio: f64) -> f64 {
        self.tail(self.excess(ratio))
    }

    /// The chance of so large a shortfall if the true ratio were `ratio`.
    pub(super) fn chance_below(&self, ratio: f64) -> f64 {
        self.tail(-self.excess(ratio))
    }

    /// The ratios that a test with `risk` at each end cannot reject. The upper end is infinite if
    /// the base could be zero.
    pub(super) fn interval(&self, risk: f64) -> [f64; 2] {
        let squared = self.critical(risk).powi(2);
        let a = self.base.powi(2) - squared * self.base_variance;
        let b = self.base * self.new - squared * self.covariance;
        let c = self.new.powi(2) - squared * self.new_variance;
        let root = (b * b - a * c).max(0.0).sqrt();
        let low = if c > 0.0 { c / (b + root) } else { 0.0 };
        [low, if a > 0.0 { (b + root) / a } else { f64::INFINITY }]
    }

    /// Half the width of the interval for the difference of the means.
    pub(super) fn margin(&self, risk: f64) -> f64 {
        self.critical(risk) * self.variance_at(1.0).sqrt()
    }

    /// The same as a fraction of the means, by which two estimates of one change are ranked.
    pub(super) fn relative_margin(&self, risk: f64) -> f64 {
        let ratio = Some(self.ratio()).filter(|ratio| ratio.is_normal()).unwrap_or(1.0);
        self.critical(risk) * self.variance_at(ratio).sqrt() / self.new.max(ratio * self.base)
    }

    fn relative_variances(&self) -> (f64, f64) {
        let relative = |variance, mean: f64| if mean > 0.0 { variance / mean.powi(2) } else { 0.0 };
        (relative(self.base_variance, self.base), relative(self.new_variance, self.new))
    }

    fn variance_at(&self, ratio: f64) -> f64 {
        let variance =
            self.new_variance + ratio * (ratio * self.base_variance - 2.0 * self.covariance);
        variance.max(0.0)
    }

    fn tail(&self, errors: f64) -> f64 {
        match self.distribution() {
            Some(distribution) if !errors.is_nan() => distribution.sf(errors),
            _ => 1.0,
        }
    }

    fn critical(&self, risk: f64) -> f64 {
        self.distribution().map_or(f64::INFINITY, |t| -t.inverse_cdf(risk))
    }

    fn distribution(&self) -> Option<StudentsT> {
        StudentsT::new(0.0, 1.0, self.freedom.min(ENDLESS_FREEDOM)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sides(base: &[f64], new: &[f64], sampling_variance: f64) -> [Series; 2] {
        [base, new].map(|values| Series { values: values.to_vec(), sampling_variance })
    }

    #[test]
    fn the_test_agrees_with_a_table_of_students_t() {
        // Each mean has a variance of 1/2, and a table gives 2.306 for 8 degrees at 2.5%.
        let base = [98.0, 99.0, 100.0, 101.0, 102.0];
        let estimate = Estimate::independent(&sides(&base, &base.map(|x| x + 2.306), 0.0));
        assert!((estimate.excess(1.0) - 2.306).abs() < 1e-9);
        assert!((estimate.chance_above(1.0) - 0.025).abs() < 1e-4);
        assert!((estimate.margin(0.025) - 2.306).abs() < 1e-2);
    }

    #[test]
    fn the_interval_ends_where_the_test_rejects() {
        let estimate = Estimate::independent(&sides(&[9.0, 11.0, 10.5], &[14.0, 12.0, 15.0], 0.0));
        let [low, high] = estimate.interval(0.01);
        assert!((estimate.chance_above(low) - 0.01).abs() < 1e-6);
        assert!((estimate.chance_below(high) - 0.01).abs() < 1e-6);
    }

    #[test]
    fn runs_that_agree_by_luck_keep_their_sampling_error() {
        let estimate = Estimate::independent(&sides(&[3.0; 3], &[4.0; 3], 3.5));
        assert!(estimate.chance_above(1.0) > 0.1);
    }

    #[test]
    fn pairing_cancels_a_drifting_machine() {
        let base = [100.0, 150.0, 200.0, 120.0, 180.0];
        let sides = sides(&base, &[111.0, 164.0, 221.0, 131.0, 199.0], 1.0);
        assert!(Estimate::independent(&sides).chance_above(1.0) > 0.1);
        assert!(Estimate::paired(&sides).chance_above(1.0) < 0.01);
    }
}
