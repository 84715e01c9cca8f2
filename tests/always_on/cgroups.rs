//! Samples carry their cgroup, and real containers are profiled from outside and from inside.

use serde_json::json;

use crate::support::{Scratch, alone};
use crate::{PRELUDE, assert_contains, built};

const POD: &str = "0f1e2d3c-1111-2222-3333-444455556666";

/// Runs `script` with `$top`, a cgroup of its own. Only the unified hierarchy is to be seen.
fn with_cgroup(scratch: &Scratch, script: &str) -> String {
    let top = scratch.path("").file_name().unwrap().to_str().unwrap().to_owned();
    let mount = "mount -t cgroup2 none /sys/fs/cgroup";
    let outcome = scratch.run(&alone(&format!(
        "{PRELUDE}; set -e; {mount}; top=/{top}; mkdir /sys/fs/cgroup$top\n{script}"
    )));
    scratch.ok(&alone(&format!("{mount} && find /sys/fs/cgroup/{top} -depth -type d -delete")));
    assert_eq!(outcome.status, 0, "{outcome:?}");
    outcome.stdout
}

#[test]
fn a_sample_has_the_cgroup_that_its_thread_was_in() {
    let scratch = built();
    with_cgroup(
        &scratch,
        "export all=/sys/fs/cgroup$top; mkdir -p $all/old.service/inner; pcollect -- sh -c \
         'echo $$ >$all/old.service/inner/cgroup.procs; ./shares 60; mkdir $all/new.scope
          echo $$ >$all/new.scope/cgroup.procs; ./shares 30; echo $$ >$all/cgroup.procs
          rmdir $all/new.scope' | psym -o p",
    );
    // Rounded samples would differ by one between a filtered fold and a part of a whole one.
    let fold = "pfold --weight period --comm shares";
    let units = scratch
        .folded(&format!("pconvert --to jsonl p | pconvert --from jsonl | {fold} --by unit"));
    let (old, new) = (units.weight("^old.service;"), units.weight("^new.scope;"));
    assert!(old > new && new > 0 && old + new == units.total(), "{units:?}");
    for filter in ["--unit old", "--unit 'o*.service'", "-G '/perfpipe-*/old.service'"] {
        assert_eq!(scratch.folded(&format!("{fold} {filter} --hide main p")).total(), old);
    }
    assert_contains(&scratch.ok("preport --sort cgroup p"), "/old.service/inner");
    assert_contains(&scratch.run("pfold --unit odl.service p").stderr, "nearest: old.service");
}

/// Writes runc's `config.json` for a container that runs `script` as an ordinary user, with the
/// host's libraries. As under Docker, `perf_event_open` and `bpf` are denied without `capabilities`.
fn configure(scratch: &Scratch, script: &str, capabilities: &[&str]) {
    let bind = |from: &str, to: &str| json!({"destination": to, "source": from, "options": ["bind", "ro"]});
    let denied: &[&str] =
        if capabilities.is_empty() { &["perf_event_open", "bpf"] } else { &["acct"] };
    let sets = ["bounding", "effective", "permitted", "inheritable", "ambient"];
    let namespaces =
        ["pid", "mount", "network", "ipc", "uts", "cgroup"].map(|it| json!({"type": it}));
    let config = json!({
        "ociVersion": "1.0.2",
        "root": {"path": "root"},
        "process": {
            "args": ["/bin/sh", "-c", script], "cwd": "/", "env": ["PATH=/tools:/usr/bin"],
            "user": {"uid": 65534, "gid": 65534},
            "capabilities": serde_json::Map::from_iter(sets.map(|set| (set.into(), json!(capabilities)))),
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
            bind("/usr", "/usr"), bind("bin", "/tools"),
        ],
        "linux": {
            "cgroupsPath": "TOP/kubepods/podPOD/ID".replace("POD", POD).replace("ID", &"ab".repeat(32)),
            "namespaces": namespaces,
            "seccomp": {"defaultAction": "SCMP_ACT_ALLOW",
                "syscalls": [{"names": denied, "action": "SCMP_ACT_ERRNO"}]},
        },
    });
    scratch.write("config.json", config.to_string());
    // This puts the tools in `bin`.
    scratch.as_nobody("");
    scratch.ok("mkdir -p root; cp shares root/app; for name in bin lib lib64; do ln -sfn usr/$name root/$name; done");
}

const RUN: &str = "sed -i s,TOP,$top, config.json; runc --root state run --no-new-keyring box";

#[test]
fn a_container_is_profiled_from_outside() {
    let scratch = built();
    configure(&scratch, "echo started; /app 1000000", &[]);
    with_cgroup(
        &scratch,
        &format!("{RUN} >said & await '[ -s said ]'; pcollect -G $top --duration 0.5 | psym -o p"),
    );
    let folded = scratch
        .folded(&format!("pfold --pod {POD} --container abababababab --by container,process p"));
    folded.assert_share("^(ab){32};app;_start;.*;main;(large|medium|small)", 0.9);
}

#[test]
fn a_container_profiles_itself_with_the_capabilities_of_the_manual() {
    let scratch = built();
    let script = "exec 2>&1; pcollect -- /app 200 | psym | pfold; true";
    configure(&scratch, script, &[]);
    assert_contains(&with_cgroup(&scratch, RUN), "seccomp");
    configure(&scratch, script, &["CAP_PERFMON", "CAP_BPF"]);
    let text = with_cgroup(&scratch, RUN);
    assert_contains(&text, ";main;large");
    assert!(!text.contains("user mode only") && !text.contains("need BPF"), "{text}");
}
