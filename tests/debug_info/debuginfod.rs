//! Downloads from elfutils' debuginfod, and from servers that misbehave.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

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

/// Answers each request on loopback with what `reply` makes of its head, and then says no more.
/// Returns the server's address, and the heads so far.
fn serve(reply: impl Fn(&str) -> Vec<u8> + Send + 'static) -> (String, Requests) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, requests) = (listener.local_addr().unwrap().to_string(), Requests::default());
    let seen = requests.clone();
    std::thread::spawn(move || {
        let mut open = Vec::new();
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            seen.lock().unwrap().push(head.clone());
            let _ = client.write_all(&reply(&head));
            open.push(client);
        }
    });
    (address, requests)
}

type Requests = Arc<Mutex<Vec<String>>>;

/// A server with one reply to everything, and the setting that points psym to it.
fn mock_server(reply: Vec<u8>) -> (String, Requests) {
    let (address, requests) = serve(move |_| reply.clone());
    (format!("DEBUGINFOD_URLS=http://{address}"), requests)
}

/// Lays `kept/w.debug` out in the folder `served` as a server has it, and returns its build id.
fn lay_out(scratch: &Scratch) -> String {
    scratch.ok("id=$(readelf -n kept/w | sed -n 's/.*Build ID: //p'); mkdir -p served/buildid/$id
                cp kept/w.debug served/buildid/$id/debuginfo; printf $id")
}

/// The replies of a server that has only `kept/w.debug`.
fn debug_file(scratch: &Scratch) -> impl Fn(&str) -> Vec<u8> + Send + use<> {
    let (id, file) = (lay_out(scratch), scratch.read("kept/w.debug"));
    move |head| match head.contains(&id) {
        true => reply("200 OK", file.len(), &file),
        false => reply("404 Not Found", 0, b""),
    }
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
    assert_eq!(requests.lock().unwrap().len(), 0);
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
    let asked = requests.lock().unwrap().len();
    assert!(asked > 0 && !first.stderr.contains("DEBUGINFOD"), "{}", first.stderr);
    assert_eq!(scratch.ok(&format!("{setting} psym run.raw | pfold")), first.stdout);
    assert_eq!(requests.lock().unwrap().len(), asked);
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

#[test]
fn a_folder_can_be_the_server() {
    let scratch = recorded();
    lay_out(&scratch);
    let script = "mv served 'a b'; DEBUGINFOD_URLS=file://$PWD/a%20b/ psym run.raw | pfold";
    scratch.folded(script).assert_share(INLINED, 0.8);
}

#[test]
fn https_trusts_the_system_s_certificates_and_no_others() {
    let scratch = recorded();
    lay_out(&scratch);
    let server = r#"
import http.server, os, ssl
server = http.server.HTTPServer(("127.0.0.1", 8443), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
os.chdir("served")
print(flush=True)
server.serve_forever()"#;
    scratch.write("server.py", server);
    let script = r#"
        set -e -o pipefail
        ip link set lo up
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
            -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false
        exec 3< <(exec python3 server.py 2> server.log)
        trap "kill $!" EXIT
        read -r <&3
        export DEBUGINFOD_URLS=https://127.0.0.1:8443
        psym run.raw 2> refused | pfold > untrusted
        mount --bind cert.pem /etc/ssl/certs/ca-certificates.crt
        psym run.raw | pfold"#;
    scratch.write("served.sh", script);
    scratch.folded("unshare --net --mount bash served.sh").assert_share(INLINED, 0.8);
    scratch.folded("grep -q certificate refused && cat untrusted").assert_share(UNNAMED, 0.8);
}

#[test]
fn a_proxy_is_used_where_curl_uses_it_and_gets_the_same_request() {
    let scratch = recorded();
    let id = lay_out(&scratch);
    let ((server, _), (proxy, requests)) =
        (serve(debug_file(&scratch)), serve(debug_file(&scratch)));
    let proxied = || {
        let heads = std::mem::take(&mut *requests.lock().unwrap());
        let head = heads.into_iter().find(|head| head.contains(&id))?;
        let credentials =
            head.lines().find(|it| it.to_lowercase().starts_with("proxy-authorization"));
        Some((head.lines().next()?.to_owned(), credentials?.split_once(':')?.1.to_owned()))
    };
    for (variables, is_proxied) in [
        ("http_proxy=PROXY", true),
        ("ALL_PROXY=PROXY no_proxy=localhost", true),
        ("HTTP_PROXY=PROXY https_proxy=PROXY", false),
        ("http_proxy=PROXY NO_PROXY=localhost,127.0.0.0/8", false),
    ] {
        let variables = variables.replace("=PROXY", &format!("=http://me:p%40ss@{proxy}"));
        scratch
            .ok(&format!("{variables} curl -sf -o probe http://{server}/buildid/{id}/debuginfo"));
        let by_curl = proxied();
        let script =
            format!("rm -rf .cache; {variables} DEBUGINFOD_URLS={server} psym run.raw | pfold");
        scratch.folded(&script).assert_share(INLINED, 0.8);
        assert_eq!((by_curl.is_some(), proxied()), (is_proxied, by_curl), "{variables}");
    }
}

#[test]
fn a_redirection_is_followed() {
    let scratch = recorded();
    let (server, _) = serve(debug_file(&scratch));
    let (front, _) = serve(move |head| {
        let path = head.split(' ').nth(1).unwrap();
        reply(&format!("302 Found\r\nLocation: http://{server}{path}"), 0, b"")
    });
    let script = format!("DEBUGINFOD_URLS=http://{front} psym run.raw | pfold");
    scratch.folded(&script).assert_share(INLINED, 0.8);
}

#[test]
fn a_live_pipeline_goes_on_during_a_download_and_gets_the_names_afterwards() {
    let scratch = recorded();
    let (answer, gate) = (debug_file(&scratch), scratch.path("answer"));
    let (server, _) = serve(move |head| {
        while !gate.exists() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        answer(head)
    });
    // The server answers only once the name of the recording's last process has come out of psym.
    let script = format!(
        "cp w last_one; pcollect -- sh -c './w; ./last_one' \
         | DEBUGINFOD_URLS={server} DEBUGINFOD_TIMEOUT=20 psym > named &
         until grep -qs last_one named; do sleep 0.05; done; touch answer; wait $! && pfold named"
    );
    scratch.folded(&script).assert_share(INLINED, 0.8);
}

#[test]
fn the_kernel_is_fetched_only_when_asked_for() {
    let scratch = Scratch::new();
    scratch.ok("pcollect -o run.raw -- env -i dd if=/dev/zero of=/dev/null bs=1M count=2000");
    let id = perfpipe_binary::build_id::of_notes(&std::fs::read("/sys/kernel/notes").unwrap());
    let id = perfpipe_formats::text::hex(&id);
    let (setting, requests) = mock_server(reply("404 Not Found", 0, b""));
    for (flag, is_asked) in [("", false), ("--fetch-vmlinux", true)] {
        scratch.folded(&format!("{setting} psym {flag} run.raw | pfold")).assert_share("read", 0.3);
        assert_eq!(requests.lock().unwrap().iter().any(|head| head.contains(&id)), is_asked);
    }
}
