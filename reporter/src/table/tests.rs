use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use unicode_width::UnicodeWidthStr;

use super::*;

fn table(name: &str) -> Table {
    let mut table = Table::new([
        Column::new("self_percent", "Self"),
        Column::new("total_ns", "Time").optional(),
        Column::data("address"),
        Column::new("function", "Function"),
    ]);
    table.above("2 samples");
    table.field("samples", 2);
    table.row([Cell::Percent(75.0), Cell::Duration(1_500), Cell::Address(16), Cell::name(name)]);
    table.row([Cell::Percent(5.0), Cell::Empty, Cell::Empty, Cell::name("main")]);
    table
}

fn written(table: &Table, format: Format, width: Option<usize>) -> String {
    let mut output = Vec::new();
    table.write(&mut output, Style { format, width, color: false }).unwrap();
    String::from_utf8(output).unwrap()
}

#[test]
fn text_aligns_numbers_right_and_names_left() {
    let expected =
        "2 samples\n\n  Self     Time  Function\n75.00%  1.50 µs  f\n 5.00%           main\n";
    assert_eq!(written(&table("f"), Format::Text, None), expected);
}

#[test]
fn a_narrow_terminal_drops_optional_columns_and_keeps_both_ends_of_a_name() {
    let text = written(&table("std::collections::hash_map::insert"), Format::Text, Some(28));
    assert!(text.contains("\n75.00%  std::collecti…insert\n"), "{text}");
    assert!(text.ends_with("No room for: Time.\n"), "{text}");
}

#[test]
fn a_function_keeps_its_own_name_in_a_narrow_column() {
    let mut table = Table::new([Column::display("Function")]);
    table.row([Cell::function("└─ [.] ", "ns::Map<int, long>::find_first(int const&) const")]);
    let row = |width| written(&table, Format::Text, width).lines().nth(1).unwrap().to_owned();
    assert!(row(None).ends_with("(int const&) const"));
    assert_eq!(row(Some(30)), "└─ [.] ns::Map::find_first");
    assert_eq!(row(Some(23)), "└─ [.] Map::find_first");
    assert!(row(Some(15)).ends_with(" find_first"));
}

#[test]
fn csv_disarms_formulas_but_not_negative_numbers() {
    let mut table = Table::new([Column::data("a"), Column::data("b")]);
    table.row([Cell::text(" =cmd(),1"), Cell::Integer(-1)]);
    assert_eq!(written(&table, Format::Csv, None), "a,b\n\"' =cmd(),1\",-1\n");
}

#[test]
fn markdown_keeps_names_and_prose_as_text() {
    let mut table = table("a|`b`<i>");
    table.below("[x](y) <img>");
    let text = written(&table, Format::Markdown, None);
    assert!(text.contains("| 75.00% | 1.50 µs | `` a\\|`b`<i> `` |\n"), "{text}");
    assert!(text.ends_with("\n\\[x\\](y) &lt;img&gt;\n"), "{text}");
}

#[test]
fn numbers_read_easily() {
    assert_eq!([0, 999, 1000, 1234567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
    let durations = [999, 99_960, 999_600, 12_345_678_900].map(duration);
    assert_eq!(durations, ["999 ns", "100 µs", "1.00 ms", "12.3 s"]);
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn any_name_fits_is_inert_and_survives_json(
        name in proptest::collection::vec(any::<char>(), 0..60),
        width in 16..100usize,
    ) {
        let name = String::from_iter(name);
        let table = table(&name);
        let text = written(&table, Format::Text, Some(width));
        prop_assert!(text.lines().nth(4).is_some_and(|line| line.ends_with("main")));
        prop_assert!(text.lines().all(|line| line.width() <= width));
        for format in [Format::Text, Format::Json, Format::Csv, Format::Markdown] {
            let text = written(&table, format, None).replace('\n', "");
            prop_assert_eq!(&perfpipe_formats::text::printable(&text), &text);
        }
        let json: serde_json::Value = written(&table, Format::Json, None).parse().unwrap();
        prop_assert_eq!(json["rows"][0]["function"].as_str(), Some(name.as_str()));
        prop_assert_eq!(json["rows"][0]["total_ns"].as_u64(), Some(1500));
    }
}
