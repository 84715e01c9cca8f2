//! Real recordings, edited into what only other hardware or unlucky timing gives.

use perfpipe_formats::raw::{JitData, Mode, Reader, Record, Sample, Source, Step, Writer};

use crate::recorded;
use crate::support::Scratch;

/// Writes `edited.raw`: `w.raw` with each record replaced by those that `edit` returns.
fn edit(scratch: &Scratch, mut edit: impl FnMut(Record) -> Vec<Record>) {
    let bytes = scratch.read("w.raw");
    let mut reader = Reader::new(&bytes[..]);
    let mut writer = Writer::new(Vec::new(), &reader.open().unwrap().unwrap()).unwrap();
    loop {
        match reader.step() {
            Step::Record(record) => {
                edit(record).into_iter().for_each(|it| writer.write(it).unwrap())
            }
            Step::End(end) => return scratch.write("edited.raw", writer.finish(&end).unwrap()),
        }
    }
}

#[test]
fn a_precise_events_instruction_replaces_the_start_of_the_chain() {
    let scratch = recorded("shares.c", "--call-graph fp");
    edit(&scratch, |mut record| {
        if let Record::Sample(sample) = &mut record {
            (sample.ip, sample.exact_ip) = (sample.ip - 1, true);
        }
        vec![record]
    });
    let hottest = |file: &str| {
        let table = scratch.json(&format!(
            "psym {file} | pconvert --to jsonl | jq -s \
            'map(select(.function == \"large\").stack[-1].function_offset) | max'"
        ));
        table.as_u64().unwrap()
    };
    assert_eq!(hottest("edited.raw"), hottest("w.raw") - 1);
}

/// `edit` for samples in user mode, which it marks as precise, with their address among their
/// registers as the kernel puts it.
fn make_precise(scratch: &Scratch, mut address: impl FnMut(&mut Sample) -> u64) {
    edit(scratch, |mut record| {
        if let Record::Sample(sample) = &mut record
            && sample.mode() == Mode::User
        {
            (sample.ip, sample.exact_ip) = (address(sample), true);
            sample.registers[8] = sample.ip;
        }
        vec![record]
    });
}

/// The word at this distance above the stack pointer.
fn stack_word(sample: &Sample, offset: u64) -> u64 {
    let at = sample.register(7).unwrap() + offset - sample.stack[0].address;
    u64::from_le_bytes(*sample.stack[0].bytes[at as usize..].first_chunk().unwrap())
}

#[test]
fn a_precise_event_keeps_its_stack_when_the_interrupt_comes_in_a_callee() {
    // With IBS, the registers are those of `spin`, and the address is in `middle`.
    let scratch = recorded("chain.c", "");
    let spinning = scratch.folded("psym w.raw | pfold").share(";spin$");
    make_precise(&scratch, |sample| {
        if sample.stack.is_empty() { sample.ip } else { stack_word(sample, 0).wrapping_sub(5) }
    });
    let folded = scratch.folded("psym edited.raw | pfold");
    assert!(spinning > 0.9);
    folded.assert_share("^w;_start;.*;main;outer;middle$", spinning - 0.01);
}

#[test]
fn a_precise_event_keeps_its_stack_when_the_registers_are_from_after_its_instruction() {
    // With adaptive PEBS, a call has pushed its return address. perf asks for no chain with a copy.
    let scratch = recorded("chain.c", "-e uprobe:./w:spin");
    make_precise(&scratch, |sample| {
        sample.user_chain.clear();
        stack_word(sample, 0) - 5
    });
    scratch.folded("psym edited.raw | pfold").assert_share("^w;_start;.*;main;outer;middle$", 1.0);
}

#[test]
fn a_precise_event_without_a_chain_keeps_its_stack_when_the_thread_has_called_on_or_returned() {
    let scratch = recorded("-fno-ipa-stack-alignment chain.c", "-e uprobe:./w:spin");
    // `middle` starts with a subtraction of four bytes from the stack pointer, and then calls.
    make_precise(&scratch, |sample| {
        sample.user_chain.clear();
        stack_word(sample, 0) - 9
    });
    scratch.folded("psym edited.raw | pfold").assert_share("^w;_start;.*;main;outer;middle$", 1.0);
    make_precise(&scratch, |sample| {
        sample.user_chain.clear();
        sample.registers[7] += 8;
        sample.ip
    });
    let folded = scratch.folded("psym edited.raw | pfold");
    folded.assert_share("^w;_start;.*;main;outer;middle;spin$", 1.0);
}

#[test]
fn a_late_perf_map_that_is_split_within_a_name_gives_the_whole_name() {
    let scratch = Scratch::new();
    scratch.ok("$CC jitter.c -o w && pcollect -o w.raw -- unshare --mount sh own_tmp.sh ./w map");
    let (mut map, mut pid) = (Vec::new(), 0);
    edit(&scratch, |record| match record {
        Record::JitData(data) => {
            pid = data.pid;
            map.extend(data.bytes);
            Vec::new()
        }
        Record::Exit(exit) if exit.tid == pid => {
            let piece = |(offset, &byte): (usize, &u8)| {
                let (offset, bytes) = (offset as u64, vec![byte].into());
                Record::JitData(JitData { pid, offset, bytes, ..JitData::default() })
            };
            map.iter().enumerate().map(piece).chain([record]).collect()
        }
        record => vec![record],
    });
    scratch.folded("psym edited.raw | pfold").assert_share(";compile_and_run;first_jitted;", 0.8);
}

#[test]
fn samples_without_registers_do_not_spoil_a_later_recording() {
    let scratch = Scratch::new();
    scratch.ok("$CC -m32 chain.c -o w && pcollect --call-graph none -o bare.raw ./w && pcollect -o w.raw ./w");
    // Counts of samples are rounded by the mean period of all inputs, and so may differ by a few.
    let whole = |files: &str| {
        scratch.folded(&format!("psym {files} | pfold --weight period")).weight(";main;")
    };
    assert_eq!(whole("bare.raw w.raw"), whole("w.raw"));
}
