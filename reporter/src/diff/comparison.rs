//! Compares the two sides, and finds the verdict on them as a whole.

use perfpipe_formats::text::suggestion;
use rustc_hash::FxHashMap;

use super::error::Error;
use super::functions::{self, Function, Presence};
use super::judge::Judge;
use super::limits::{Budget, Limits};
use super::matched::Matched;
use super::measure::{Design, Times};
use super::names::{is_called, stable};
use super::row::{Row, Subject};
use super::runs::{Quantity, Run, Runs, Schedule};
use super::verdict::Verdict;

/// The outcome of comparing the new runs with the base.
pub struct Comparison {
    pub(super) program: Row,
    /// `None` unless each run is the unfiltered recording of a whole command.
    pub(super) elapsed: Option<Row>,
    /// Why the runs cannot be trusted to show a regression, a line each.
    pub(super) doubts: Vec<String>,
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
        let elapsed: Option<Times> = all().map(|run| run.elapsed_ns.map(|ns| ns as f64)).collect();
        let doubts = doubts(&runs, limits);
        let stacks = Matched::new(&mut runs);
        let functions = functions::gather(&stacks, runs.sides.into_iter().flatten(), &design);
        check_budgets(limits, &functions, &quantity, elapsed.is_some())?;
        let judge = Judge::new(&design, &totals, limits, &functions);
        let (program, elapsed) = (judge.program(), elapsed.map(|times| judge.elapsed(&times)));
        let ranked = functions.into_iter().enumerate();
        let mut rows: Vec<_> = ranked.filter_map(|(rank, f)| judge.function(rank, f)).collect();
        follow_hosts(&mut rows);
        Ok(Self {
            program,
            elapsed,
            doubts,
            rows,
            stacks,
            design,
            schedule,
            quantity,
            limits: limits.clone(),
        })
    }

    /// The worst verdict on anything that the limits check, or on anything at all if they are
    /// none. It is [`Verdict::Improved`] only if the whole program is, and runs that cannot be
    /// trusted are inconclusive at best.
    pub fn verdict(&self) -> Verdict {
        let worst = self.checked().map(|row| row.verdict).max();
        let best = self.program.verdict.min(Verdict::Unchanged);
        let best = if self.doubts.is_empty() { best } else { Verdict::Inconclusive };
        worst.filter(|worst| *worst > Verdict::Unchanged).unwrap_or(best)
    }

    /// The runs a side that would settle an inconclusive comparison.
    pub(super) fn runs_needed(&self) -> Option<usize> {
        let most = self.checked().filter_map(|row| row.runs_needed).max();
        most.filter(|_| self.verdict() == Verdict::Inconclusive && self.doubts.is_empty())
    }

    /// The rows that decide the verdict. Elapsed time depends on whatever else the machine does, so
    /// it counts only if it has regressed.
    pub(super) fn checked(&self) -> impl Iterator<Item = &Row> {
        let checks_all = self.limits.growth_percent.is_some() || self.limits.budgets.is_empty();
        let elapsed = self.elapsed.iter().filter(|row| row.verdict == Verdict::Regressed);
        let rows = std::iter::once(&self.program).chain(elapsed).chain(&self.rows);
        rows.filter(move |row| checks_all || row.budget.is_some())
    }

    /// Whether a row's amounts are nanoseconds.
    pub(super) fn is_time(&self, row: &Row) -> bool {
        self.quantity.is_time() || row.subject == Subject::Elapsed
    }

    /// Sorts rows from the largest absolute growth down. Elapsed time comes last where the other
    /// rows are not time.
    pub(super) fn sort_by_growth(&self, rows: &mut [&Row]) {
        let growth = |row: &Row| match self.is_time(row) == self.quantity.is_time() {
            true => row.absolute.new - row.absolute.base,
            false => f64::NEG_INFINITY,
        };
        rows.sort_by(|a, b| growth(b).total_cmp(&growth(a)));
    }
}

/// A regression can hide in what was lost or has no stack.
fn doubts(runs: &Runs, limits: &Limits) -> Vec<String> {
    let mut doubts = Vec::new();
    for (side, runs) in ["base", "new"].into_iter().zip(&runs.sides) {
        let whole: f64 = runs.iter().flat_map(Run::stacks).map(|(_, own)| own).sum();
        let parts = [
            ("lost", runs.iter().map(|run| run.lost).sum::<f64>(), limits.max_lost_percent),
            ("unsampled", runs.iter().map(|run| run.unsampled).sum(), limits.max_unsampled_percent),
        ];
        for (flaw, part, limit) in parts {
            let share = (100.0 * part / whole).min(100.0);
            if share > limit {
                doubts.push(format!(
                    "{share:.1}% of the {side} runs is {flaw}, and --max-{flaw} is {limit}%"
                ));
            }
        }
    }
    doubts
}

/// Refuses a budget that applies to no row, since it could never fail.
fn check_budgets(
    limits: &Limits,
    all: &[Function],
    quantity: &Quantity,
    has_elapsed: bool,
) -> Result<(), Error> {
    let names = || all.iter().map(|function| function.name.as_str());
    for (wanted, budget) in &limits.budgets {
        let refusal = |cause| Err(Error::Budget(wanted.clone(), cause));
        if wanted == Row::ELAPSED && has_elapsed {
            continue;
        } else if wanted == Row::ELAPSED {
            return refusal("it needs unfiltered recordings of whole commands".to_owned());
        }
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
