//! The slowest single calls, each with its start, thread, arguments and stack.

use std::collections::BTreeMap;

use perfpipe_formats::Value;
use perfpipe_formats::named::Tables;
use perfpipe_profile::call_events::call_fields;
use perfpipe_profile::{CallTree, Hit, NodeId};

use super::Coverage;
use super::roster::{Per, Roster, Task};
use crate::table::{Cell, Column, Table};

/// How many of a stack's innermost functions people see.
const SHOWN_CALLERS: usize = 6;

/// What the entry of a call said.
#[derive(Clone)]
pub(super) struct CallEntry {
    time_ns: u64,
    event: u32,
    fields: Vec<u8>,
    stack: NodeId,
}

struct SlowCall {
    task: Task,
    name: String,
    start_ns: u64,
    arguments: Vec<(String, serde_json::Value, String)>,
    result: Option<i64>,
    stack: NodeId,
}

pub(super) struct Slowest {
    count: usize,
    tree: CallTree,
    /// By duration, and then by how many calls had ended before.
    calls: BTreeMap<(u64, u64), SlowCall>,
    ended: u64,
}

impl Slowest {
    pub(super) fn new(count: usize) -> Self {
        Self { count, tree: CallTree::default(), calls: BTreeMap::new(), ended: 0 }
    }

    pub(super) fn enter(&mut self, hit: Hit<'_>, tables: &Tables) -> CallEntry {
        let (sample, stack) = (hit.sample, self.tree.add(CallTree::ROOT, hit.stack, tables));
        CallEntry {
            time_ns: sample.time_ns,
            event: sample.event,
            fields: sample.fields.clone(),
            stack,
        }
    }

    /// Takes a call of `name` that returned `result` after `ns`.
    pub(super) fn add(
        &mut self,
        entry: &CallEntry,
        (task, name): (Task, &str),
        (ns, result): (u64, Option<i64>),
        tables: &Tables,
    ) {
        self.ended += 1;
        let is_faster = |(&(least_ns, _), _): (&(u64, u64), _)| ns <= least_ns;
        if self.calls.len() == self.count && self.calls.first_key_value().is_none_or(is_faster) {
            return;
        }
        let arguments = call_fields(tables.event(entry.event)).filter_map(|field| {
            let value = field.read(&entry.fields)?;
            Some((field.name.clone(), json(&value), value.to_string()))
        });
        let call = SlowCall {
            task,
            name: name.to_owned(),
            start_ns: tables.header().offset_ns(entry.time_ns),
            arguments: arguments.collect(),
            result,
            stack: entry.stack,
        };
        self.calls.insert((ns, self.ended), call);
        if self.calls.len() > self.count {
            self.calls.pop_first();
        }
    }

    /// `name` is the column of the calls' names.
    pub(super) fn table(&self, name: Column, roster: &Roster, coverage: Coverage) -> Table {
        let columns = [Column::new("duration_ns", "Took"), Column::new("start_ns", "At")];
        let columns = columns.into_iter().chain(Roster::columns(Per::Thread)).chain([
            name,
            Column::new("arguments", "Arguments").optional(),
            Column::new("result", "Result").spare(),
            Column::new("stack", "Stack").optional(),
        ]);
        let mut table = coverage.table(columns);
        let mut has_stacks = self.calls.is_empty();
        for (&(ns, _), call) in self.calls.iter().rev() {
            let mut stack: Vec<_> =
                self.tree.ancestry(call.stack).map(|it| self.tree.name(it)).collect();
            has_stacks |= stack.len() > 1;
            let callers = stack[..stack.len().min(SHOWN_CALLERS)].join(" < ");
            stack.reverse();
            let arguments = call.arguments.iter();
            let texts: Vec<_> =
                arguments.clone().map(|(name, _, text)| format!("{name}={text}")).collect();
            let arguments =
                arguments.map(|(name, value, _)| (name.clone(), value.clone())).collect();
            let cells = [Cell::Duration(ns), Cell::offset(call.start_ns)];
            table.row(cells.into_iter().chain(roster.group_cells(call.task, true)).chain([
                Cell::name(&call.name),
                Cell::Json(Box::new(arguments)).shown_as(texts.join(" ")),
                call.result.map(Cell::Integer).into(),
                Cell::Json(Box::new(stack.into())).shown_as(callers),
            ]));
        }
        if !has_stacks {
            table.below("For the calls' stacks, record with -g.");
        }
        table
    }
}

fn json(value: &Value<'_>) -> serde_json::Value {
    match value {
        Value::Unsigned(number) | Value::Pointer(number) => (*number).into(),
        Value::Signed(number) => (*number).into(),
        Value::Text(text) => text.as_ref().into(),
        Value::Array(all) => all.iter().map(json).collect(),
    }
}
