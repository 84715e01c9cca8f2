//! Packs a profile as the JSON that `page/profile.js` reads.
//!
//! The long lists are whole numbers in a text form that a script decodes in one pass: five bits a
//! character, lowest first, from [`DIGITS`], whose upper half says that more follow.

use perfpipe_formats::Header;
use perfpipe_formats::text::printable;
use perfpipe_profile::{Measure, NameId, NodeId, Summary, Tree};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::profile::{Cell, Profile, Thread, parts};
use crate::trust::{FLAWS, ledger_json};

const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

#[derive(Default)]
struct Numbers(String);

impl Numbers {
    fn push(&mut self, mut number: u64) {
        while number >= 32 {
            self.0.push(DIGITS[(32 | number & 31) as usize].into());
            number >>= 5;
        }
        self.0.push(DIGITS[number as usize].into());
    }
}

pub(super) fn pack(profile: Profile, first: &Header, summary: &Summary) -> Value {
    let outline = Outline::of(&profile.tree);
    let functions: Vec<_> = outline.names.iter().map(|name| parts(name)).collect();
    json!({
        "recording": recording(first, summary),
        "ledger": ledger_json(&summary.ledger),
        "poor": FLAWS.iter().filter(|flaw| summary.ledger.is_poor(flaw.0)).map(|flaw| flaw.1).collect::<Value>(),
        "advice": summary.ledger.advice(),
        "filtered": summary.filtered,
        "pruned": profile.is_pruned,
        "measures": summary.measures.iter().map(measure).collect::<Value>(),
        "mainMeasure": summary.main_measure().unwrap_or(0),
        "binNs": profile.bin_ns() as f64,
        "firstBin": profile.bins.start,
        "binCount": profile.bins.end - profile.bins.start,
        "functions": functions,
        "nodeCount": profile.tree.node_count(),
        "nodes": outline.nodes.0,
        "lanes": lanes(&profile, &outline.places, summary.hosts.len() > 1),
    })
}

fn recording(first: &Header, summary: &Summary) -> Value {
    json!({
        "command": printable(&first.command_line.join(" ")),
        "hosts": summary.hosts.iter().map(|host| printable(host)).collect::<Vec<_>>(),
        "kernel": printable(&first.kernel),
        "startMs": first.wall_start_ns / 1_000_000,
    })
}

fn measure(measure: &Measure) -> Value {
    json!({
        "name": printable(&measure.name()),
        "unit": printable(&measure.unit),
        "meanPeriod": measure.mean_period(),
    })
}

/// The tree in depth-first order, with siblings in the order of their names.
struct Outline<'a> {
    /// Sorted, so that the root's empty name comes first.
    names: Vec<&'a str>,
    /// For each node but the root: how many levels it lies above a child of the node before it,
    /// and the place of its name.
    nodes: Numbers,
    /// By node of the tree, its place here.
    places: Vec<NodeId>,
}

impl<'a> Outline<'a> {
    fn of(tree: &'a Tree) -> Self {
        let all = 0..tree.node_count() as NodeId;
        let named: FxHashMap<NameId, NodeId> = all.clone().map(|n| (tree.name_id(n), n)).collect();
        let mut names: Vec<_> = named.into_iter().map(|(id, node)| (tree.name(node), id)).collect();
        names.sort_unstable();
        let ranks: FxHashMap<NameId, u32> = names.iter().map(|(_, id)| *id).zip(0..).collect();
        let mut by_parent: Vec<_> =
            all.skip(1).map(|node| (tree.parent(node), ranks[&tree.name_id(node)], node)).collect();
        by_parent.sort_unstable();
        let children = |node: NodeId| {
            let first = by_parent.partition_point(|(parent, ..)| *parent < node);
            by_parent[first..].iter().take_while(move |(parent, ..)| *parent == node)
        };
        let (mut nodes, mut places) = (Numbers::default(), vec![0; tree.node_count()]);
        let (mut path, mut rise, mut place) = (vec![children(Tree::ROOT)], 0, 0);
        while let Some(siblings) = path.last_mut() {
            let Some(&(_, rank, node)) = siblings.next() else {
                path.pop();
                rise += 1;
                continue;
            };
            place += 1;
            places[node as usize] = place;
            nodes.push(std::mem::take(&mut rise));
            nodes.push(rank.into());
            path.push(children(node));
        }
        Self { names: names.into_iter().map(|(name, _)| name).collect(), nodes, places }
    }
}

/// Each lane's cells are in the order of their nodes: the step from the last node, the bin, and
/// the weight.
fn lanes(profile: &Profile, places: &[NodeId], shows_hosts: bool) -> Value {
    let placed = |cell: &Cell| Cell { node: places[cell.node as usize], ..*cell };
    let mut cells: Vec<_> = profile.cells.iter().map(|(cell, w)| (placed(cell), *w)).collect();
    cells.sort_unstable_by_key(|(cell, _)| *cell);
    let owners: FxHashMap<_, _> = profile.lanes.iter().map(|(owner, lane)| (lane, owner)).collect();
    let lane = |cells: &[(Cell, f64)]| {
        let (measure, thread) = owners[&cells[0].0.lane];
        let (mut numbers, mut last) = (Numbers::default(), 0);
        for (cell, weight) in cells {
            numbers.push((cell.node - std::mem::replace(&mut last, cell.node)).into());
            numbers.push(cell.bin.abs_diff(profile.bins.start));
            numbers.push(weight.round() as u64);
        }
        let thread = label(thread, shows_hosts);
        json!({ "measure": measure, "thread": thread, "count": cells.len(), "cells": numbers.0 })
    };
    cells.chunk_by(|a, b| a.0.lane == b.0.lane).map(lane).collect()
}

fn label(Thread { name, tid, host }: &Thread, shows_host: bool) -> String {
    let name = if name.is_empty() { "[no name]" } else { name };
    let tid = if *tid == 0 { String::new() } else { format!(" ({tid})") };
    let host = if shows_host && !host.is_empty() { format!(" on {host}") } else { String::new() };
    format!("{name}{tid}{host}")
}
