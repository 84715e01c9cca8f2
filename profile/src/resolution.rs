//! Finds a unit in which fractional or huge weights are whole numbers of a handy size.

use crate::{NodeId, Stacks};

/// A unit of ten to the power of minus this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolution(pub i32);

impl Resolution {
    /// As coarse as keeps every weight whole, within bounds on the total.
    pub fn of(all: &[&Stacks]) -> Self {
        /// Floating point, in which a picture's script counts, is exact up to about here.
        const MOST_UNITS: f64 = 1e15;
        /// Finer units than this could not be seen.
        const ENOUGH_UNITS: f64 = 1e7;
        let total: f64 = all.iter().map(|stacks| stacks.total()).sum();
        let mut resolution = Self(0);
        while total * resolution.factor() > MOST_UNITS {
            resolution.0 -= 1;
        }
        let mut weights = all.iter().flat_map(|stacks| stacks.entries()).peekable();
        while total * resolution.factor() < ENOUGH_UNITS && resolution.0 < f64::MAX_10_EXP {
            let is_whole = |(_, weight): &(NodeId, f64)| {
                let units = weight * resolution.factor();
                (units - units.round()).abs() <= units * 1e-12
            };
            while weights.next_if(is_whole).is_some() {}
            if weights.peek().is_none() {
                break;
            }
            resolution.0 += 1;
        }
        resolution
    }

    /// What weights are multiplied by.
    pub fn factor(self) -> f64 {
        10f64.powi(self.0)
    }
}
