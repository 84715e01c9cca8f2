//! The letters after an event or a group, as in `cycles:upp`.

use super::ResolvedEvent;
use super::error::{Result, refuse};

const LETTERS: &str = "ukhpPGHISDe";
const MOST_PRECISE: u64 = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Modifiers(String);

impl Modifiers {
    pub(super) fn are_letters(text: &str) -> bool {
        !text.is_empty() && text.chars().all(|letter| LETTERS.contains(letter))
    }

    pub(super) fn parse(letters: &str) -> Result<Self> {
        if let Some(other) = letters.chars().find(|&letter| !LETTERS.contains(letter)) {
            refuse!("there is no modifier {other}; the modifiers are u k h p P G H I S D e");
        }
        let modifiers = Self(letters.to_owned());
        if modifiers.precision() > MOST_PRECISE {
            refuse!("an event takes at most three p modifiers");
        }
        Ok(modifiers)
    }

    /// These with a group's. The kernel lets only a leader be pinned or exclusive.
    pub(super) fn within(&self, group: &Self, is_leader: bool) -> Self {
        let shared = group.0.chars().filter(|letter| is_leader || !matches!(letter, 'D' | 'e'));
        Self(self.0.chars().chain(shared).collect())
    }

    pub(super) fn reads_group(&self) -> bool {
        self.has('S')
    }

    pub(super) fn apply(&self, event: &mut ResolvedEvent) {
        let chooses_modes = self.0.contains(['u', 'k', 'h']);
        let chooses_side = self.0.contains(['G', 'H']);
        let precision = if self.has('P') { MOST_PRECISE } else { self.precision() };
        event.modes_given = chooses_modes;
        event.lowers_precision = self.has('P');
        for attr in event.attrs_mut() {
            attr.set_exclude_user((chooses_modes && !self.has('u')).into());
            attr.set_exclude_kernel((chooses_modes && !self.has('k')).into());
            attr.set_exclude_hv((chooses_modes && !self.has('h')).into());
            if chooses_side {
                attr.set_exclude_guest((!self.has('G')).into());
                attr.set_exclude_host((!self.has('H')).into());
            }
            attr.set_exclude_idle(self.has('I').into());
            attr.set_pinned(self.has('D').into());
            attr.set_exclusive(self.has('e').into());
            attr.set_precise_ip(precision.min(MOST_PRECISE));
        }
    }

    fn has(&self, letter: char) -> bool {
        self.0.contains(letter)
    }

    fn precision(&self) -> u64 {
        self.0.matches('p').count() as u64
    }
}
