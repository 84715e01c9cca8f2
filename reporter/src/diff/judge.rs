//! Measures and judges the whole program, its elapsed time and each function.

use super::estimate::Estimate;
use super::functions::Function;
use super::limits::{Budget, Limits};
use super::measure::{Design, Evidence, PROGRAM_RISK, Yardstick};
use super::names::{is_called, stable};
use super::row::{Row, Subject};
use super::verdict::{Rule, Verdict};

/// The chance, at each end, that the elapsed time is wrongly found to have changed.
const ELAPSED_RISK: f64 = 0.005;

/// The chance, at each end, that any function at all is wrongly found to have changed.
const FUNCTIONS_RISK: f64 = 0.025;

/// Each function's part of that risk follows its share of the program, between these bounds. A
/// crowd of small functions then costs a large one little of its power.
const CLAIMS: [f64; 2] = [0.005, 0.05];

/// What all rows are measured and judged by.
pub(super) struct Judge<'a> {
    design: &'a Design,
    totals: &'a [f64],
    limits: &'a Limits,
    yardstick: Yardstick<'a>,
    /// The floor as an amount, on each side.
    floors: [f64; 2],
    /// The claims of all functions on [`FUNCTIONS_RISK`], added up.
    claims: f64,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        design: &'a Design,
        totals: &'a [f64],
        limits: &'a Limits,
        all: &[Function],
    ) -> Self {
        let floors = design.means(totals).map(|total| total * limits.floor_percent / 100.0);
        // Chance can lift a function over the floor, so those just under it count as tests too.
        let is_tested = |function: &Function| {
            let is_small = is_under(floors.map(|floor| floor / 2.0), function);
            function.counted_in.is_none() && (!is_small || budget_of(limits, function).is_some())
        };
        let tested = || all.iter().enumerate().filter(|(_, function)| is_tested(function));
        let yardstick =
            Yardstick::new(design, totals, tested().map(|(rank, f)| (rank, f.times(design))));
        let mut judge = Self { design, totals, limits, yardstick, floors, claims: 0.0 };
        judge.claims = tested().map(|(_, function)| judge.claim(function)).sum();
        judge
    }

    fn claim(&self, function: &Function) -> f64 {
        let [least, most] = CLAIMS;
        let whole: f64 = self.design.means(self.totals).iter().sum();
        let share = function.means.iter().sum::<f64>() / whole;
        if budget_of(self.limits, function).is_some() { most } else { share.clamp(least, most) }
    }

    pub(super) fn program(&self) -> Row {
        let rule = Rule { limit: self.limits.growth(), floor: self.floors[0], risk: PROGRAM_RISK };
        let evidence = self.design.absolute(self.totals);
        let row = self.row(Function::default(), self.totals, evidence.measured, PROGRAM_RISK);
        self.judged(Row { subject: Subject::Program, ..row }, rule, evidence)
    }

    /// `times` has each run's elapsed nanoseconds.
    pub(super) fn elapsed(&self, times: &[f64]) -> Row {
        // A clock has no sampling error.
        let design = Design { quanta: vec![0.0; times.len()], ..*self.design };
        let budgets = self.limits.budgets.iter();
        let budget = budgets.rev().find(|(name, _)| name == Row::ELAPSED).map(|entry| entry.1);
        let absolute = design.absolute(times);
        let floor = design.means(times)[0] * self.limits.floor_percent / 100.0;
        let (limit, floor, evidence) = match budget {
            None => (self.limits.growth(), floor, absolute),
            Some(Budget::Growth(percent)) => (percent / 100.0, 0.0, absolute),
            Some(Budget::Time(time)) => (0.0, 0.0, design.against(time.as_nanos() as f64, times)),
        };
        let row = self.row(Function::default(), self.totals, absolute.measured, ELAPSED_RISK);
        let row = Row { subject: Subject::Elapsed, budget, ..row };
        let mut row = self.judged(row, Rule { limit, floor, risk: ELAPSED_RISK }, evidence);
        if let Some(Budget::Time(_)) = budget {
            row.verdict = row.verdict.max(Verdict::Unchanged);
        }
        row
    }

    /// `None` for a function that only calls others, and has no budget.
    pub(super) fn function(&self, rank: usize, function: Function) -> Option<Row> {
        let budget = budget_of(self.limits, &function);
        if function.means == [0.0; 2] && budget.is_none() {
            return None;
        }
        let claim = self.claim(&function);
        let risk = FUNCTIONS_RISK * claim / self.claims.max(claim);
        let times = function.times(self.design);
        let absolute = self.design.absolute(&times);
        let is_under_floor = budget.is_none() && is_under(self.floors, &function);
        let row = self.row(function, &times, absolute.measured, risk);
        let mut row = Row { budget, is_under_floor, ..row };
        let floor = if budget.is_some() { 0.0 } else { self.floors[0] };
        let mut rule = Rule { limit: self.limits.growth(), floor, risk };
        match budget {
            Some(Budget::Time(time)) => {
                let evidence = self.design.against(time.as_nanos() as f64, &times);
                let mut row = self.judged(row, Rule { limit: 0.0, ..rule }, evidence);
                row.verdict = row.verdict.max(Verdict::Unchanged);
                return Some(row);
            }
            _ if is_under_floor || row.function.counted_in.is_some() => return Some(row),
            Some(Budget::Growth(percent)) => rule.limit = percent / 100.0,
            None => {}
        }
        let margin = |evidence: &Evidence| evidence.cautious.relative_margin(risk);
        let corrected = self.yardstick.corrected(rank, &times);
        let Some(corrected) = corrected.filter(|c| margin(c) < margin(&absolute)) else {
            return Some(self.judged(row, rule, absolute));
        };
        row.corrected = Some(corrected.measured);
        Some(self.confirmed_by_clock(self.judged(row, rule, corrected)))
    }

    /// A function may only seem to move, because the yardstick moved the other way.
    fn confirmed_by_clock(&self, mut row: Row) -> Row {
        let has_grown = row.absolute.ratio() > 1.0;
        if row.verdict == Verdict::Regressed && !has_grown {
            row.verdict = Verdict::Inconclusive;
            row.runs_needed = Some(2 * self.design.runs[0].max(self.design.runs[1]));
        } else if row.verdict == Verdict::Improved && has_grown {
            row.verdict = Verdict::Unchanged;
        }
        row
    }

    fn row(&self, function: Function, times: &[f64], absolute: Estimate, risk: f64) -> Row {
        Row {
            subject: Subject::Function,
            function,
            absolute,
            share: self.design.share(times, self.totals),
            corrected: None,
            risk,
            budget: None,
            is_under_floor: false,
            verdict: Verdict::Unchanged,
            runs_needed: None,
        }
    }

    fn judged(&self, row: Row, rule: Rule, evidence: Evidence) -> Row {
        let verdict = rule.judge(evidence);
        let runs_needed = (verdict == Verdict::Inconclusive)
            .then(|| rule.runs_needed(evidence, self.design.runs));
        Row { verdict, runs_needed, ..row }
    }
}

fn is_under(floors: [f64; 2], function: &Function) -> bool {
    (0..2).all(|side| function.means[side] == 0.0 || function.means[side] < floors[side])
}

fn budget_of(limits: &Limits, function: &Function) -> Option<Budget> {
    let mut budgets = limits.budgets.iter().rev();
    budgets.find(|(name, _)| is_called(&function.name, &stable(name))).map(|(_, budget)| *budget)
}
