//! Draws the browser.

use perfpipe_formats::text::printable;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span, Text};
use unicode_width::UnicodeWidthStr;

use super::lines;
use super::profile::Phase;
use super::state::{Mode, State};
use crate::table::{self, Heat, Table, fit, fit_function};
use crate::views::calls::{Code, Direction};
use crate::views::view::percent;

const LIST_KEYS: &str =
    "q quit  / find  s sort  ⏎ callees  c callers  a annotate  e event  K kernel  p pause";
const SHORT_LIST_KEYS: &str =
    "q quit / find s sort ⏎ callees c callers a annotate e event K kernel p pause";
const ANNOTATION_KEYS: &str = "q back  ↑ ↓ PgUp PgDn scroll";
/// The two percentages and the gaps after them.
const SHARES_WIDTH: usize = 18;

pub(super) fn draw(frame: &mut Frame<'_>, state: &mut State) {
    let rows = [1, 1].map(Constraint::Length);
    let [ledger, status, body, footer] =
        Layout::vertical([rows[0], rows[1], Constraint::Fill(1), rows[0]]).areas(frame.area());
    frame.render_widget(state.coverage().to_string(), ledger);
    frame.render_widget(printable(&status_text(state)).bold(), status);
    let keys = match (&state.complaint, &state.mode) {
        (Some(complaint), _) => complaint.clone(),
        (_, Mode::List) if LIST_KEYS.width() <= footer.width.into() => LIST_KEYS.to_owned(),
        (_, Mode::List) => SHORT_LIST_KEYS.to_owned(),
        (_, Mode::Search) => format!("Find: {}█", state.choices.search),
        (_, Mode::Annotation(..)) => ANNOTATION_KEYS.to_owned(),
    };
    frame.render_widget(Line::from(printable(&keys)).reversed(), footer);
    state.page = usize::from(body.height).saturating_sub(1).max(1);
    let text = match &mut state.mode {
        Mode::Annotation(table, first) => annotation(table, first, body),
        _ => list(state, body.width.into()),
    };
    frame.render_widget(text, body);
}

fn status_text(state: &State) -> String {
    let (choices, summary) = (&state.choices, &state.profile.summary);
    let phase = match state.profile.phase {
        _ if state.is_paused => "paused",
        Phase::Ended if summary.ledger.cut.is_some() => "cut off",
        Phase::Ended => "complete",
        _ if state.profile.fades => "live",
        _ => "reading",
    };
    let event = state.measure().map(|(_, measure)| measure.name());
    let kernel = choices.hides_kernel.then(|| "kernel hidden".to_owned());
    let search = (!choices.search.is_empty()).then(|| format!("matching {}", choices.search));
    let fixed = [phase.to_owned(), format!("by {}", choices.order.name())];
    let parts = event.into_iter().chain(fixed).chain(kernel).chain(search);
    parts.chain(summary.unmatched.first().cloned()).collect::<Vec<_>>().join(" · ")
}

fn annotation(table: &Table, first: &mut usize, area: Rect) -> Text<'static> {
    let (mut bytes, width) = (Vec::new(), Some(area.width.into()));
    // Writing to memory cannot fail.
    let _ = table.write(&mut bytes, table::Style { width, ..table::Style::default() });
    let text = String::from_utf8_lossy(&bytes);
    *first = text.lines().count().saturating_sub(area.height.into()).min(*first);
    text.lines().skip(*first).take(area.height.into()).map(str::to_owned).collect()
}

fn list(state: &mut State, width: usize) -> Text<'static> {
    let State { selected, page, .. } = *state;
    let last_page = state.lines.len().saturating_sub(page);
    state.first = state.first.min(last_page).clamp((selected + 1).saturating_sub(page), selected);
    let module_width = (width.saturating_sub(SHARES_WIDTH) / 4).min(24);
    let titles =
        format!("   Self    Total  {:module_width$}  Function", fit("Module", module_width));
    let visible = state.lines.iter().enumerate().skip(state.first).take(page);
    let lines = visible.map(|(index, line)| {
        let is_selected = index == selected;
        let line =
            list_line(state, line, (module_width, width), state.options.color && !is_selected);
        if is_selected { line.reversed() } else { line }
    });
    [Line::from(titles).underlined()].into_iter().chain(lines).collect()
}

fn list_line(
    state: &State,
    line: &lines::Line,
    (module_width, width): (usize, usize),
    has_color: bool,
) -> Line<'static> {
    let calls = &state.profile.calls;
    let whole = state.measure().map_or(0, |(index, _)| state.profile.whole(index));
    let share = |period| {
        let share = percent(period, whole);
        let style = match Heat::of(share).filter(|_| has_color) {
            Some(Heat::Hot) => Style::new().red(),
            Some(Heat::Warm) => Style::new().green(),
            None => Style::new(),
        };
        Span::styled(format!("{share:6.2}%  "), style)
    };
    let (module, function) = calls.names(line.label);
    let is_caller = line.direction == Some(Direction::Callers);
    let mark = match calls.labels()[line.label as usize].code {
        Code::Kernel => "[k] ",
        Code::User => "[.] ",
        Code::Guest | Code::None => "",
    };
    let arrow = if is_caller { "← " } else { "" };
    let lead = format!("{}{arrow}{mark}", line.guide);
    let module = fit(&printable(module), module_width).into_owned();
    let padding = " ".repeat(module_width.saturating_sub(module.width()) + 2);
    let name = fit_function(&lead, function, width.saturating_sub(SHARES_WIDTH + module_width + 2));
    let own =
        if is_caller { " ".repeat(SHARES_WIDTH / 2).into() } else { share(line.sums.own.period) };
    Line::from(vec![own, share(line.sums.total.period), format!("{module}{padding}{name}").into()])
}
