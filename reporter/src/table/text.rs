//! Writes a table as aligned text, within a terminal's width.

use std::borrow::Cow;
use std::io::{self, Write};

use perfpipe_formats::text::printable;
use perfpipe_profile::fit_name;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::cell::bar;
use super::{Cell, Need, Style, Table};

const GAP: usize = 2;
const BAR_WIDTH: usize = 30;
/// Without a width to fit, longer text overflows its column rather than widening every row.
const WIDEST_PADDING: usize = 48;
/// Optional columns are dropped before text gets narrower than this.
const READABLE: usize = 22;
const NARROWEST: usize = 4;

/// How much attention a share deserves.
pub(crate) enum Heat {
    Hot,
    Warm,
}

impl Heat {
    pub(crate) fn of(percent: f64) -> Option<Self> {
        match percent {
            5.0.. => Some(Self::Hot),
            0.5.. => Some(Self::Warm),
            _ => None,
        }
    }
}

/// A column as it is drawn.
struct Slot<'a> {
    index: usize,
    title: Cow<'a, str>,
    width: usize,
    is_numeric: bool,
    /// The width that it keeps while optional columns remain.
    readable: usize,
}

pub(super) fn write(table: &Table, output: &mut impl Write, style: Style) -> io::Result<()> {
    write_lines(&table.above, output, style)?;
    let slots = lay_out(table, style.width);
    if !slots.is_empty() {
        if !table.above.is_empty() {
            writeln!(output)?;
        }
        if slots.iter().any(|slot| !slot.title.is_empty()) {
            let titles = slots.iter().map(|slot| (Cow::from(&*slot.title), "1"));
            write_row(&slots, titles, output, style)?;
        }
        for row in &table.rows {
            let cells = slots.iter().map(|slot| drawn(&row[slot.index], slot.width, style));
            write_row(&slots, cells, output, style)?;
        }
    }
    let below: Vec<_> =
        note_on_dropped(table, &slots).into_iter().chain(table.below.clone()).collect();
    let has_written = !slots.is_empty() || !table.above.is_empty();
    if has_written && !below.is_empty() {
        writeln!(output)?;
    }
    write_lines(&below, output, style)
}

fn note_on_dropped(table: &Table, slots: &[Slot]) -> Option<String> {
    let is_dropped = |(index, title): &(usize, &str)| {
        !title.is_empty() && slots.iter().all(|slot| slot.index != *index)
    };
    let titles: Vec<_> = table.titled().filter(is_dropped).map(|(_, title)| title).collect();
    (!titles.is_empty()).then(|| format!("No room for: {}.", titles.join(", ")))
}

fn lay_out(table: &Table, limit: Option<usize>) -> Vec<Slot<'_>> {
    let mut slots: Vec<_> = table.titled().map(|(at, title)| measure(table, at, title)).collect();
    let Some(limit) = limit else {
        let texts = slots.iter_mut().filter(|slot| !slot.is_numeric);
        texts.for_each(|slot| slot.width = slot.width.min(WIDEST_PADDING));
        return slots;
    };
    let need = |slot: &Slot| table.columns[slot.index].need;
    while slots.iter().map(|slot| slot.readable + GAP).sum::<usize>() > limit + GAP
        && let Some((place, slot)) = slots.iter().enumerate().max_by_key(|(_, slot)| need(slot))
        && need(slot) != Need::Required
    {
        slots.remove(place);
    }
    slots.iter_mut().for_each(|slot| slot.width = slot.width.min(limit.max(slot.readable)));
    let needed: usize = slots.iter().map(|slot| slot.width + GAP).sum();
    for _ in limit + GAP..needed {
        let texts = slots.iter_mut().filter(|slot| !slot.is_numeric && slot.width > NARROWEST);
        // The last column names the row, so it gets twice the room of the others.
        let last = table.columns.iter().rposition(|column| column.title.is_some());
        let excess = |slot: &Slot| {
            (slot.width > slot.readable, slot.width << usize::from(Some(slot.index) != last))
        };
        let Some(widest) = texts.max_by_key(|slot| excess(slot)) else { break };
        widest.width -= 1;
    }
    slots
}

fn measure<'a>(table: &Table, index: usize, title: &'a str) -> Slot<'a> {
    let cells = table.rows.iter().map(|row| &row[index]);
    let has_bars = cells.clone().any(|cell| matches!(cell, Cell::Bar(_)));
    let (title, is_numeric) = (printable(title), table.is_numeric(index));
    let width = cells.map(|cell| cell.display().width()).fold(title.width(), usize::max);
    let (width, readable) = match (has_bars, is_numeric) {
        (true, _) => (BAR_WIDTH, BAR_WIDTH / 3),
        (_, true) => (width, width),
        _ => (width, width.min(READABLE)),
    };
    Slot { index, title, width, is_numeric, readable }
}

/// A cell's text, and its colour as the parameter of an SGR sequence.
fn drawn(cell: &Cell, width: usize, style: Style) -> (Cow<'_, str>, &'static str) {
    match *cell {
        Cell::Function { ref lead, ref name } if style.width.is_some() => {
            (fit_function(lead, name, width).into(), "")
        }
        Cell::Bar(fraction) => (bar(fraction, width).into(), "36"),
        Cell::Percent(share) => match Heat::of(share) {
            Some(Heat::Hot) => (cell.display(), "31"),
            Some(Heat::Warm) => (cell.display(), "32"),
            None => (cell.display(), ""),
        },
        _ => (cell.display(), ""),
    }
}

fn write_row<'a>(
    slots: &[Slot],
    cells: impl Iterator<Item = (Cow<'a, str>, &'static str)>,
    output: &mut impl Write,
    style: Style,
) -> io::Result<()> {
    // Spaces are owed until something follows them, so that no line ends in one.
    let mut owed = 0;
    for (slot, (text, color)) in slots.iter().zip(cells) {
        let text = if style.width.is_some() { fit(&text, slot.width) } else { Cow::from(&*text) };
        let padding = slot.width.saturating_sub(text.width());
        let (before, after) = if slot.is_numeric { (padding, 0) } else { (0, padding) };
        owed += before;
        if !text.is_empty() {
            output.write_all(" ".repeat(std::mem::take(&mut owed)).as_bytes())?;
            match style.color && !color.is_empty() {
                true => write!(output, "\x1b[{color}m{text}\x1b[0m")?,
                false => output.write_all(text.as_bytes())?,
            }
        }
        owed += after + GAP;
    }
    writeln!(output)
}

/// Writes prose, broken between words where it is too wide.
fn write_lines(lines: &[String], output: &mut impl Write, style: Style) -> io::Result<()> {
    let limit = style.width.unwrap_or(usize::MAX);
    for line in lines {
        let mut used = 0;
        for (number, word) in printable(line).split(' ').enumerate() {
            let word = fit(word, limit.saturating_sub(GAP));
            let separator = match number {
                0 => "",
                _ if used + 1 + word.width() <= limit => " ",
                _ => "\n  ",
            };
            used = if separator.len() > 1 { GAP } else { used + separator.len() } + word.width();
            write!(output, "{separator}{word}")?;
        }
        writeln!(output)?;
    }
    Ok(())
}

/// A function's name after `lead`, within `width` columns. The function's own name is the last to
/// give way, after even the lead.
pub(crate) fn fit_function(lead: &str, name: &str, width: usize) -> String {
    let room = width.saturating_sub(lead.width());
    let name = fit_name(&printable(name), |form| form.width() <= room);
    let name = fit(&name, room.max(width - width / 3));
    format!("{}{name}", fit(lead, width.saturating_sub(name.width())))
}

/// `text` within `width` columns. Both ends of a name tell it apart, so the middle gives way.
pub(crate) fn fit(text: &str, width: usize) -> Cow<'_, str> {
    fn bytes_within(chars: impl Iterator<Item = char>, mut room: usize) -> usize {
        let fits = |c: &char| {
            // A joiner or selector has no width of its own, but can widen its neighbour.
            let left = room.checked_sub(c.width().unwrap_or(1).max(1));
            left.inspect(|left| room = *left).is_some()
        };
        chars.take_while(fits).map(char::len_utf8).sum()
    }
    if text.width() <= width {
        return text.into();
    }
    let Some(room) = width.checked_sub(1) else { return "".into() };
    let head = bytes_within(text.chars(), room - room / 3);
    let tail = bytes_within(text[head..].chars().rev(), room / 3);
    format!("{}…{}", &text[..head], &text[text.len() - tail..]).into()
}
