//! Downloads from elfutils' debuginfod, and from servers that misbehave.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::{Folded, Scratch};
use crate::{INLINED, UNNAMED, recorded};

/// Runs `script` beside a debuginfod that serves `kept`. The server cannot be told which address
/// to listen on, so both get a network of their own that has only loopback.
fn with_real_server(scratch: &Scratch, script: &str) -> Folded {
    let start = r#"
        set -e -o pipefail
        ip link set lo up
        debuginfod -d :memory: -p 8002 -c 1 -F kept 2>server.log &
        server=$!
        trap 'kill $server' EXIT
        export DEBUGINFOD_URLS=http://127.0.0.1:8002/
        id=$(readelf -n kept/w | sed -n 's/.*Build ID: //p')
        for kind in debuginfo executable; do
            curl -sf --retry 60 --retry-delay 1 --retry-all-errors -o probe ${DEBUGINFOD_URLS}buildid/$id/$kind
        done
    "#;
    scratch.write("served.sh", format!("{start}{script}"));
    scratch.folded("unshare --net bash served.sh")
}

/// Answers every request on loopback with `reply`, and then says no more.
/// Returns the setting that points psym to it, and the count of its requests.
fn mock_server(reply: Vec<u8>) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let setting = format!("DEBUGINFOD_URLS=http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut client in listener.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            count.fetch_add(1, Ordering::SeqCst);
            let _ = client.write_all(&reply);
            open.push(client);
        }
    });
    (setting, requests)
}

fn reply(status: &str, length: usize, body: &[u8]) -> Vec<u8> {
    let head =
        format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

#[test]
fn debug_info_is_downloaded_into_the_cache_that_elfutils_uses() {
    let scratch = recorded();
    with_real_server(&scratch, "psym run.raw | pfold").assert_share(INLINED, 0.8);

    let (setting, requests) = mock_server(reply("500 Unexpected", 0, b""));
    scratch.ok(&format!("cmp kept/w.debug $({setting} debuginfod-find debuginfo ./w)"));
    assert_eq!(requests.load(Ordering::SeqCst), 0);
    scratch.folded(&format!("{setting} psym run.raw | pfold")).assert_share(INLINED, 0.8);
}

#[test]
fn a_program_that_is_gone_is_downloaded_too() {
    let folded = with_real_server(&recorded(), "rm w; psym run.raw | pfold");
    folded.assert_share(INLINED, 0.8);
}

#[test]
fn a_file_that_the_server_lacks_is_not_asked_for_again() {
    let scratch = recorded();
    let (setting, requests) = mock_server(reply("404 Not Found", 0, b""));
    let first = scratch.run(&format!("{setting} psym -q run.raw | pfold"));
    let asked = requests.load(Ordering::SeqCst);
    assert!(asked > 0 && !first.stderr.contains("DEBUGINFOD"), "{}", first.stderr);
    assert_eq!(scratch.ok(&format!("{setting} psym run.raw | pfold")), first.stdout);
    assert_eq!(requests.load(Ordering::SeqCst), asked);
}

#[test]
fn a_server_that_misbehaves_costs_only_the_names() {
    let scratch = recorded();
    scratch.ok("$CC chain.c -o other");
    let other = scratch.read("other");
    for (reply, complaint) in [
        (Vec::new(), "timeout"),
        (reply("200 OK", other.len(), &other[..100]), "stalled"),
        (reply("200 OK", other.len(), &other), "another build id"),
        (reply("200 OK", 5, b"hello"), "ELF"),
        (reply("200 OK", 1 << 40, b""), "the file is over"),
        (reply("503 Busy", 0, b""), "503"),
    ] {
        let (setting, _) = mock_server(reply);
        let outcome = scratch.run(&format!(
            "{setting} DEBUGINFOD_TIMEOUT=2 DEBUGINFOD_CACHE_PATH=cache psym run.raw | pfold"
        ));
        assert!(outcome.status == 0 && outcome.stderr.contains(complaint), "{outcome:?}");
        Folded::parse(&outcome.stdout).assert_share(UNNAMED, 0.8);
        assert_eq!(scratch.ok("mkdir -p cache; find cache -type f"), "", "{complaint}");
    }
}
