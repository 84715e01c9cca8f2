//! The page's stack edits give the stacks that the tools' flags give.

use perfpipe_formats::named::{StackEnd, State};

use super::reader::Page;
use crate::browser::keys;
use crate::recording::{MS, Recording, clock, off_cpu, wait};

/// Opens every row of the call tree, and gives it as folded text with weights in milliseconds.
const FOLD: &str = "
    for (let closed; closed = document.querySelector('#tree [aria-expanded=false] .toggle');) closed.click();
    const path = [], lines = [];
    for (const {ariaLevel, cells} of document.querySelectorAll('#tree tbody tr')) {
        path.splice(ariaLevel - 1, Infinity, cells[2].title);
        if (parseInt(cells[1].title)) lines.push(`${path.join(';')} ${parseInt(cells[1].title)}\\n`);
    }
    return lines.sort().join('')";

pub(super) fn edits_agree_with_pfold(page: &Page<'_>) {
    let mut recording = Recording::new(&[clock(1000), off_cpu()]);
    recording.add(31, "app;main;eval;eval+step;malloc@libc.so.6;fault@[kernel]");
    recording
        .add(32, "app;main;ns::Map<int>::find(char*);hash")
        .add(33, "app;main;ns::Map<int>::find(char const*)");
    recording
        .add_with(34, "app;eval;call;eval;call;eval;leaf", |s| s.end = StackEnd::CopyFull.into());
    recording.add(35, "app;start@libc.so.6").add(3, "app;main;eval;malloc@libc.so.6");
    recording.add_with(1, "app;main;eval;read@libc.so.6", wait(State::Blocked, 36 * MS));
    page.make(recording, "");
    for view in [
        "hide=eval&hide=f?ult",
        "hide-module=libc&hide-module=kernel",
        "ignore=[blocked]&ignore=Map::find&collapse=1",
        "root=eval&prune=ma*&hide=eval",
        "prune=eval&prune=find",
        "root=call&root=::hash&collapse=1",
    ] {
        let flags = view.replace("collapse=1", "collapse-recursion").replace('&', "' '--");
        let folded = page.scratch.ok(&format!("pfold -q --group-by none '--{flags}' p"));
        page.open(&format!("table=tree&{view}"));
        assert_eq!(page.browser.run(FOLD), folded, "{view}");
    }

    // An edit keeps the zoom if it leaves the zoomed box, and its chip undoes it.
    page.open("");
    page.click_text("#functions .name", "hash");
    assert!(page.zoom(0.95 - 35.0 / 204.0, 3).starts_with("hash"));
    page.click("edit-pattern");
    page.browser.type_text(&format!("main{}", keys::ENTER));
    assert_eq!([page.text("focus"), page.text("edits")], ["hash: 15.7%, 32 ms", "Hide main"]);
    page.click_text("#callers .name", "ns::Map");
    page.click_text("#chosen-edits button", "Root");
    assert_eq!(
        page.text("dropped"),
        "The edits drop 84.3%, 172 ms",
        "a whole name has no wildcards"
    );
    page.click_text("#edits button", "Root");
    assert_eq!([page.text("dropped"), page.text("edits")], ["", "Hide main"]);
}
