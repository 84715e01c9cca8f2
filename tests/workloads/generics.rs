//! Gives rustc and LLVM something to do: many instances of the standard collections.
use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::hash::Hash;

fn exercise<K: Ord + Hash + Clone + Debug + Default>() -> String {
    let mut sorted: BTreeMap<K, Vec<K>> = BTreeMap::new();
    let mut hashed: HashMap<K, usize> = HashMap::new();
    for _ in std::env::args() {
        sorted.entry(K::default()).or_default().push(K::default());
        *hashed.entry(K::default()).or_default() += 1;
    }
    let mut keys: Vec<K> = hashed.keys().cloned().collect();
    keys.sort();
    sorted.retain(|key, _| keys.contains(key));
    format!("{sorted:?} {hashed:?}")
}

fn main() {
    let texts = [
        exercise::<u8>(),
        exercise::<String>(),
        exercise::<(u64, String)>(),
        exercise::<Vec<i16>>(),
    ];
    println!("{texts:?}");
}
