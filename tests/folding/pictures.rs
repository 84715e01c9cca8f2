//! What `flamegraph` draws, as an XML parser sees it. `tests/browser` tests its script.

use crate::support::Scratch;

/// Prints each frame's title, start, height, width and colour. Malformed XML fails.
const LIST_FRAMES: &str = r#"python3 -c '
import json, sys, xml.etree.ElementTree as tree
FG = "{http://github.com/jonhoo/inferno}"
groups = tree.parse(sys.stdin.buffer).findall(".//{*}svg/{*}g")
row = lambda t, r: [t.text, int(r.get(FG + "x")), int(r.get("y")), int(r.get(FG + "w")), r.get("fill")]
print(json.dumps([row(g[0], g[1]) for g in groups]))'"#;

#[derive(Debug, serde::Deserialize)]
struct Frame {
    title: String,
    x: u64,
    y: u64,
    width: u64,
    fill: String,
}

struct Picture(Vec<Frame>);

impl Picture {
    #[track_caller]
    fn of(flags: &str, text: impl AsRef<[u8]>) -> Self {
        let scratch = Scratch::new();
        scratch.write("in", text);
        let frames = scratch.json(&format!("flamegraph {flags} in | {LIST_FRAMES}"));
        Self(serde_json::from_value(frames).unwrap())
    }

    /// The one frame called `name`.
    #[track_caller]
    fn frame(&self, name: &str) -> &Frame {
        let found = self.frames(name);
        assert_eq!(found.len(), 1, "{name} in {:#?}", self.0);
        found[0]
    }

    fn frames(&self, name: &str) -> Vec<&Frame> {
        let is_named = |frame: &&Frame| frame.title.rsplit_once(" (").unwrap().0 == name;
        self.0.iter().filter(is_named).collect()
    }
}

#[test]
#[ignore = "needs Python"]
fn a_frame_is_drawn_once_whatever_sorts_between_its_lines() {
    let picture = Picture::of("", "a;b 1\na;b::d 1\na;b;c 1\na;b! 1\n");
    assert_eq!(picture.frame("b").title, "b (2 samples, 50.00%)");
    assert!(picture.frame("b").x < picture.frame("b::d").x);
}

#[test]
#[ignore = "needs Python"]
fn a_name_that_ends_in_a_number_is_a_name() {
    let picture = Picture::of("", "pool;worker 12 5\npool;worker 12;run 3\npool;v 1.5 2\n");
    assert_eq!(picture.frame("worker 12").title, "worker 12 (8 samples, 80.00%)");
    assert_eq!(picture.frame("v 1.5").width, 2);
}

#[test]
#[ignore = "needs Python"]
fn any_text_stays_text() {
    let flags = r#"--title $'<b>\e&' --subtitle ']]>' --notes 'a---b--' --countname '<(n)>' \
        --nametype "']]><x>" --fonttype '</style>&'"#;
    let text = b"# odd;<script>&\"x\" 1\na\x1b[2J\x01\x02;\xff 2\n\xc2\xa0;;\xef\xbf\xbf 4\n";
    let picture = Picture::of(flags, text);
    assert_eq!(picture.frame("<script>&\"x\"").width, 1);
    assert_eq!(picture.frame("# odd").width, 1);
    assert_eq!(picture.frame("a\u{fffd}[2J\u{fffd}\u{fffd}").width, 2);
    assert_eq!(picture.frame("all").width, 7);
}

#[test]
fn empty_input_gives_causes_and_no_picture() {
    let scratch = Scratch::new();
    scratch.write("old.svg", "old");
    for script in ["flamegraph", "echo 'a 0' | flamegraph", "flamegraph -o old.svg"] {
        let outcome = scratch.run(script);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (2, ""));
        assert!(outcome.stderr.contains("Likely causes"), "{}", outcome.stderr);
    }
    assert_eq!(scratch.read("old.svg"), b"old");
}

#[test]
#[ignore = "needs Python"]
fn fractional_weights_keep_their_value() {
    let picture = Picture::of("", "a;b 0.25\na;c 0.5\nd 1249.25\n");
    assert_eq!(picture.frame("b").title, "b (0.25 samples, 0.02%)");
    assert_eq!(picture.frame("a").width, 3 * picture.frame("b").width);
    assert_eq!(picture.frame("all").title, "all (1,250 samples, 100%)");
}

#[test]
#[ignore = "needs Python"]
fn sums_past_64_bits_and_tiny_widths_do_not_panic() {
    let picture = Picture::of("--width 21", "a 18000000000000000000\nb 6000000000000000000\n");
    assert_eq!(picture.frame("a").title, "a (18,000,000,000,000,000,000 samples, 75.00%)");
    assert_eq!(Picture::of("--diff", "a 1e19 1e-9\n").frames("a").len(), 1);
    let outcome = Scratch::new().run("echo 'a 1' | flamegraph --width 5");
    assert!(outcome.status == 2 && outcome.stderr.contains("--width"), "{outcome:?}");
}

#[test]
#[ignore = "needs Python"]
fn a_differential_graph_shows_growth_shrinkage_and_what_vanished() {
    let picture = Picture::of("--diff", "m;up 10 40\nm;down 50 30\nm;gone 20 0\nm;new 0 10\n");
    let is_red = |name| picture.frame(name).fill.starts_with("rgb(255,");
    let is_blue = |name| picture.frame(name).fill.ends_with(",255)");
    assert!(is_red("up") && is_red("new") && is_blue("down") && is_blue("gone"));
    assert_eq!(picture.frame("up").title, "up (40 samples, 40.00%; +30.00%)");
    assert_eq!(picture.frame("gone").title, "gone (20 samples, 20.00%; -20.00%)");
    assert_eq!(picture.frame("gone").x, picture.frame("[vanished]").x);
}

#[test]
#[ignore = "needs Python"]
fn a_base_function_keeps_its_own_samples() {
    let picture = Picture::of("--base f", "f 1\nm;f 2\nm;f;g 4\nm;x;f;f 8\nm;other 16\n");
    assert_eq!(picture.frame("all").width, 15);
    let outcome = Scratch::new().run("echo 'parse 1' | flamegraph --base prase");
    assert!(outcome.status == 2 && outcome.stderr.contains("nearest: parse"), "{outcome:?}");
}

#[test]
#[ignore = "needs Python"]
fn reverse_merges_leaves_and_inverted_hangs_from_the_top() {
    let picture = Picture::of("--reverse --inverted", "a;leaf 1\nb;leaf 2\n");
    assert_eq!(picture.frame("leaf").width, 3);
    assert!(picture.frame("leaf").y < picture.frame("a").y);
}

#[test]
#[ignore = "needs Python"]
fn a_chart_runs_from_left_to_right() {
    let picture = Picture::of("--flamechart", "m;z 1\nm;z 1\nm;a 3\nm;z 4\n");
    let spans: Vec<_> = picture.frames("z").iter().map(|z| (z.x, z.width)).collect();
    assert_eq!((spans, picture.frame("m").width), (vec![(0, 2), (5, 4)], 9));
    let halves = Picture::of("--flamechart", "a 0.5\nb 1\na 0.5\n");
    assert_eq!(halves.frame("b").title, "b (1 samples, 50.00%)");
}

#[test]
#[ignore = "needs Python"]
fn narrow_frames_go_but_their_weight_stays() {
    let text = "m;wide 990\nm;thin;deep 6\nother 4\n";
    for flags in ["--minwidth 1%", "--width 1020 --minwidth 10"] {
        let picture = Picture::of(flags, text);
        assert_eq!((picture.0.len(), picture.frame("m").width), (3, 996));
        assert_eq!(picture.frame("all").width, 1000);
    }
    assert_eq!(Picture::of("--minwidth 0", text).0.len(), 6);
}

#[test]
fn a_stack_of_60000_frames_is_drawn() {
    let scratch = Scratch::new();
    scratch.write("in", format!("{}leaf 1\n", "f;".repeat(60_000)));
    let count = scratch.ok("ulimit -s 512; flamegraph --reverse in | grep -o '<title>f ' | wc -l");
    assert_eq!(count.trim(), "60000");
}

#[test]
#[ignore = "needs Python"]
fn text_as_people_save_it_gives_the_same_bytes() {
    let scratch = Scratch::new();
    scratch.write("clean", "app;main;é 60\napp;main;small 10\n");
    let clean = scratch.ok("flamegraph clean");
    for variant in [
        "cat clean",
        "tac clean",
        "gzip < clean",
        "iconv -f UTF-8 -t UTF-16 clean",
        r"printf '\xef\xbb\xbf'; sed 's/$/ \r/' clean",
        r"echo '# by hand'; echo; tr ' ' '\t' < clean",
        r"printf 'app;main;é 29.5\napp;main;small 1e1\napp;main;é 30.50'",
    ] {
        assert!(scratch.ok(&format!("({variant}) | flamegraph")) == clean, "{variant}");
    }
    let outcome = scratch.run("(cat clean; echo 'app;main') | flamegraph");
    assert_eq!((outcome.status, outcome.stdout.as_str()), (2, ""));
    assert!(outcome.stderr.contains("line 3: it does not end in a weight"), "{}", outcome.stderr);
}

#[test]
#[ignore = "needs Python"]
fn kinds_of_code_differ_in_colour() {
    let text = "m;copy 1\nm;copy_[k] 1\nm;run (app.py:3) 1\nm;Hot.spin_[j];Hot.get_[i] 1\nm;f (app.c:3)_[i] 1\n";
    let picture = Picture::of("", text);
    let channels = |frame: &Frame| -> Vec<u32> {
        frame.fill[4..frame.fill.len() - 1].split(',').map(|it| it.parse().unwrap()).collect()
    };
    let hue = |frame: &Frame| match channels(frame)[..] {
        [200..256, _, 0..100] => "warm",
        [0..120, 200..256, 0..120] => "green",
        [0..120, _, 160..256] => "blue",
        _ => "other",
    };
    assert_eq!(picture.frames("copy").into_iter().map(hue).collect::<Vec<_>>(), ["warm", "blue"]);
    let others = ["run (app.py:3)", "Hot.spin", "Hot.get", "f (app.c:3)"];
    assert_eq!(others.map(|name| hue(picture.frame(name))), ["green", "green", "green", "warm"]);
    assert!(Picture::of("--colors red", text).0.iter().all(|frame| channels(frame)[0] >= 200));
}

#[test]
fn a_plain_image_has_short_labels_and_a_legend() {
    let scratch = Scratch::new();
    scratch
        .write("in", "m;outer::inner::Map<int, long>::find(int const&) const 9 10\nm;rest 0 90\n");
    let picture = scratch.ok("flamegraph --diff in");
    assert!(
        picture.contains(">Map::find</text>") && picture.contains("grew (fullest: 90 samples)")
    );
}

#[test]
fn a_picture_without_a_wide_frame_says_so() {
    let scratch = Scratch::new();
    for (text, is_said) in [("a 1\nb 1\n", true), ("m;a 1\nm;b 1\n", true), ("a 9\nb 1\n", false)] {
        scratch.write("in", text);
        let outcome = scratch.run("flamegraph --minwidth 60% in");
        let says = |text: &str| text.contains("is narrower than --minwidth");
        assert_eq!(
            (outcome.status, says(&outcome.stdout), says(&outcome.stderr)),
            (0, is_said, is_said)
        );
    }
}

#[test]
fn only_the_default_width_gives_way_to_many_frames() {
    let scratch = Scratch::new();
    scratch.write("in", (0..5000).map(|n| format!("m;g{};f{n} 1\n", n % 10)).collect::<String>());
    let frames = |flags| scratch.ok(&format!("flamegraph {flags} in | grep -o '<title>' | wc -l"));
    assert_eq!([frames(""), frames("--minwidth 0.1")], ["12\n", "5012\n"]);
}
