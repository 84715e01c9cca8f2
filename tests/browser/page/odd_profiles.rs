//! Hostile and long names, and deep and empty profiles.

use super::reader::{Page, ROW};
use crate::browser::keys;
use crate::recording::{Recording, clock};

fn recording(stacks: &[(u64, &str)]) -> Recording {
    let mut recording = Recording::new(&[clock(1000)]);
    stacks.iter().for_each(|(count, stack)| _ = recording.add(*count, stack));
    recording
}

pub(super) fn names_stay_text(page: &Page<'_>) {
    let name = "</script><!--<img src=x onerror=\"document.title=1\">{{data}}&amp\\'`${1}`";
    page.scratch.write("title", format!("</title>{name}"));
    page.make(recording(&[(9, &format!("{name};{name}"))]), "--title \"$(cat title)\"");
    page.click("by-thread");
    page.zoom(0.5, 2);
    page.click_text("#chosen-edits button", "Root");
    page.browser.reload();
    assert_eq!(page.text("chosen-name"), name);
    assert_eq!([page.text("dropped"), page.text("count")], ["", "1 function"]);
    assert_eq!(page.browser.run("return document.title"), format!("</title>{name}"));
    let fetched = "return document.images.length + performance.getEntriesByType('resource').length";
    assert_eq!(page.browser.run(fetched), 0);
}

pub(super) fn long_names_fit(page: &Page<'_>) {
    let arguments = "std::allocator<char> ".repeat(200);
    let name = format!("{}::detail::Lexer<{arguments}>::scan(int) const", "a".repeat(200));
    page.make(recording(&[(9, &format!("app;main;{name}"))]), "");
    for width in [500, 1280] {
        page.browser.resize(width, 800);
        page.browser.wait_for(&format!("Math.abs(innerWidth - {width}) < 40"));
        assert_eq!(page.zoom(0.5, 2), "detail::Lexer::scan: 100.0%, 9 ms");
        assert_eq!(page.rows("functions")[0], "detail::Lexer::scan 100.0% 100.0%");
        assert_eq!(page.text("chosen-name"), name);
        let clipped =
            "return [...document.querySelectorAll('html, #focus, td.number, td.name, .figures')]
            .filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML.slice(0, 99))";
        assert_eq!(page.browser.run(clipped), serde_json::json!([]));
    }

    page.browser.run(
        "document.getElementById('search').value = '/(a+)+b';
        document.getElementById('search').dispatchEvent(new Event('input'))",
    );
    // Firefox gives such a pattern up by itself.
    page.browser
        .wait_for("/takes too long|Nothing/.test(document.getElementById('matched').textContent)");
    page.click("search");
    page.browser.type_text(&format!("{}/::scan$", keys::ESCAPE));
    page.wait_for_text("matched", "100.0% matched");
}

pub(super) fn deep_stacks_stay_in_view(page: &Page<'_>) {
    let deep = format!("app{};hot", ";step".repeat(200));
    page.make(recording(&[(3000, &deep), (2000, "other;main"), (1, "other;main;rare;rarest")]), "");
    let top = || {
        page.browser
            .run("return document.getElementById('flame-window').scrollTop")
            .as_f64()
            .unwrap()
    };
    page.click_text("#functions .name", "hot");
    assert!(page.shows_colour("--chosen") && top() > 150.0 * ROW);
    let before = top();
    assert!(
        page.zoom(0.7, 3).starts_with("step") && top() == before,
        "a zoom stays under the mouse"
    );
    page.click("unzoom");
    assert_eq!(top(), 0.0);

    page.click_text("#functions .name", "hot");
    page.choose("thread", 2);
    assert_eq!(top(), 0.0);
    page.choose("thread", 0);
    page.browser.type_text("/rarest");
    assert!(page.shows_colour("--match"), "a match that is too narrow to draw is marked");
}

pub(super) fn extremes_open(page: &Page<'_>) {
    page.make(recording(&[(1, &format!("app{};leaf", ";recurse".repeat(20_000)))]), "");
    assert_eq!(page.text("count"), "2 functions");
    page.click_text("#functions .name", "leaf");
    assert!(page.shows_colour("--chosen"));
    page.click("collapse");
    page.click("show-tree");
    assert_eq!(page.rows("tree"), ["recurse 100.0% 0.0%", "leaf 100.0% 100.0%"]);
    page.make(recording(&[]), "");
    assert_eq!(page.text("views"), "There are no samples to show.");
}
