//! Reads a demangled name once from left to right, and keeps its scopes and its own name.

use super::brackets::{bracketed, is_word_byte, operator, split_outside};

/// What can follow a C++ function's parameters.
const QUALIFIERS: [&str; 6] = [" const", " volatile", " restrict", " &&", " &", " noexcept"];
/// Words after a dot that continue a name: compilers' clones, Go's closures, and libraries' files.
const CONTINUATIONS: [&str; 12] = [
    "cold",
    "constprop",
    "isra",
    "part",
    "llvm",
    "lto_priv",
    "localalias",
    "abi",
    "func",
    "gowrap",
    "deferwrap",
    "so",
];
/// How deep Rust's `<Type as Trait>` is followed.
const DEEPEST: usize = 8;

/// See [`super::ShortName`].
pub(super) struct Parsed {
    pub(super) text: String,
    pub(super) starts: Vec<usize>,
    pub(super) end: usize,
}

struct Parser<'a> {
    rest: &'a str,
    text: String,
    starts: Vec<usize>,
    /// The lengths of `rest` at the last `/`, and at the last `(` that can open parameters.
    last_slash: usize,
    last_parameters: usize,
    depth: usize,
}

pub(super) fn parse(name: &str) -> Option<Parsed> {
    // Markers, and code that has no symbol, such as `libz.so.1+0x3a10`.
    if name.starts_with('[') || name.contains("+0x") {
        return None;
    }
    // A Ruby block has no name of its own, so it keeps all of its method's.
    if ["block ", "rescue in ", "ensure in "].iter().any(|start| name.starts_with(start)) {
        let end = name.rfind(" (").filter(|_| name.ends_with(')')).unwrap_or(name.len());
        return Some(Parsed { text: name.to_owned(), starts: vec![0], end });
    }
    let Parser { rest, mut text, mut starts, .. } = Parser::run(name, 0)?;
    let end = text.len();
    starts.retain(|&start| start < end);
    text += rest;
    Some(Parsed { text, starts, end })
}

impl<'a> Parser<'a> {
    /// Reads up to the end of the function's own name.
    fn run(name: &'a str, depth: usize) -> Option<Self> {
        let left = |at: Option<usize>| at.map_or(usize::MAX, |at| name.len() - at);
        let path = name.split([' ', '(', '[', '<', ':']).next().unwrap_or(name);
        let mut parameters = name.rmatch_indices('(').map(|(at, _)| at);
        let parameters = parameters.find(|&at| !name[..at].ends_with(' '));
        let (last_slash, last_parameters) = (left(path.rfind('/')), left(parameters));
        let (text, starts) = (String::new(), vec![0]);
        let mut parser = Self { rest: name, text, starts, last_slash, last_parameters, depth };
        while parser.step()? {}
        Some(parser)
    }

    /// Reads one token; false at the end of the name.
    fn step(&mut self) -> Option<bool> {
        let (rest, bytes) = (self.rest, self.rest.as_bytes());
        let opens_scope = self.starts.last() == Some(&self.text.len());
        match bytes {
            [] => return Some(false),
            [b':', b':', ..] => self.separator(2),
            // V8 writes a function's tier before its name.
            [b':', b'*' | b'~' | b'^' | b'+', ..] => self.separator(2),
            // Python writes its file after it.
            [b':', b'/' | b'<' | b'.', ..] => return Some(false),
            // Ruby's `Class#method`, and PHP's namespaces.
            [b'#' | b'\\', next, ..] if !opens_scope && !next.is_ascii_digit() => self.separator(1),
            [b'.', ..] if !opens_scope && self.is_scope_dot() => self.separator(1),
            [b'/', ..] if rest.len() >= self.last_slash && self.is_package() => self.separator(1),
            [b' ', b'(', ..] if self.text.ends_with("decltype") => self.rest = &rest[1..],
            [b' ', ..] => return Some(self.space()),
            [b'<', ..] if opens_scope => self.angled_scope(bracketed(rest)?)?,
            [b'(' | b'[' | b'{', ..] if opens_scope => self.bracketed_scope(bracketed(rest)?),
            [b'(', ..] => self.parameters()?,
            // Folded text can mark the kind of a frame, as in `read_[k]`.
            [b'[', _, b']'] if self.text.ends_with('_') => self.keep(3),
            [b'<' | b'[', ..] => self.rest = &rest[bracketed(rest)?..],
            _ => match operator(bytes).filter(|_| opens_scope) {
                Some(length) => self.operator(length)?,
                None => self.keep(bytes.iter().take_while(|&&b| is_word_byte(b)).count().max(1)),
            },
        }
        Some(true)
    }

    fn keep(&mut self, length: usize) {
        let (kept, rest) = self.rest.split_at(length);
        self.text += kept;
        self.rest = rest;
    }

    /// A closure has no name of its own, so it stays with the function that holds it.
    fn separator(&mut self, length: usize) {
        self.keep(length);
        let is_in_closure = self.text[self.starts.last().map_or(0, |&at| at)..].contains("::{");
        let is_closure = self.rest.starts_with('{');
        let is_its_call = is_in_closure && self.rest.starts_with("operator()");
        if is_closure {
            let length = bracketed(self.rest).unwrap_or(0);
            self.bracketed_scope(length);
        } else if is_its_call {
            self.keep("operator()".len());
        } else {
            self.starts.push(self.text.len());
        }
    }

    fn is_scope_dot(&self) -> bool {
        let word = self.rest[1..].split(['.', '(', ' ']).next().unwrap_or_default();
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_number = word.starts_with(|c: char| c.is_ascii_digit());
        self.rest.len() < self.last_slash && !is_number && !CONTINUATIONS.contains(&stem)
    }

    /// Whether a `/` is in the path of a Go package, and not in a name such as `kworker/0`.
    fn is_package(&self) -> bool {
        self.rest[1..].starts_with(|c: char| c.is_alphabetic()) && self.rest.contains('.')
    }

    /// What comes before a space is a return type if parameters follow, and otherwise the name.
    fn space(&mut self) -> bool {
        let after = &self.rest[1..];
        let is_place = after.starts_with(['/', '(']) && !after.starts_with("(anonymous namespace)");
        let is_return_type = self.rest.len() > self.last_parameters && !is_place;
        if is_return_type {
            (self.rest, self.text, self.starts) = (after, String::new(), vec![0]);
        }
        is_return_type
    }

    fn parameters(&mut self) -> Option<()> {
        self.rest = &self.rest[bracketed(self.rest)?..];
        let after = |rest: &'a str, word| {
            rest.strip_prefix(word).filter(|after| !after.bytes().next().is_some_and(is_word_byte))
        };
        while let Some(rest) = QUALIFIERS.iter().find_map(|word| after(self.rest, *word)) {
            self.rest = rest;
        }
        if self.rest.starts_with(" [clone ") || self.rest.starts_with(" requires ") {
            self.rest = "";
        }
        Some(())
    }

    /// Go's `(*Map[int])`, `{lambda(int)#1}` or `(anonymous namespace)`, without inner brackets.
    fn bracketed_scope(&mut self, length: usize) {
        let end = self.rest.len() - length;
        while self.rest.len() > end {
            let is_inner = self.rest.len() < end + length && self.rest.starts_with(['(', '[', '<']);
            match is_inner.then(|| bracketed(&self.rest[..self.rest.len() - end])) {
                Some(Some(inner)) => self.rest = &self.rest[inner..],
                Some(None) => self.keep(self.rest.len() - end),
                None => self.keep(self.rest.ceil_char_boundary(1)),
            }
        }
    }

    /// Rust's `<Type as Trait>`, `<impl Trait for Type>` and `::<T>`, or a name such as `<init>`.
    fn angled_scope(&mut self, length: usize) -> Option<()> {
        let (inner, after) = (&self.rest[1..length - 1], &self.rest[length..]);
        let (own_type, of_trait) = if let Some(inner) = inner.strip_prefix("impl ") {
            split_outside(inner, " for ").map_or((inner, None), |(of, own)| (own, Some(of)))
        } else if self.text.is_empty() && after.starts_with("::") {
            split_outside(inner, " as ").map_or((inner, None), |(own, of)| (own, Some(of)))
        } else if self.text.ends_with("::") && self.text != "py::" {
            self.text.truncate(self.text.len() - 2);
            self.starts.retain(|&start| start <= self.text.len());
            self.rest = after;
            return Some(());
        } else {
            self.keep(length);
            return Some(());
        };
        // A type such as `T` or `&mut F` says less than its trait does.
        let is_path = |text: &str| text.split('<').next().is_some_and(|head| head.contains("::"));
        let own_type = own_type.trim_start_matches('&').trim_start_matches("mut ");
        let path = of_trait.filter(|_| !is_path(own_type)).unwrap_or(own_type);
        let path = path.trim_start_matches("dyn ");
        let inner = Self::run(path, (self.depth < DEEPEST).then_some(self.depth + 1)?)?;
        if is_path(path) {
            (self.text, self.starts) = (inner.text, inner.starts);
        } else {
            self.text += &inner.text;
        }
        self.rest = after;
        Some(())
    }

    /// `operator<<`, `operator new[]` or `operator std::string`, up to its parameters.
    fn operator(&mut self, length: usize) -> Option<()> {
        self.keep(length);
        loop {
            self.rest =
                self.rest.strip_prefix(' ').filter(|r| r.starts_with('<')).unwrap_or(self.rest);
            match self.rest.as_bytes() {
                [] | [b'(', ..] => return Some(()),
                [b'[', b']', ..] => self.keep(2),
                [b'<' | b'[', ..] => self.rest = &self.rest[bracketed(self.rest)?..],
                _ => self.keep(self.rest.ceil_char_boundary(1)),
            }
        }
    }
}
