//! Finds where, in a recorder's command line, the arguments of the recorded command begin.

use perfpipe_formats::Header;

use crate::args::private::PrivateArgs;

/// The options of `perf record` that are followed by a value. Leaving one out only cuts the line
/// too early, whereas listing one that has no value would pass the program off as that value.
const PERF_SHORT: &str = "cCDeFGjkmoprtu";
const PERF_LONG: &str = "affinity bpf-filter branch-filter call-graph cgroup clang-opt clang-path \
    clockid control count cpu delay event filter freq max-size mmap-flush mmap-pages \
    num-thread-synthesize off-cpu-thresh output pid proc-map-timeout realtime switch-max-files \
    switch-output-event synth tid uid vmlinux";

/// How many words are the recorder, its flags and the program, and what those flags ask to keep.
pub(super) fn parse(header: &Header) -> (usize, PrivateArgs) {
    let words = &header.command_line;
    if header.producer.starts_with("pcollect") {
        // The flags of a later version may not parse, and then no value is believed to follow one.
        let unparsed = || (public_words(words, 1, |_| false), PrivateArgs::default());
        return crate::pcollect::parse_recorded(words).unwrap_or_else(unparsed);
    }
    // `perf sched record` and the like add their own events, and pass the rest to `perf record`.
    let record = words.iter().take(3).position(|word| word == "record");
    (public_words(words, record.map_or(1, |at| at + 1), perf_value_follows), PrivateArgs::default())
}

/// The number of words up to and including the program. The flags start at `index`.
fn public_words(words: &[String], mut index: usize, value_follows: fn(&str) -> bool) -> usize {
    loop {
        match words.get(index).map(String::as_str) {
            Some("--") => return index + 2,
            Some(flag) if flag.starts_with('-') => index += 1 + usize::from(value_follows(flag)),
            _ => return index + 1,
        }
    }
}

fn perf_value_follows(flag: &str) -> bool {
    match flag.strip_prefix("--") {
        Some(name) => PERF_LONG.split(' ').any(|known| known == name),
        // In `-gF`, it does; in `-F99` and `-Iip`, the rest of the word is the value.
        None => {
            let mut letters = flag.chars().skip_while(|&c| !PERF_SHORT.contains(c));
            letters.next().is_some() && letters.next().is_none() && !flag.contains(['I', 'S', 'z'])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_ends_with_the_program() {
        for (producer, public, private) in [
            ("perf", "perf record -g ./app", " --token x"),
            ("perf", "perf record -gF 99 -e cycles --call-graph fp -o - app", " -e x"),
            ("perf", "perf record -F99 -Iip --output=x env", " TOKEN=x app"),
            ("perf", "perf sched record -a -- app", " -- x"),
            ("perf", "perf record --unknown value", " app x"),
            ("perf", "perf record -p 12", ""),
            ("pcollect 0.1.0", "pcollect -qF 99 --label a=b ./app", " --args --data"),
            ("pcollect 0.1.0", "pcollect -e cycles -- cargo", " run -- x"),
            ("pcollect 0.1.0", "pcollect -p 12 --duration 5", ""),
            ("pcollect 9.0.0", "pcollect --unknown -- app", " --args"),
        ] {
            let line = format!("{public}{private}");
            let command_line = line.split(' ').map(String::from).collect();
            let mut header =
                Header { producer: producer.into(), command_line, ..Header::default() };
            let (words, kept) = parse(&header);
            header.command_line.truncate(words);
            assert_eq!(
                (&*header.command_line.join(" "), kept.args, kept.data),
                (public, false, false)
            );
        }
    }
}
