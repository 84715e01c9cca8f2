//! Packs a profile as the JSON that `page/profile.js` reads.
//!
//! The long lists are whole numbers in a text form that a script decodes in one pass: five bits a
//! character, lowest first, from [`DIGITS`], whose upper half says that more follow.

use std::borrow::Cow;

use perfpipe_folder::flame::name_parts;
use perfpipe_formats::Header;
use perfpipe_formats::named::ModuleKind;
use perfpipe_formats::text::printable;
use perfpipe_profile::{CallTree, FrameKind, Label, Measure, NodeId, Summary};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::cells::{Cell, Profile, Thread};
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

/// The stacks and their weights, as `outline` orders them.
pub(super) fn stacks(profile: &Profile, outline: &Outline<'_>, shows_hosts: bool) -> Value {
    let with_parts =
        |[name, module, kind]: &Function<'_>| json!([name, module, kind, name_parts(name)]);
    json!({
        "pruned": profile.is_pruned,
        "binNs": profile.bin_ns() as f64,
        "firstBin": profile.bins.start,
        "binCount": profile.bins.end - profile.bins.start,
        "functions": outline.functions.iter().map(with_parts).collect::<Value>(),
        "nodeCount": profile.tree.node_count(),
        "nodes": outline.nodes.0,
        "lanes": lanes(profile, &outline.places, shows_hosts),
    })
}

/// Adds what was recorded, and where its samples went.
pub(super) fn add_summary(data: &mut Value, first: &Header, summary: &Summary) {
    let poor = FLAWS.iter().filter(|flaw| summary.ledger.is_poor(flaw.0));
    data["recording"] = recording(first, summary);
    data["ledger"] = json!(ledger_json(&summary.ledger));
    data["poor"] = poor.map(|flaw| flaw.1).collect();
    data["advice"] = summary.ledger.advice().into();
    data["filtered"] = summary.filtered.into();
    data["edited"] = summary.edited.into();
    data["measures"] = summary.measures.iter().map(measure).collect();
    data["mainMeasure"] = summary.main_measure().unwrap_or(0).into();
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
        "hasWaits": measure.has_waits,
        "scale": 1,
    })
}

/// A function as the page takes it: the name, the module, and the kind that decides the colour.
pub(super) type Function<'a> = [Cow<'a, str>; 3];

fn function(label: Label<'_>) -> Function<'_> {
    let kind = match label {
        Label::Root | Label::Partition(_) | Label::Name(_) => "",
        Label::Marker(marker) => marker.wait().map_or("marker", |_| "wait"),
        Label::Code(frame) => match frame.kind {
            FrameKind::Code(ModuleKind::User) => "user",
            FrameKind::Code(ModuleKind::Kernel) => "kernel",
            FrameKind::Code(ModuleKind::Jit) => "jit",
            FrameKind::Code(ModuleKind::Script) => "script",
            FrameKind::Marker(_) => "marker",
        },
    };
    [printable(label.name()), printable(label.frame().module), kind.into()]
}

/// The tree in depth-first order, with siblings in the order of their names.
pub(super) struct Outline<'a> {
    /// Sorted, so that the root's empty name comes first.
    pub(super) functions: Vec<Function<'a>>,
    /// The same, in a tree that has no lines. Otherwise each line of each function.
    pub(super) sites: Vec<Site<'a>>,
    /// For each node but the root: how many levels it lies above a child of the node before it,
    /// and the place of its site.
    nodes: Numbers,
    /// By node of the tree, its place here.
    places: Vec<NodeId>,
    /// By label of the tree, the place of its site.
    pub(super) ranks: Vec<u32>,
}

/// A place in [`Outline::functions`], a file and a line.
pub(super) type Site<'a> = (usize, &'a str, u32);

impl<'a> Outline<'a> {
    pub(super) fn of(tree: &'a CallTree) -> Self {
        let site = |label: Label<'a>| (function(label), label.frame().file, label.frame().line);
        let mut sorted: Vec<_> = tree.labels().map(site).zip(0..).collect();
        sorted.sort_unstable();
        let (mut functions, mut sites) = (Vec::new(), Vec::new());
        let mut ranks = vec![0u32; tree.label_count()];
        for ((function, file, line), label) in sorted {
            // Labels that the page cannot tell apart are one function.
            if functions.last() != Some(&function) {
                functions.push(function);
            }
            let site = (functions.len() - 1, file, line);
            if sites.last() != Some(&site) {
                sites.push(site);
            }
            ranks[label] = sites.len() as u32 - 1;
        }
        let entry = |node| (tree.parent(node), ranks[tree.label_id(node) as usize], node);
        let mut by_parent: Vec<_> = tree.nodes().map(entry).collect();
        by_parent.sort_unstable();
        let children = |node: NodeId| {
            let first = by_parent.partition_point(|(parent, ..)| *parent < node);
            by_parent[first..].iter().take_while(move |(parent, ..)| *parent == node)
        };
        let (mut nodes, mut places) = (Numbers::default(), vec![0; tree.node_count()]);
        let (mut path, mut rise, mut place) = (vec![children(CallTree::ROOT)], 0, 0);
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
        Self { functions, sites, nodes, places, ranks }
    }
}

/// Each lane's cells are in the order of their nodes: the step from the last node, the bin, the
/// state and the weight.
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
            numbers.push(cell.state.into());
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
