//! Remembers, for one unwinder, what is known about each address that a walk has come to.

mod generated;

use std::sync::Arc;

use perfpipe_binary::LinkAddress;
use perfpipe_formats::named::StackEnd;
use rustc_hash::{FxHashMap, FxHashSet};

use super::rules::{self, Abi, Landing, Quick, Rule, Trait};
use crate::address::{Arrival, ModuleAddress, ModuleKey, RunAddress, UnwoundFrame};
use crate::module::{Content, Module};
use crate::space::{AddressSpace, Backing};

const RECENT_BITS: u32 = 14;
/// Past this many addresses the cache starts afresh.
const REMEMBERED: usize = 1 << 18;
/// It does so too past this many modules, most of which are gone by then if programs come and go.
const REMEMBERED_MODULES: usize = 1024;
/// And past this many addresses in generated code, which is freed or rewritten all the time.
const REMEMBERED_GENERATED: usize = 1 << 15;

/// What is known about a frame at one address.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Site {
    pub(crate) instruction: ModuleAddress,
    pub(crate) landing: Landing,
    /// The rule in short, if it is of the common kind.
    pub(crate) quick: Option<Quick>,
    /// For [`ProcessCode::rule`].
    pub(crate) rule: u32,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Recent {
    /// The space's version, the word size and the arrival; never 0 in a used entry.
    tag: u64,
    address: RunAddress,
    site: Site,
}

pub(crate) struct SiteCache {
    /// By run-time address, so that the usual lookup is one load.
    recent: Box<[Recent]>,
    /// By module and file offset, which outlast processes, and by word size.
    known: FxHashMap<(ModuleKey, u64, Arrival, u8), Site>,
    modules: FxHashSet<ModuleKey>,
    rules: Vec<Rule>,
    traits: FxHashMap<(ModuleAddress, Trait), bool>,
    /// The rules that instructions show where a table has proved wrong.
    second_opinions: FxHashMap<ModuleAddress, u32>,
    /// By the serial number of the address's page of generated code.
    traced: FxHashMap<(u64, u64, Arrival), generated::Traced>,
    scratch: rules::Scratch,
    /// The addresses whose names this unwinder has claimed and not yet looked up.
    pub(crate) unnamed: Vec<(Arc<Module>, u64)>,
}

impl SiteCache {
    pub(crate) fn new() -> Self {
        Self {
            recent: vec![Recent::default(); 1 << RECENT_BITS].into(),
            known: FxHashMap::default(),
            modules: FxHashSet::default(),
            rules: Vec::new(),
            traits: FxHashMap::default(),
            second_opinions: FxHashMap::default(),
            traced: FxHashMap::default(),
            scratch: rules::Scratch::default(),
            unnamed: Vec::new(),
        }
    }

    /// The code of `space`, for one walk.
    pub(crate) fn within<'a>(
        &'a mut self,
        space: &'a AddressSpace,
        abi: &'static Abi,
    ) -> ProcessCode<'a> {
        if self.rules.len() > REMEMBERED
            || self.traced.len() > REMEMBERED_GENERATED
            || self.modules.len() > REMEMBERED_MODULES
        {
            *self = Self { unnamed: std::mem::take(&mut self.unnamed), ..Self::new() };
        }
        ProcessCode {
            sites: self,
            space,
            abi,
            tag: space.version() << 5 | u64::from(abi.word) << 1,
        }
    }

    fn site(
        &mut self,
        instruction: ModuleAddress,
        landing: Landing,
        rule: Rule,
        abi: &Abi,
    ) -> Site {
        let site = Site {
            instruction,
            landing,
            quick: Quick::of(&rule, abi),
            rule: self.rules.len() as u32,
        };
        self.rules.push(rule);
        site
    }
}

/// The code of the sampled process.
pub(crate) struct ProcessCode<'a> {
    sites: &'a mut SiteCache,
    space: &'a AddressSpace,
    abi: &'static Abi,
    tag: u64,
}

impl ProcessCode<'_> {
    #[inline(never)]
    fn find(&mut self, pc: RunAddress, arrival: Arrival) -> Site {
        let address = RunAddress(arrival.instruction(pc.0));
        // The kernel's pages are returned to at their first byte.
        let area = self.space.area(address).or_else(|| self.space.area(pc));
        let Some(area) = area else {
            return self.fileless(ModuleKey::Unmapped, address, arrival);
        };
        let Backing::File(module) = &area.backing else {
            return self.fileless(ModuleKey::Generated, address, arrival);
        };
        let offset = area.file_offset(pc);
        let key = (module.key(), offset.0, arrival, self.abi.word);
        if let Some(&site) = self.sites.known.get(&key) {
            return site;
        }
        self.sites.modules.insert(module.key());
        let described = module.binary().and_then(|binary| {
            let inside = binary.image().link_address(area.file_offset(address))?;
            let link = LinkAddress(inside.0.wrapping_add(pc.0.wrapping_sub(address.0)));
            if binary.image().arch().and_then(Abi::of) != Some(self.abi) {
                return Some((inside.0, Landing::Unseen, Rule::Stop(StackEnd::NoUnwindInfo)));
            }
            let file = rules::FileRules { binary, abi: self.abi };
            let it = file.describe(link, arrival, &mut self.sites.scratch);
            Some((it.address.0, it.landing, it.rule))
        });
        let (address, landing, rule) = described.unwrap_or_else(|| match module.content() {
            Content::KernelPage if arrival == Arrival::Returning => {
                (0, Landing::ProbeTrampoline, Rule::Stop(StackEnd::ProbeTrampoline))
            }
            Content::KernelPage => (0, Landing::Unseen, rules::for_kernel_page(self.abi)),
            Content::Binary(_) | Content::Missing(_) => {
                (arrival.instruction(offset.0), Landing::Unseen, rules::FOR_MISSING_FILE)
            }
        });
        if landing.is_plausible() && module.claim(address) {
            self.sites.unnamed.push((Arc::clone(module), address));
        }
        let site = self.sites.site(
            ModuleAddress { module: module.key(), address },
            landing,
            rule,
            self.abi,
        );
        self.sites.known.insert(key, site);
        site
    }

    /// A site in generated code or in no mapping. All of one kind share their rule.
    fn fileless(&mut self, module: ModuleKey, address: RunAddress, arrival: Arrival) -> Site {
        let has_stubs = self.space.has_stubs();
        let key = (module, u64::from(has_stubs), arrival, self.abi.word);
        let site = self.sites.known.get(&key).copied().unwrap_or_else(|| {
            let (landing, rule) = match module {
                ModuleKey::Unmapped
                | ModuleKey::File(_)
                | ModuleKey::Interpreter(_)
                | ModuleKey::Stub { .. }
                | ModuleKey::RegExp
                | ModuleKey::Script(_) => {
                    (Landing::Unmapped, Rule::Stop(StackEnd::UnmappedAddress))
                }
                ModuleKey::Generated if has_stubs => {
                    (Landing::Unseen, rules::for_stubs(self.abi, arrival))
                }
                ModuleKey::Generated => (Landing::Unseen, Rule::Generated),
            };
            let site = self.sites.site(ModuleAddress::default(), landing, rule, self.abi);
            self.sites.known.insert(key, site);
            site
        });
        Site { instruction: ModuleAddress { module, address: address.0 }, ..site }
    }

    #[inline(always)]
    pub(super) fn site(&mut self, address: RunAddress, arrival: Arrival) -> Site {
        const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
        let tag = self.tag | u64::from(arrival == Arrival::Returning);
        let slot = ((address.0 ^ tag << 20).wrapping_mul(SPREAD) >> (64 - RECENT_BITS)) as usize;
        let recent = &self.sites.recent[slot];
        if recent.tag != tag || recent.address != address {
            self.sites.recent[slot] = Recent { tag, address, site: self.find(address, arrival) };
        }
        self.sites.recent[slot].site
    }

    pub(super) fn rule(&self, index: u32) -> &Rule {
        &self.sites.rules[index as usize]
    }

    /// The function that the call which returns to `address` calls, if it is a direct one.
    pub(super) fn callee(&mut self, address: RunAddress) -> Option<RunAddress> {
        let call = self.site(address, Arrival::Returning).instruction;
        let pc = LinkAddress(call.address.wrapping_add(1));
        let callee = rules::callee(self.space.module(address)?.binary()?.image(), pc)?;
        Some(RunAddress(address.0.wrapping_add(callee.0.wrapping_sub(pc.0))))
    }

    /// Whether the function of `frame` has a trait.
    pub(super) fn has(&mut self, frame: UnwoundFrame, wanted: Trait) -> bool {
        *self.sites.traits.entry((frame.instruction, wanted)).or_insert_with(|| {
            let binary = self.space.module(frame.address).and_then(|module| module.binary());
            binary.is_some_and(|binary| {
                let file = rules::FileRules { binary, abi: self.abi };
                file.has(LinkAddress(frame.instruction.address), wanted, &mut self.sites.scratch)
            })
        })
    }

    /// The `site` of a thread stopped at `pc` in a file, with the rule that its instructions show.
    pub(super) fn by_instructions(&mut self, pc: RunAddress, site: &Site) -> Option<Site> {
        let file = rules::FileRules { binary: self.space.module(pc)?.binary()?, abi: self.abi };
        let SiteCache { second_opinions, rules, .. } = &mut *self.sites;
        let rule = *second_opinions.entry(site.instruction).or_insert_with(|| {
            let pc = LinkAddress(site.instruction.address);
            rules.push(file.infer(pc, Arrival::Stopped));
            rules.len() as u32 - 1
        });
        Some(Site { rule, quick: None, ..*site })
    }
}
