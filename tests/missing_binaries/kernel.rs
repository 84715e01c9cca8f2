//! Kernel names travel in the stream.

use std::collections::BTreeMap;

use perfpipe_formats::raw::Record;

use crate::records;
use crate::support::Scratch;

const READ_ZEROS: &str = "dd if=/dev/zero of=/dev/null bs=1M count=8000 status=none";

#[test]
fn names_from_the_kernel_itself() {
    assert_each_name_precedes_its_first_sample("");
}

#[test]
fn names_from_kallsyms_without_bpf() {
    assert_each_name_precedes_its_first_sample("setpriv --bounding-set=-bpf,-sys_admin");
}

fn assert_each_name_precedes_its_first_sample(prefix: &str) {
    let scratch = Scratch::new();
    scratch.ok(&format!("{prefix} pcollect -o raw -- {READ_ZEROS}"));
    let kallsyms = std::fs::read_to_string("/proc/kallsyms").unwrap();
    let (mut known, mut named, mut addresses) = (BTreeMap::new(), 0, 0);
    for record in records(&scratch, "raw") {
        match record {
            Record::KernelSymbol(symbol) if !symbol.name.is_empty() => {
                let listed = format!("{:016x} ", symbol.address);
                let mut lines = kallsyms.match_indices(&listed).map(|(at, _)| &kallsyms[at + 19..]);
                assert!(lines.any(|line| line.starts_with(&symbol.name)), "{symbol:?}");
                known.insert(symbol.address, symbol.length);
            }
            Record::Sample(sample) => {
                for address in sample.kernel_chain {
                    let before = known.range(..=address).next_back();
                    named +=
                        u32::from(before.is_some_and(|(start, length)| address - start < *length));
                    addresses += 1;
                }
            }
            _ => {}
        }
    }
    assert!(addresses > 100 && named * 100 >= addresses * 99, "{named} of {addresses}");
    assert!(known.len() < 2000, "only those that are needed");
}

#[test]
fn psym_does_not_ask_the_running_kernel() {
    let scratch = Scratch::new();
    let folded = scratch.folded(&format!(
        "pcollect -o raw -- {READ_ZEROS}
         unshare --mount sh -c 'mount --bind /dev/null /proc/kallsyms; psym raw' | pfold"
    ));
    folded.assert_share(";vfs_read;read_zero", 0.7);
}

#[test]
fn hidden_addresses_are_explained() {
    let scratch = Scratch::new();
    let outcome = scratch.run(&format!(
        "sed 's/^[0-9a-f]*/0000000000000000/' /proc/kallsyms > hidden
         unshare --mount sh -c 'mount --bind hidden /proc/kallsyms; pcollect -- {READ_ZEROS}' |
         psym | pfold"
    ));
    assert!(outcome.stderr.contains("kernel.kptr_restrict"), "{outcome:?}");
    assert!(
        outcome.stdout.contains(";read") && !outcome.stdout.contains("vfs_read"),
        "{outcome:?}"
    );
}

#[test]
fn bpf_programs_that_come_and_go_keep_their_own_names() {
    let scratch = Scratch::new();
    let folded =
        scratch.folded("$CC bpf_program.c -o w; pcollect -- ./w first second | psym | pfold");
    folded.assert_share(";bpf_prog_[0-9a-f]+_first", 0.3);
    folded.assert_share(";bpf_prog_[0-9a-f]+_second", 0.3);
}
