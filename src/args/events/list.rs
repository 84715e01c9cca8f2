//! Prints what `--list` finds.

use std::io;

use perfpipe_collector::events::{ListedEvent, Listing};
use perfpipe_formats::Field;
use perfpipe_reporter::table::{Cell, Column, Table};
use serde_json::json;

use crate::args::format::{Format, style};

pub(super) fn print(listing: &Listing, format: Format) -> io::Result<()> {
    let mut table = Table::new([
        Column::new("event", "Event"),
        Column::new("kind", "Kind"),
        Column::data("description"),
        Column::data("fields"),
        Column::display("Fields or description"),
    ]);
    for listed in &listing.events {
        let field = |field: &Field| json!({"name": field.name, "type": field.declared_type});
        table.row([
            Cell::name(&listed.name),
            Cell::text(listed.kind),
            Cell::text(&listed.description),
            Cell::Json(Box::new(listed.fields.iter().map(field).collect())),
            Cell::text(details(listed)),
        ]);
    }
    // On a terminal, long lines wrap: shortening them would hide the fields that were asked for.
    let mut style = style(format, Some(io::stdout()));
    style.width = None;
    table.write(io::stdout().lock(), style)
}

fn details(listed: &ListedEvent) -> String {
    let declaration = |field: &Field| {
        let gap = if field.declared_type.ends_with(" *") { "" } else { " " };
        format!("{}{gap}{}", field.declared_type, field.name)
    };
    let fields: Vec<_> = listed.fields.iter().map(declaration).collect();
    let parts = [fields.join(", "), listed.description.clone()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ")
}
