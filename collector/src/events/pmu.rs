//! The performance monitoring units that sysfs describes: their terms, aliases and CPUs.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use super::Counter;
use super::error::{Error, Result, refuse};
use super::syntax::Term;
use crate::directory::names_in;
use crate::target::cpus;

const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];

#[derive(Debug)]
pub(super) struct Pmu {
    pub(super) name: String,
    pub(super) type_: u32,
    /// It is a processor core's, and so serves the generic hardware events.
    pub(super) is_core: bool,
    folder: PathBuf,
    aliases: OnceCell<Vec<Alias>>,
}

/// A name for a list of a PMU's terms, from sysfs or from a vendor's table.
#[derive(Clone, Debug, Default)]
pub(super) struct Alias {
    pub(super) name: String,
    pub(super) terms: String,
    pub(super) description: String,
    pub(super) scale: Option<f64>,
    pub(super) unit: String,
}

impl Pmu {
    /// The PMUs of the machine whose file system starts at `root`.
    pub(super) fn all(root: &Path) -> Vec<Self> {
        let devices = root.join("sys/bus/event_source/devices");
        let pmu = |name: String| {
            let folder = devices.join(&name);
            let type_ = fs::read_to_string(folder.join("type")).ok()?.trim().parse().ok()?;
            let is_core = name == "cpu" || folder.join("cpus").exists();
            Some(Self { name, type_, is_core, folder, aliases: OnceCell::new() })
        };
        names_in(&devices).into_iter().filter_map(pmu).collect()
    }

    pub(super) fn read(&self, file: &str) -> Option<String> {
        Some(fs::read_to_string(self.folder.join(file)).ok()?.trim().to_owned())
    }

    /// Whether it counts for a whole package or device, and never for a task.
    pub(super) fn is_uncore(&self) -> bool {
        !self.is_core && self.folder.join("cpumask").exists() && !self.name.starts_with("ibs_")
    }

    /// `imc`, `uncore_imc` and `uncore_imc_*` all match `uncore_imc_0`.
    pub(super) fn matches(&self, wanted: &str) -> bool {
        let pattern = glob::Pattern::new(wanted).ok();
        let family = self.name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_');
        [self.name.as_str(), family]
            .into_iter()
            .flat_map(|name| [name, name.trim_start_matches("uncore_")])
            .any(|name| pattern.as_ref().is_some_and(|pattern| pattern.matches(name)))
    }

    pub(super) fn cpus(&self) -> Option<Vec<u32>> {
        let list = self.read("cpus").or_else(|| self.read("cpumask"))?;
        Some(cpus::parse(&list).unwrap_or_default())
    }

    pub(super) fn counter(&self) -> Counter {
        let mut counter = Counter { cpus: self.cpus(), ..Counter::new(self.type_, 0) };
        counter.attr.set_exclude_guest(self.is_apple().into());
        counter
    }

    /// Apple's PMU cannot count in virtual machines, and refuses an event that does not say so.
    pub(super) fn is_apple(&self) -> bool {
        self.is_core && self.name.starts_with("apple_")
    }

    pub(super) fn aliases(&self) -> &[Alias] {
        self.aliases.get_or_init(|| self.read_aliases())
    }

    fn read_aliases(&self) -> Vec<Alias> {
        let is_detail = |name: &String| {
            [".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|end| name.ends_with(end))
        };
        let alias = |name: String| {
            let detail = |end: &str| self.read(&format!("events/{name}{end}"));
            Some(Alias {
                terms: detail("")?,
                scale: detail(".scale").and_then(|scale| scale.parse().ok()),
                unit: detail(".unit").unwrap_or_default(),
                description: String::new(),
                name,
            })
        };
        let names = names_in(&self.folder.join("events"));
        names.into_iter().filter(|name| !is_detail(name)).filter_map(alias).collect()
    }

    pub(super) fn term_names(&self) -> Vec<String> {
        let mut names = names_in(&self.folder.join("format"));
        names.extend(CONFIG_WORDS.map(String::from));
        names
    }

    /// Puts the term's value into the bits that the PMU's format gives it.
    pub(super) fn set(&self, term: &Term<'_>, counter: &mut Counter) -> Result<()> {
        let format = match self.read(&format!("format/{}", term.key)) {
            Some(format) => format,
            None if CONFIG_WORDS.contains(&term.key) => format!("{}:0-63", term.key),
            None => refuse!("the PMU {} has no term {}", self.name, term.key),
        };
        let unreadable = || Error::new(format!("{} has the unknown format {format}", term.key));
        let (word, ranges) = format.split_once(':').ok_or_else(unreadable)?;
        let bits = cpus::parse(ranges).ok().filter(|bits| bits.iter().all(|&bit| bit < 64));
        let bits = bits.ok_or_else(unreadable)?;
        let word = match word {
            "config" => &mut counter.attr.config,
            "config1" => &mut counter.attr.config1,
            "config2" => &mut counter.attr.config2,
            "config3" => &mut counter.attr.config3,
            "config4" => &mut counter.attr.config4,
            _ => return Err(unreadable()),
        };
        let mut value = term.number()?;
        for bit in &bits {
            *word = *word & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
        if value != 0 {
            refuse!("the value of {} does not fit in its {} bits", term.key, bits.len());
        }
        Ok(())
    }
}
