//! Decodes what the recipe copies about a method or a block.

use perfpipe_formats::raw::ScriptFunction;

use crate::runtimes::recipe::Object;

/// The object's number for a method of a class itself, as opposed to one of its instances.
pub(super) const SINGLETON: u64 = 1;
/// An entry of the table of lines starts with its line.
pub(super) const ENTRY_BYTES: usize = 12;
/// For this many positions the index has the number of entries so far, in seven bits each.
pub(super) const FIRST_POSITIONS: usize = 54;

pub(in crate::runtimes) fn function(object: &Object) -> Option<ScriptFunction> {
    let [class, label, file, index, entries, ..] = object.parts();
    let [class, label, file] = [class, label, file].map(String::from_utf8_lossy);
    // A label is like `name`, `block in name`, or `<class:Name>` for code outside any method.
    let (blocks, method) = label.split_at(label.rfind(" in ").map_or(0, |at| at + 4));
    let is_method = !(method.starts_with('<') && method.ends_with('>')) || method == "<=>";
    let name = match (class.is_empty() || !is_method, object.number) {
        (true, _) => label.to_string(),
        (false, SINGLETON) => format!("{blocks}{class}.{method}"),
        (false, _) => format!("{blocks}{class}#{method}"),
    };
    let mut function = ScriptFunction { name, file: file.into(), ..ScriptFunction::default() };
    let mut lines = entries.as_chunks::<ENTRY_BYTES>().0.iter();
    for start in std::iter::once(0).chain(starts(index).filter(|&start| start > 0)) {
        let line =
            lines.next().and_then(|it| it.first_chunk()).map_or(0, |it| u32::from_le_bytes(*it));
        if function.lines.last() != Some(&line) {
            // A frame points past the first word of the instruction that it runs.
            function.positions.push(if start == 0 { 0 } else { 8 * (start as u32 + 1) });
            function.lines.push(line);
        }
    }
    Some(function)
}

/// The instructions, counted in words, at which an entry starts. After its first part, the index
/// has blocks of 16 bytes of counts and a bit for each of 512 positions.
fn starts(index: &[u8]) -> impl Iterator<Item = usize> {
    let (first, blocks) = index.split_at(index.len().min(FIRST_POSITIONS / 9 * 8));
    let words = first.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let counts = words.flat_map(|word| (0..9).map(move |place| word >> (7 * place) & 0x7f));
    let mut so_far = 0;
    let early = counts.map(move |count| count > std::mem::replace(&mut so_far, count));
    let bytes = blocks.as_chunks::<80>().0.iter().flat_map(|block| &block[16..]);
    let late = bytes.flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1));
    early.chain(late).enumerate().filter_map(|(position, is_start)| is_start.then_some(position))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_class_goes_before_the_method_and_not_before_its_blocks() {
        let name = |number, label: &str| {
            function(&Object::of(number, &[b"A::B", label.as_bytes()])).unwrap().name
        };
        assert_eq!(name(0, "block (2 levels) in run"), "block (2 levels) in A::B#run");
        assert_eq!(name(SINGLETON, "<=>"), "A::B.<=>");
        assert_eq!(name(0, "block in <class:B>"), "block in <class:B>");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn any_tables_give_ascending_positions(
            label: Vec<u8>, index in prop::collection::vec(any::<u8>(), 0..300), entries: Vec<u8>,
        ) {
            let function = function(&Object::of(0, &[b"C", &label, b"f.rb", &index, &entries])).unwrap();
            prop_assert!(function.positions.is_sorted_by(|a, b| a < b));
        }
    }
}
