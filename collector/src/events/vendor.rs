//! Processor vendors' event tables: folders of JSON files in the layout of Linux's `pmu-events`.

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::error::{Error, Result, refuse};
use super::pmu::{Alias, Pmu};
use super::syntax::number;
use crate::directory::names_in;

/// Intel's largest table has about 2 MB.
const FILE_BYTES: u64 = 64 << 20;

/// Keys whose value is that of a PMU's term.
const TERMS: [(&str, &str); 15] = [
    ("ConfigCode", "config"),
    ("CounterMask", "cmask"),
    ("Invert", "inv"),
    ("EdgeDetect", "edge"),
    ("AnyThread", "any"),
    ("Equal", "eq"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
    ("NodeType", "type"),
    ("EventidCode", "eventid"),
];

type Object = Map<String, Value>;

/// One event of a table.
pub(super) struct VendorEvent {
    pub(super) alias: Alias,
    /// The PMUs that have it; `None` for the cores'.
    family: Option<String>,
    /// On Arm each kind of core has its own table; this CPU is of the kind that has the event.
    cpu: Option<u32>,
    /// A pattern for the `identifier` of the PMUs that have it, if not all of its family do.
    compatible: Option<String>,
}

impl VendorEvent {
    pub(super) fn belongs_to(&self, pmu: &Pmu) -> bool {
        match &self.family {
            Some(family) => pmu.matches(family) && self.is_compatible_with(pmu),
            None => pmu.is_core && self.cpu.is_none_or(|cpu| pmu.counter().covers(cpu)),
        }
    }

    fn is_compatible_with(&self, pmu: &Pmu) -> bool {
        self.compatible.as_ref().is_none_or(|pattern| {
            let pattern = regex::Regex::new(&format!("^(?:{pattern})$")).ok();
            pattern.zip(pmu.read("identifier")).is_some_and(|(pattern, id)| pattern.is_match(&id))
        })
    }
}

/// Reads `folder`: one model's tables, or a tree whose `mapfile.csv` leads to this machine's.
pub(super) fn load(folder: &Path, root: &Path) -> Result<Vec<VendorEvent>> {
    let models = Model::all(root);
    let arch = if models.iter().any(|model| model.cpu.is_some()) { "arm64" } else { "x86" };
    let trees = [folder.to_owned(), folder.join(arch), folder.join("arch").join(arch)];
    let mut events = Vec::new();
    if let Some(tree) = trees.iter().find(|tree| tree.join("mapfile.csv").is_file()) {
        let map = text_of(&tree.join("mapfile.csv"))?;
        for model in &models {
            if let Some(tables) = model.folder_in(&map) {
                events.extend(events_in(&tree.join(tables), Some(tree), model.cpu)?);
            }
        }
        // The tables of an interconnect or a memory controller go with no model of processor.
        let inside = |folder: PathBuf| names_in(&folder).into_iter().map(move |it| folder.join(it));
        for system in inside(tree.clone()).flat_map(inside) {
            events.extend(events_in(&system.join("sys"), None, None)?);
        }
    } else {
        let tree = folder.ancestors().find(|tree| tree.join("mapfile.csv").is_file());
        events = events_in(folder, tree, None)?;
    }
    if events.is_empty() {
        let ids: Vec<_> = models.iter().map(|model| model.id.as_str()).collect();
        refuse!(
            "{} has no events for this processor ({}); give the folder that holds its JSON files",
            folder.display(),
            ids.join(", ")
        );
    }
    Ok(events)
}

/// A kind of processor, named as `mapfile.csv` names it.
struct Model {
    id: String,
    cpu: Option<u32>,
}

impl Model {
    fn all(root: &Path) -> Vec<Self> {
        let cpus = root.join("sys/devices/system/cpu");
        let arm = |name: String| {
            let id = fs::read_to_string(cpus.join(&name).join("regs/identification/midr_el1"));
            let without_revision = number(id.ok()?.trim())? & !0x00f0_000f;
            let cpu = name.strip_prefix("cpu")?.parse().ok();
            Some(Self { id: format!("{without_revision:#018x}"), cpu })
        };
        let mut models: Vec<_> = names_in(&cpus).into_iter().filter_map(arm).collect();
        models.sort_by(|a, b| a.id.cmp(&b.id));
        models.dedup_by(|a, b| a.id == b.id);
        models.extend(Self::x86(root));
        models
    }

    fn x86(root: &Path) -> Option<Self> {
        let text = fs::read_to_string(root.join("proc/cpuinfo")).ok()?;
        let value = |wanted: &str| {
            let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
            pairs.find(|(key, _)| key.trim() == wanted).map(|(_, value)| value.trim())
        };
        let (vendor, family) = (value("vendor_id")?, value("cpu family")?);
        let (model, stepping) = (number(value("model")?)?, number(value("stepping")?)?);
        Some(Self { id: format!("{vendor}-{family}-{model:X}-{stepping:X}"), cpu: None })
    }

    /// Rows are `PATTERN,VERSION,FOLDER,TYPE`, and a pattern may leave the stepping out.
    fn folder_in<'a>(&self, map: &'a str) -> Option<&'a str> {
        map.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
            let [pattern, _, folder, ..] = line.split(',').collect::<Vec<_>>()[..] else {
                return None;
            };
            let pattern = regex::Regex::new(&format!("^(?:{pattern})(?:-[0-9A-F]+)?$")).ok()?;
            pattern.is_match(&self.id).then_some(folder.trim())
        })
    }
}

/// `tree` holds the architecture's standard events, which a model's entries may refer to.
fn events_in(folder: &Path, tree: Option<&Path>, cpu: Option<u32>) -> Result<Vec<VendorEvent>> {
    let key = |object: &Object, key| Some(text(object, key)?.to_lowercase());
    let standard = tree.map(objects_in).transpose()?.unwrap_or_default();
    let standard: HashMap<_, _> =
        standard.iter().filter_map(|object| Some((key(object, "EventName")?, object))).collect();
    let event = |own: Object| {
        let base = key(&own, "ArchStdEvent").and_then(|name| standard.get(&name));
        let mut object = base.map(|&base| base.clone()).unwrap_or_default();
        object.extend(own);
        let (family, compatible) = (text(&object, "Unit").map(family), text(&object, "Compat"));
        Some(VendorEvent {
            alias: alias(&object)?,
            family,
            cpu,
            compatible: compatible.map(String::from),
        })
    };
    Ok(objects_in(folder)?.into_iter().filter_map(event).collect())
}

fn objects_in(folder: &Path) -> Result<Vec<Object>> {
    let files = names_in(folder).into_iter().filter(|name| name.ends_with(".json"));
    let mut objects = Vec::new();
    for file in files.map(|name| folder.join(name)).filter(|file: &PathBuf| file.is_file()) {
        let value = serde_json::from_str(text_of(&file)?.trim_start_matches('\u{feff}'))
            .map_err(|error| Error::new(format!("{} is not JSON: {error}", file.display())))?;
        // Intel's own downloads wrap the list in an object.
        let list = match value {
            Value::Object(mut wrapper) => wrapper.remove("Events").unwrap_or_default(),
            list => list,
        };
        let Value::Array(list) = list else { continue };
        objects.extend(list.into_iter().filter_map(|entry| serde_json::from_value(entry).ok()));
    }
    Ok(objects)
}

fn text_of(file: &Path) -> Result<String> {
    let mut text = String::new();
    match fs::File::open(file).and_then(|file| file.take(FILE_BYTES).read_to_string(&mut text)) {
        Ok(length) if (length as u64) < FILE_BYTES => Ok(text),
        Ok(_) => refuse!("{} is larger than 64 MiB, which no event table is", file.display()),
        Err(error) => refuse!("cannot read {}: {error}", file.display()),
    }
}

fn text<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str()
}

fn alias(object: &Object) -> Option<Alias> {
    let name = text(object, "EventName")?.to_lowercase();
    let scale_unit = text(object, "ScaleUnit").unwrap_or("");
    let scale_ends = (1..=scale_unit.len().min(32)).rev();
    let scaled = scale_ends
        .filter_map(|end| scale_unit.split_at_checked(end))
        .find_map(|(scale, unit)| Some((scale.parse().ok()?, unit)));
    Some(Alias {
        terms: fixed_counter(&name, object).map(String::from).or_else(|| terms(object))?,
        description: text(object, "BriefDescription").unwrap_or("").to_owned(),
        scale: scaled.map(|(scale, _)| scale),
        unit: scaled.map_or("", |(_, unit)| unit).to_owned(),
        name,
    })
}

/// Intel's tables give these no event code, and the kernel knows them by another.
fn fixed_counter(name: &str, object: &Object) -> Option<&'static str> {
    match name {
        "inst_retired.any" => Some("event=0xc0"),
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.core" => Some("event=0x3c"),
        "cpu_clk_unhalted.thread_any" => Some("event=0x3c,any=1"),
        _ if text(object, "Counter") == Some("FIXED") => Some("event=0xff"),
        _ => None,
    }
}

fn terms(object: &Object) -> Option<String> {
    // Of several alternatives, the kernel moves from the first to whichever is free.
    let value = |key| number(text(object, key)?.split(',').next()?.trim());
    let extended = |low, high| value(low).unwrap_or(0) | value(high).unwrap_or(0) << 8;
    value("EventCode").or(value("UMask")).or(value("ConfigCode")).or(value("EventidCode"))?;
    let register = match value("MSRIndex") {
        Some(0x1a6 | 0x1a7) => "offcore_rsp",
        Some(0x3f6) => "ldlat",
        Some(0x3f7) => "frontend",
        _ => "config1",
    };
    let mut values =
        vec![("event", extended("EventCode", "ExtSel")), ("umask", extended("UMask", "UMaskExt"))];
    values.push((register, value("MSRValue").unwrap_or(0)));
    values.extend(TERMS.map(|(key, term)| (term, value(key).unwrap_or(0))));
    let mut terms = String::new();
    for (term, value) in values.into_iter().filter(|&(_, value)| value != 0) {
        write!(terms, "{term}={value:#x},").ok()?;
    }
    Some(terms + text(object, "Filter").filter(|filter| filter.contains('=')).unwrap_or(""))
}

/// The name in sysfs of the PMUs that a table calls `unit`.
fn family(unit: &str) -> String {
    match unit {
        "CBO" => "cbox",
        "SBO" => "sbox",
        "QPI LL" => "qpi",
        "UPI LL" => "upi",
        "iMPH-U" => "arb",
        "L3PMC" => "amd_l3",
        "DFPMC" => "amd_df",
        "UMCPMC" => "amd_umc",
        other => return other.to_lowercase().replace(',', "*_"),
    }
    .to_owned()
}
