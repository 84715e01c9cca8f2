//! The systemd unit of the tarball, and the manual's DaemonSet.

use crate::support::{alone, project};
use crate::{PRELUDE, built};

const UNIT: &str = "deploy/systemd/system/perfpipe.service";

#[test]
fn systemd_accepts_the_unit() {
    let outcome = built().run(&format!("systemd-analyze verify --man=no $PROJECT/{UNIT}"));
    assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""));
}

/// The unit's commands run here as systemd would run them, with mounts for its user and its folder.
#[test]
fn only_the_collector_is_privileged_and_a_stop_leaves_a_whole_part() {
    let (scratch, unit) = (built(), std::fs::read_to_string(project().join(UNIT)).unwrap());
    let setting = |key: &str| {
        let value =
            unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap();
        value.replace("$$", "$").replace("%%", "%")
    };
    let [variables, prepare, start] = ["Environment", "ExecStartPre", "ExecStart"].map(setting);
    scratch.as_nobody("");
    let text = scratch.ok(&alone(&format!(
        "{PRELUDE}; set -em; mkdir -p system/etc; PATH=$PWD/bin:$PATH
         systemd-sysusers --root=$PWD/system - <$PROJECT/deploy/sysusers.d/perfpipe.conf
         for name in passwd group; do mount --bind system/etc/$name /etc/$name; done
         mount -t tmpfs none /var/lib; {prepare}; ./shares 1000000 &
         {variables} {start} & await 'pfold /var/lib/perfpipe 2>/dev/null | grep -c large >/dev/null'
         for tool in pcollect psym; do
             status=$(dirname $(grep -lx $tool /proc/[0-9]*/comm | head -1))/status
             grep -q '^CapPrm:.0*$' $status && echo $tool has none || echo $tool has some
         done
         kill -INT -- -$!; wait $!; pfold --comm shares /var/lib/perfpipe/* >folded; stat -c %U /var/lib/perfpipe/*"
    )));
    assert_eq!(text, "pcollect has some\npsym has none\nperfpipe\n");
    scratch.folded("cat folded").assert_share(";main;", 0.8);
}

/// The container's script runs here as the kubelet would run and stop it.
#[test]
fn the_daemon_set_s_script_leaves_a_whole_part() {
    let scratch = built();
    let manual = std::fs::read_to_string(project().join("docs/always-on.md")).unwrap();
    let (_, script) = manual.split_once("- |\n").unwrap();
    let (script, _) = script.split_once("volumeMounts:").unwrap();
    scratch.write("container.sh", script.replace("/parts", "parts"));
    scratch.as_nobody("");
    let text = scratch.ok(&alone(&format!(
        "{PRELUDE}; mkdir parts; PATH=$PWD/bin:$PATH; ./shares 1000000 &
         bash -o pipefail container.sh & await 'pfold parts 2>/dev/null | grep -c large >/dev/null'
         kill $!; wait $!; echo $?; pfold --comm shares parts/* >folded && stat -c %u parts/*"
    )));
    assert_eq!(text, "0\n65534\n");
    scratch.folded("cat folded").assert_share(";main;", 0.8);
}
