//! Gives each distinct value a number, in order of appearance.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

/// Distinct values, numbered from 0.
#[derive(Clone, Debug)]
pub struct Numbering<T> {
    values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    /// The number of `value`, which is added if it is new.
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as u32 - 1
        })
    }

    /// The same for a borrowed value, which is copied only if it is new.
    pub fn number_of<Q: ?Sized + Eq + Hash + ToOwned<Owned = T>>(&mut self, value: &Q) -> u32
    where
        T: Borrow<Q>,
    {
        self.numbers.get(value).copied().unwrap_or_else(|| self.number(value.to_owned()))
    }

    /// Every value, in the order of their numbers.
    pub fn values(&self) -> &[T] {
        &self.values
    }
}

impl<T> Index<u32> for Numbering<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.values[number as usize]
    }
}

/// Distinct strings, of which the empty one is 0.
#[derive(Clone, Debug)]
pub struct Strings(Numbering<Arc<str>>);

impl Default for Strings {
    fn default() -> Self {
        let mut strings = Self(Numbering::default());
        strings.number("");
        strings
    }
}

impl Strings {
    /// The number of `text`, which is added if it is new.
    pub fn number(&mut self, text: &str) -> u32 {
        self.0.numbers.get(text).copied().unwrap_or_else(|| self.0.number(text.into()))
    }

    /// The string with this number.
    pub fn get(&self, number: u32) -> &str {
        &self.0[number]
    }

    /// Every string, in the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.values.iter().map(|text| &**text)
    }
}

/// The entry for `id` in a table that grows as needed.
pub fn slot<T: Default>(table: &mut Vec<T>, id: u32) -> &mut T {
    if table.len() <= id as usize {
        table.resize_with(id as usize + 1, T::default);
    }
    &mut table[id as usize]
}
