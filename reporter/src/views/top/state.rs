//! What the browser shows, and what each key does to that.

use perfpipe_profile::Measure;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::TopOptions;
use super::lines::{Choices, Line};
use super::profile::Profile;
use crate::table::{Format, Table};
use crate::views::Coverage;
use crate::views::annotate::Annotation;
use crate::views::calls::{Direction, Graph};

/// What a key asks of the browser beyond a new picture.
pub(super) enum Reaction {
    None,
    Resume,
    Repaint,
    Suspend,
    Quit,
}

pub(super) enum Mode {
    List,
    Search,
    /// An annotation, and its first visible line.
    Annotation(Table, usize),
}

pub(super) struct State {
    pub(super) options: TopOptions,
    pub(super) profile: Profile,
    pub(super) choices: Choices,
    pub(super) lines: Vec<Line>,
    pub(super) mode: Mode,
    pub(super) is_paused: bool,
    /// The answer to the last key, if that could not be obeyed.
    pub(super) complaint: Option<String>,
    pub(super) selected: usize,
    /// The first visible line, and how many are visible.
    pub(super) first: usize,
    pub(super) page: usize,
    /// The measure that the user has switched to.
    chosen: Option<usize>,
    graph: Graph,
}

impl State {
    pub(super) fn new(profile: Profile, options: TopOptions) -> Self {
        let mut state = Self {
            choices: Choices { hides_kernel: options.hide_kernel, ..Choices::default() },
            graph: profile.calls.graph(0, |_| true),
            options,
            profile,
            lines: Vec::new(),
            mode: Mode::List,
            is_paused: false,
            complaint: None,
            selected: 0,
            first: 0,
            page: 1,
            chosen: None,
        };
        state.weigh();
        state
    }

    pub(super) fn show(&mut self, profile: Profile) {
        self.profile = profile;
        self.weigh();
    }

    /// The measure on show, with its index.
    pub(super) fn measure(&self) -> Option<(usize, &Measure)> {
        let index = self.chosen.or(self.profile.summary.main_measure())?;
        Some((index, self.profile.summary.measures.get(index)?))
    }

    pub(super) fn coverage(&self) -> Coverage {
        let shown = self.measure().map_or(0, |(_, measure)| measure.shown_samples);
        Coverage::showing(&self.profile.summary, shown)
    }

    fn weigh(&mut self) {
        let index = self.measure().map_or(usize::MAX, |(index, _)| index);
        self.graph = self.profile.calls.graph(index, |_| true);
        self.list();
    }

    /// The selection follows its line, unless it rests at the top.
    fn list(&mut self) {
        let selected = self.lines.get(self.selected).map(|line| line.id);
        let selected =
            selected.filter(|id| self.selected > 0 || self.choices.open.contains_key(id));
        self.lines = self.choices.lines(&self.profile.calls, &self.graph);
        let moved = self.lines.iter().position(|line| Some(line.id) == selected);
        self.selected = moved.unwrap_or(self.selected.min(self.lines.len().saturating_sub(1)));
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Reaction {
        self.complaint = None;
        match (key.modifiers.contains(KeyModifiers::CONTROL), key.code, &mut self.mode) {
            (true, KeyCode::Char('c'), _) => return Reaction::Quit,
            (true, KeyCode::Char('z'), _) => return Reaction::Suspend,
            (true, KeyCode::Char('l'), _) => return Reaction::Repaint,
            (true, ..) => {}
            (_, code, Mode::List) => return self.press_in_list(code),
            (_, code, Mode::Search) => self.press_in_search(code),
            (_, KeyCode::Esc | KeyCode::Left | KeyCode::Char('q' | 'a'), _) => {
                self.mode = Mode::List
            }
            (_, code, Mode::Annotation(_, first)) => *first = moved(*first, code, self.page),
        }
        Reaction::None
    }

    fn press_in_list(&mut self, code: KeyCode) -> Reaction {
        match code {
            KeyCode::Char('q') => return Reaction::Quit,
            KeyCode::Char('p' | ' ') => {
                self.is_paused = !self.is_paused;
                return if self.is_paused { Reaction::None } else { Reaction::Resume };
            }
            KeyCode::Char('/') => self.mode = Mode::Search,
            KeyCode::Esc => self.choices.search.clear(),
            KeyCode::Char('s') => {
                (self.choices.order, self.selected) = (self.choices.order.next(), 0);
                self.lines.clear();
            }
            KeyCode::Char('K') => self.choices.hides_kernel ^= true,
            KeyCode::Char('e') | KeyCode::Tab => self.next_measure(),
            KeyCode::Char('a') => self.annotate(),
            KeyCode::Enter => self.toggle(Direction::Callees),
            KeyCode::Char('c') => self.toggle(Direction::Callers),
            KeyCode::Right => self.descend(),
            KeyCode::Left => self.ascend(),
            _ => {
                let last = self.lines.len().saturating_sub(1);
                self.selected = moved(self.selected, code, self.page).min(last);
                return Reaction::None;
            }
        }
        self.list();
        Reaction::None
    }

    fn press_in_search(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(c) => self.choices.search.push(c),
            KeyCode::Backspace => drop(self.choices.search.pop()),
            KeyCode::Esc => (self.choices.search, self.mode) = (String::new(), Mode::List),
            _ => self.mode = Mode::List,
        }
        self.selected = 0;
        self.list();
    }

    fn next_measure(&mut self) {
        let (measures, current) =
            (&self.profile.summary.measures, self.measure().map_or(0, |m| m.0));
        let mut others = (current + 1..measures.len()).chain(0..current);
        match others.find(|&index| measures[index].shown_period > 0) {
            Some(next) => self.chosen = Some(next),
            None => self.complaint = Some("No other event has samples.".to_owned()),
        }
        self.weigh();
    }

    fn toggle(&mut self, direction: Direction) {
        let Some(line) = self.lines.get(self.selected) else { return };
        let direction = line.direction.unwrap_or(direction);
        if self.choices.open.insert(line.id, direction) == Some(direction) {
            self.choices.open.remove(&line.id);
        }
    }

    /// Opens the selected line, or steps into it.
    fn descend(&mut self) {
        let Some(line) = self.lines.get(self.selected) else { return };
        if !self.choices.open.contains_key(&line.id) {
            self.toggle(Direction::Callees);
        } else if self.lines.get(self.selected + 1).is_some_and(|next| next.depth > line.depth) {
            self.selected += 1;
        }
    }

    /// Closes the selected line, or steps out of its tree.
    fn ascend(&mut self) {
        let Some(line) = self.lines.get(self.selected) else { return };
        if self.choices.open.remove(&line.id).is_none() {
            let above = self.lines[..self.selected].iter().rposition(|up| up.depth < line.depth);
            self.selected = above.unwrap_or(self.selected);
        }
    }

    fn annotate(&mut self) {
        let Some((line, (index, measure))) = self.lines.get(self.selected).zip(self.measure())
        else {
            return;
        };
        let Profile { calls, spots, .. } = &self.profile;
        let annotation = Annotation::new(spots, index, |m, f| (m, f) == calls.names(line.label));
        let whole = (measure, self.profile.whole(index));
        match annotation.table(whole, &self.options.annotate, Format::Text, Table::new) {
            Ok(table) => self.mode = Mode::Annotation(table, 0),
            Err(error) => self.complaint = Some(error.to_string()),
        }
    }
}

/// Where a key moves from `line`. The caller keeps the result within its lines.
fn moved(line: usize, code: KeyCode, page: usize) -> usize {
    match code {
        KeyCode::Up | KeyCode::Char('k') => line.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => line.saturating_add(1),
        KeyCode::PageUp => line.saturating_sub(page),
        KeyCode::PageDown => line.saturating_add(page),
        KeyCode::Home | KeyCode::Char('g') => 0,
        KeyCode::End | KeyCode::Char('G') => usize::MAX,
        _ => line,
    }
}
