//! Reads folded text from any tool. A line is used, or is a comment, or is an error.

use std::io::{self, Read};

use super::CUT_MARKER;
use crate::limits::STACK_DEPTH;
use crate::lines::{Line, LineError, Lines};
use crate::text::{counted, printable};

/// Frames in one line. Inlined calls count here, so it is above the limit of a stream's stacks.
const DEPTH: usize = 4 * STACK_DEPTH;
/// Far above any count, and far below where sums stop being finite.
const GREATEST_WEIGHT: f64 = 1e30;

/// One stack.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The frames, outermost first, with `;` between them. They may hold any other character.
    pub stack: &'a str,
    /// The last number of the line. It is finite and not negative.
    pub weight: f64,
    /// The number before it in differential text; otherwise 0.
    pub base_weight: f64,
}

impl<'a> Entry<'a> {
    /// The frames, outermost first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
        self.stack.split(';')
    }
}

/// Lines that could be read in two ways.
#[derive(Default)]
struct Doubt {
    first: u64,
    count: u64,
}

impl Doubt {
    fn add(&mut self, line: u64) {
        self.first = if self.count == 0 { line } else { self.first };
        self.count += 1;
    }

    fn remark(&self, what: &str) -> Option<String> {
        let others = match self.count.checked_sub(1)? {
            0 => String::new(),
            count => format!(" (and so for {})", counted(count, "later line")),
        };
        Some(format!("line {} {what}{others}", self.first))
    }
}

/// Reads the stacks of one input, however it was saved: see [`crate::lines`].
pub struct Reader<'a> {
    lines: Lines<'a>,
    is_differential: bool,
    stack: String,
    entries: u64,
    is_cut: bool,
    taken_as_comments: Doubt,
    taken_as_stacks: Doubt,
    with_two_numbers: u64,
}

impl<'a> Reader<'a> {
    /// A reader of lines with one weight. A number before it belongs to the last frame's name.
    pub fn new(input: impl Read + 'a) -> io::Result<Self> {
        Ok(Self {
            lines: Lines::new(input)?,
            is_differential: false,
            stack: String::new(),
            entries: 0,
            is_cut: false,
            taken_as_comments: Doubt::default(),
            taken_as_stacks: Doubt::default(),
            with_two_numbers: 0,
        })
    }

    /// A reader of lines with two weights: before, and after.
    pub fn differential(input: impl Read + 'a) -> io::Result<Self> {
        Ok(Self { is_differential: true, ..Self::new(input)? })
    }

    /// The next stack, or `None` at the end.
    pub fn read(&mut self) -> Result<Option<Entry<'_>>, LineError> {
        while let Some(line) = self.lines.read()? {
            let parsed = parse(&line.text, self.is_differential);
            if line.is_comment() {
                // A thread's name may start with `#`, and a comment may end in a number.
                let Ok(entry) = &parsed else { continue };
                if !entry.stack.contains(';') {
                    self.taken_as_comments.add(line.number);
                    continue;
                }
                self.taken_as_stacks.add(line.number);
            }
            let entry = parsed.map_err(|cause| explain(&line, cause))?;
            if entry.weight == 0.0 && entry.frames().next_back() == Some(CUT_MARKER) {
                self.is_cut = true;
                continue;
            }
            self.entries += 1;
            self.with_two_numbers += u64::from(ends_in_weight(entry.stack));
            entry.stack.clone_into(&mut self.stack);
            let Entry { weight, base_weight, .. } = entry;
            return Ok(Some(Entry { stack: &self.stack, weight, base_weight }));
        }
        Ok(None)
    }

    /// Whether the text so far says that it comes from input that was cut off.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// What the user should know of how doubtful lines were read.
    pub fn remarks(&self) -> Vec<String> {
        let comments = "starts with # and has no `;`: it is taken as a comment, not as a stack";
        let stacks = "starts with # but has frames and a weight: it is taken as a stack";
        let has_columns = !self.is_differential && self.with_two_numbers == self.entries.max(2);
        let columns = "every line ends in two numbers, and the first is taken as part of a name; \
                       text with two weights is for `flamegraph --diff`";
        let remarks = [
            self.taken_as_comments.remark(comments),
            self.taken_as_stacks.remark(stacks),
            has_columns.then(|| columns.to_owned()),
        ];
        remarks.into_iter().flatten().collect()
    }
}

fn parse(text: &str, is_differential: bool) -> Result<Entry<'_>, String> {
    let (rest, weight) = split_weight(text)?;
    let (stack, base_weight) = match is_differential {
        true => split_weight(rest).map_err(|_| "it needs two weights, before and after")?,
        false => (rest, 0.0),
    };
    if stack.len() >= DEPTH && memchr::memchr_iter(b';', stack.as_bytes()).count() >= DEPTH {
        return Err(format!("it is over the limit of {DEPTH} frames"));
    }
    if memchr::memchr_iter(b'\r', stack.as_bytes()).any(|at| ends_in_weight(&stack[..at])) {
        return Err("its lines end in CR alone: convert them with `tr '\\r' '\\n'`".to_owned());
    }
    Ok(Entry { stack: stack.trim_ascii_start().trim_end_matches(';'), weight, base_weight })
}

fn ends_in_weight(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit()) && split_weight(text).is_ok()
}

fn split_weight(text: &str) -> Result<(&str, f64), String> {
    let (rest, word) = text.rsplit_once([' ', '\t', '\u{a0}']).unwrap_or(("", text));
    let is_numeric = |c: char| c.is_ascii_digit() || ".,+-eE".contains(c);
    let is_number = word.contains(|c: char| c.is_ascii_digit()) && word.chars().all(is_numeric);
    if !is_number || word.len() == text.len() {
        return Err("it does not end in a weight, as `main;work 5` does".to_owned());
    }
    let cause = match word.parse::<f64>() {
        Ok(weight) if weight < 0.0 => "is negative",
        Ok(weight) if weight > GREATEST_WEIGHT => "is too large",
        Ok(weight) => return Ok((rest.trim_ascii_end(), weight)),
        Err(_) if word.contains(',') => "is ambiguous: write 1.5 or 1500, without a comma",
        Err(_) => "is not a number",
    };
    Err(format!("the weight {} {cause}", excerpt(word)))
}

fn explain(line: &Line<'_>, cause: String) -> LineError {
    if line.text.contains('\0') && !line.text.contains(' ') || line.text.contains(" \0") {
        return line.error("it is not text, or is UTF-16 without a byte-order mark");
    }
    let cut = if line.is_terminated { "" } else { " (the input may be cut off)" };
    line.error(format!("{cause}{cut}: {}", excerpt(&line.text)))
}

/// The end of `text`, where the weight belongs.
fn excerpt(text: &str) -> String {
    let start = text.floor_char_boundary(text.len().saturating_sub(60));
    format!("`{}{}`", if start > 0 { "…" } else { "" }, printable(&text[start..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    type Entries = Vec<(String, f64)>;

    fn read(text: &[u8]) -> Result<(Entries, Vec<String>), String> {
        let (mut reader, mut entries) = (Reader::new(text).unwrap(), Vec::new());
        while let Some(entry) = reader.read().map_err(|error| error.to_string())? {
            entries.push((entry.stack.to_owned(), entry.weight));
        }
        Ok((entries, reader.remarks()))
    }

    #[test]
    fn spacing_and_spelling_do_not_matter() {
        for text in ["a;b c 1.5", "# note\n\n  a;b c \t 1.50 \r\n", "a;b c;\t15e-1"] {
            assert_eq!(read(text.as_bytes()), Ok((vec![("a;b c".into(), 1.5)], vec![])), "{text}");
        }
    }

    #[test]
    fn doubtful_lines_are_remarked_on() {
        let (entries, remarks) = read(b"# made in 2026\n# odd;main 3\n").unwrap();
        assert_eq!(entries, [("# odd;main".into(), 3.0)]);
        assert!(remarks[0].starts_with("line 1 ") && remarks[1].starts_with("line 2 "));
        assert!(read(b"a 1 2\nb 3 4\n").unwrap().1[0].contains("--diff"));
    }

    #[test]
    fn errors_name_the_line_and_the_cause() {
        for (line, cause) in [
            ("a;b", "does not end in a weight"),
            ("a NaN", "does not end in a weight"),
            ("7", "does not end in a weight"),
            ("a -1", "negative"),
            ("a 1,5", "ambiguous"),
            ("a 1e999", "too large"),
            ("a 1\rb 2", "CR alone"),
            ("a\0 \x001\0", "UTF-16"),
        ] {
            let error = read(format!("ok 1\n{line}\n").as_bytes()).unwrap_err();
            assert!(error.starts_with("line 2: ") && error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_gives_sound_weights_or_an_error(text in "[a;#é\\x00 \t\r\n0-9.e,-]{0,40}") {
            if let Ok((entries, _)) = read(text.as_bytes()) {
                prop_assert!(entries.iter().all(|(_, weight)| (0.0..=1e30).contains(weight)));
            }
        }

        #[test]
        fn any_name_survives(name in "\\PC{0,12}", weight in 1u32..) {
            let stack = format!("a;{}z", crate::folded::frame_name(&name));
            let (entries, _) = read(format!("{stack} {weight}\n").as_bytes()).unwrap();
            prop_assert_eq!(entries, [(stack, f64::from(weight))]);
        }
    }
}
