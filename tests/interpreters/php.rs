//! PHP's frames, beside its own `debug_backtrace`.

use crate::support::Scratch;
use crate::{JOBS, assert_own_account, assert_sides, line_of, only, profile, sampled};

const PHP: &str = "/usr/bin/php8.2";

#[track_caller]
fn assert_shapes(scratch: &Scratch, record: &str) {
    scratch.ok(&format!("{record} shapes.php 2> said | psym > named"));
    let said = scratch.ok("grep -F '{main}' said");
    assert_own_account(scratch, &said, str::to_owned);
    let folded = scratch.folded("pfold --lines --function spin named");
    let hot = line_of(scratch, "shapes.php", "// the hot line");
    folded.assert_share(&format!(r";App\\spin \(shapes\.php:{hot}\)"), 0.3);
    only(&folded, "Shape::area")
        .assert_share(r";__libc_start_main\b.*;\{main\} .*;App\\Shape::area ", 0.95);
}

pub(crate) fn assert_version(php: &str) {
    let scratch = Scratch::new();
    assert_shapes(&scratch, &format!("pcollect -- {php}"));
    assert_sides(&profile(&scratch, &format!("-F 9999 -- {php} sides.php 0.5"), ""));
    let flags = "enable_cli=1 jit=tracing jit_buffer_size=16M file_update_protection=0";
    let flags: String = flags.split(' ').map(|flag| format!("-d opcache.{flag} ")).collect();
    let compiled = profile(&scratch, &format!("-F 4999 -- {php} {flags} sides.php 0.3"), "");
    assert_sides(&compiled);
    compiled.assert_share(r"_inner \(sides\.php\)$", 0.3);
}

#[test]
fn every_shape_has_the_stack_that_php_gives() {
    assert_version(PHP);
}

#[test]
fn with_opcache_and_for_an_ordinary_user() {
    let scratch = Scratch::new();
    scratch.write("record", format!("pcollect --pause -- {PHP} -d opcache.enable_cli=1 \"$@\""));
    assert_shapes(&scratch, &format!("{} sh", scratch.as_nobody("sh record \"$@\"")));
}

#[test]
fn a_fiber_starts_at_its_own_function() {
    let scratch = Scratch::new();
    scratch.write(
        "fiber.php",
        "<?php function work() { for ($i = 0; $i < 3e7; $i++); } (new Fiber('work'))->start();",
    );
    let folded =
        profile(&scratch, &format!("-- {PHP} fiber.php"), "--function work --script-frames");
    assert!(folded.total() > 20);
    folded.assert_share(r"^php8\.2;work \(fiber\.php\)$", 1.0);
}

/// One worker compiles the script into the shared cache, and exits. The next only runs it.
#[test]
fn a_worker_of_php_fpm_that_runs_cached_code() {
    let scratch = Scratch::new();
    scratch.write(
        "fpm.conf",
        "[global]\nerror_log = /dev/stderr\n[pool]\nlisten = socket\npm = static\npm.max_children = 1
pm.max_requests = 1\nphp_admin_value[opcache.file_update_protection] = 0",
    );
    let folded = scratch.folded(&format!(
        "{JOBS}\nphp-fpm8.2 -FR -p $PWD -y fpm.conf 2> log & await '[ -S socket ]'
         get='env SCRIPT_FILENAME=shapes.php REQUEST_METHOD=GET cgi-fcgi -bind -connect socket'
         get=${{get/shapes/$PWD/shapes}}; $get > /dev/null; await 'grep -q \"child .* started\" log'
         pcollect -p $! --children -- sh -c \"$get; $get\" | psym | pfold"
    ));
    let folded = only(&sampled(folded), r"\.php\)|\[script\]");
    assert!(folded.total() > 200, "{folded:#?}");
    folded.assert_share(r"^php-fpm8\.2;_start;.*;\{main\} \(shapes\.php\);.*App\\spin ", 0.9);
}
