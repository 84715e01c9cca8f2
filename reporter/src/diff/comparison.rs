//! Measures and judges the whole program and each function.

use perfpipe_formats::text::suggestion;
use rustc_hash::FxHashMap;

use super::estimate::Estimate;
use super::functions::{self, Function, Presence};
use super::matched::Matched;
use super::measure::{Design, Evidence, PROGRAM_RISK, Times, Yardstick};
use super::names::{is_called, stable};
use super::runs::{Quantity, Schedule};
use super::verdict::Rule;
use super::{Budget, Error, Limits, Runs, Verdict};

/// The chance, at each end, that any function at all is wrongly found to have changed.
const FUNCTIONS_RISK: f64 = 0.025;

/// Each function's part of that risk follows its share of the program, between these bounds. A
/// crowd of small functions then costs a large one little of its power.
const CLAIMS: [f64; 2] = [0.005, 0.05];

/// The findings on one function, or on the whole program.
#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) function: Function,
    pub(super) absolute: Estimate,
    pub(super) share: Estimate,
    /// The change at a constant machine speed, if the verdict rests on that.
    pub(super) corrected: Option<Estimate>,
    /// The risk at each end of its intervals.
    pub(super) risk: f64,
    pub(super) budget: Option<Budget>,
    pub(super) is_under_floor: bool,
    pub(super) verdict: Verdict,
    pub(super) runs_needed: Option<usize>,
}

/// The outcome of comparing the new runs with the base.
pub struct Comparison {
    pub(super) program: Row,
    /// From the largest function down.
    pub(super) rows: Vec<Row>,
    pub(super) stacks: Matched,
    pub(super) design: Design,
    pub(super) schedule: Schedule,
    pub(super) quantity: Quantity,
    pub(super) limits: Limits,
}

impl Comparison {
    /// Compares the two sides of `runs`.
    pub fn new(mut runs: Runs, limits: &Limits) -> Result<Self, Error> {
        let has_both = runs.sides.iter().all(|side| !side.is_empty());
        let quantity = runs.quantity.take().filter(|_| has_both).ok_or(Error::EmptySide)?;
        let schedule = runs.schedule();
        let all = || runs.sides.iter().flatten();
        let design = Design {
            runs: runs.sides.each_ref().map(Vec::len),
            is_paired: schedule == Schedule::InTurns,
            quanta: all().map(|run| run.quantum).collect(),
        };
        let totals: Times = all().map(|run| run.stacks().map(|(_, own)| own).sum()).collect();
        let (stacks, nodes) = Matched::new(&runs);
        let functions =
            functions::gather(&stacks, &nodes, runs.sides.into_iter().flatten(), &design);
        check_budgets(limits, &functions, &quantity)?;
        let judge = Judge::new(&design, &totals, limits, &functions);
        let program = judge.program();
        let ranked = functions.into_iter().enumerate();
        let mut rows: Vec<_> = ranked.filter_map(|(rank, f)| judge.function(rank, f)).collect();
        follow_hosts(&mut rows);
        Ok(Self { program, rows, stacks, design, schedule, quantity, limits: limits.clone() })
    }

    /// The worst verdict on anything that the limits check, or on anything at all if they are
    /// none. It is [`Verdict::Improved`] only if the whole program is.
    pub fn verdict(&self) -> Verdict {
        let worst = self.checked().map(|row| row.verdict).max();
        let best = self.program.verdict.min(Verdict::Unchanged);
        worst.filter(|worst| *worst > Verdict::Unchanged).unwrap_or(best)
    }

    /// The runs a side that would settle an inconclusive comparison.
    pub(super) fn runs_needed(&self) -> Option<usize> {
        let most = self.checked().filter_map(|row| row.runs_needed).max();
        most.filter(|_| self.verdict() == Verdict::Inconclusive)
    }

    /// The rows that decide the verdict.
    pub(super) fn checked(&self) -> impl Iterator<Item = &Row> {
        let checks_all = self.limits.growth_percent.is_some() || self.limits.budgets.is_empty();
        let rows = std::iter::once(&self.program).chain(&self.rows);
        rows.filter(move |row| checks_all || row.budget.is_some())
    }
}

/// What all rows are measured and judged by.
struct Judge<'a> {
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
    fn new(design: &'a Design, totals: &'a [f64], limits: &'a Limits, all: &[Function]) -> Self {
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

    fn program(&self) -> Row {
        let rule = Rule { limit: self.limits.growth(), floor: self.floors[0], risk: PROGRAM_RISK };
        let evidence = self.design.absolute(self.totals);
        let row = self.row(Function::default(), self.totals, evidence.measured, PROGRAM_RISK);
        self.judged(row, rule, evidence)
    }

    /// `None` for a function that only calls others, and has no budget.
    fn function(&self, rank: usize, function: Function) -> Option<Row> {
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

/// A budget that nothing is held to would pass for ever.
fn check_budgets(limits: &Limits, all: &[Function], quantity: &Quantity) -> Result<(), Error> {
    let names = || all.iter().map(|function| function.name.as_str());
    for (wanted, budget) in &limits.budgets {
        let refusal = |cause| Err(Error::Budget(wanted.clone(), cause));
        if matches!(budget, Budget::Time(_)) && !quantity.is_time() {
            return refusal(format!(
                "the runs measure {quantity}, not time: give a percentage, or record -e cpu-clock"
            ));
        }
        if !names().any(|name| is_called(name, &stable(wanted))) {
            return refusal(format!("no run has that function; {}", suggestion(wanted, names())));
        }
        let mut meant = all.iter().filter(|function| is_called(&function.name, &stable(wanted)));
        if let Some(host) = meant.find_map(|function| function.counted_in.as_ref())
            && matches!(budget, Budget::Growth(_))
            && limits.growth_percent.is_none()
        {
            return refusal(format!(
                "it is on one side only, and counted in {host}: give that the budget, or use --fail-above"
            ));
        }
    }
    Ok(())
}

/// A new function that is counted in its caller shares the blame; a vanished one, the credit.
fn follow_hosts(rows: &mut [Row]) {
    let hosts = rows.iter().filter(|row| !row.function.includes.is_empty());
    let hosts: FxHashMap<_, _> =
        hosts.map(|row| (row.function.name.clone(), row.verdict)).collect();
    for row in
        rows.iter_mut().filter(|row| !row.is_under_floor && row.verdict == Verdict::Unchanged)
    {
        let host = row.function.counted_in.as_ref().and_then(|host| hosts.get(host));
        if let (Presence::New, Some(&verdict @ Verdict::Regressed))
        | (Presence::Vanished, Some(&verdict @ Verdict::Improved)) =
            (row.function.presence, host)
        {
            row.verdict = verdict;
        }
    }
}
