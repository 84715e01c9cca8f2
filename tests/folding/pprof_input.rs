//! Profiles that other programs write for pprof: with negative values, and in gperftools' formats.

use crate::support::Scratch;

const MAP: &str = "00400000-00500000 r-xp 00001000 08:01 7      /srv/my app
7f000000-7f100000 r-xp 00000000 08:01 8      /lib/libc.so.6
";

fn fold(profile: &[u8], flags: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("profile", profile);
    scratch.ok(&format!("pconvert --from pprof profile | pfold {flags}"))
}

#[test]
fn negative_values_go_to_an_event_of_their_own() {
    let minus_three = [0xfd, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];
    let profile = [
        // Two sample types, a sample with the values -3 and 5, and its location.
        &[0x0a, 2, 8, 1, 0x0a, 2, 8, 2][..],
        &[0x12, 15, 8, 1, 0x10],
        &minus_three,
        &[0x10, 5],
        &[0x22, 4, 8, 1, 0x18, 0x40],
        b"\x32\0\x32\x05delta\x32\x04live",
    ];
    for (event, weight) in [("live", " 5\n"), ("delta-negative", " 3\n")] {
        let folded = fold(&profile.concat(), &format!("-e {event} --weight period"));
        assert!(folded.ends_with(&format!("+0x40{weight}")), "{folded}");
    }
}

#[test]
fn a_legacy_cpu_profile_of_either_word_size() {
    let (signal_return, caller) = (0x7f00_0010, 0x40_0101);
    let stacks = [3, 3, 0x40_0020, signal_return, caller, 1, 3, 0x40_0030, signal_return, caller];
    let words: Vec<u64> = [&[0, 3, 0, 10_000, 0], &stacks[..], &[0, 1, 0]].concat();
    for size in [4, 8] {
        let bytes = words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(size));
        let profile = Vec::from_iter(bytes.chain(MAP.bytes()));
        let expected =
            "my app+0x1100;my app+0x1020 30000000\nmy app+0x1100;my app+0x1030 10000000\n";
        assert_eq!(fold(&profile, "--weight period"), expected);

        let scratch = Scratch::new();
        scratch.write("cut", &profile[..8 * size]);
        let outcome = scratch.run("pconvert --from pprof cut > named");
        assert!(outcome.status == 2 && outcome.stderr.contains("cut off"), "{outcome:?}");
    }
}

#[test]
fn a_legacy_heap_profile_is_scaled_up_if_it_is_sampled() {
    // An object as large as the interval is sampled with a chance of 1 - 1/e.
    for (kind, in_use) in [("heapprofile", 1000), ("heap_v2/1000", 1581)] {
        let stack = "  1: 1000 [  4: 4000] @ 0x400021 0x400101";
        let profile = format!(
            "heap profile: 1: 1000 [4: 4000] @ {kind}\n{stack}\n\nMAPPED_LIBRARIES:\n{MAP}"
        );
        let folded = fold(profile.as_bytes(), "--weight period");
        assert_eq!(folded, format!("my app+0x1100;my app+0x1020 {in_use}\n"));
    }
}

#[test]
fn the_other_legacy_formats_are_refused_with_the_command_that_converts_them() {
    let java = [0u32, 3, 1, 10_000, 0, 0, 1, 3, 0, 1, 0].map(u32::to_le_bytes).concat();
    for profile in [&java[..], b"goroutine profile: total 1\n", b"--- contention:\n"] {
        let scratch = Scratch::new();
        scratch.write("profile", profile);
        let outcome = scratch.run("pconvert --from pprof profile > named");
        assert!(outcome.status == 2 && outcome.stderr.contains("`pprof -proto`"), "{outcome:?}");
    }
}
