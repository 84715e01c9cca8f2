//! The describer, against a machine whose code the test replaces at will.

use std::cell::RefCell;
use std::rc::Rc;

use perfpipe_formats::raw::{CodeKind, Record, Sample, VmBytecodes, VmCode, VmLocation, VmSite};

use super::describer::Describer;
use super::{Hints, Inspector, Reference};
use crate::runtimes::runtime::IsGenerated;

const MS: u64 = 1_000_000;

/// The name of what is at every address, both as code and as a function, and when the machine last
/// freed something.
#[derive(Clone, Default)]
struct Machine(Rc<RefCell<Option<&'static str>>>, u64);

impl Machine {
    fn read(&self) -> Option<(Option<VmLocation>, &'static str)> {
        let name = (*self.0.borrow())?;
        Some((Some(VmLocation { name: name.into(), ..VmLocation::default() }), name))
    }
}

impl Inspector for Machine {
    type Code = &'static str;
    type Function = &'static str;

    fn scan(&mut self, sample: &Sample, _: IsGenerated<'_>, found: &mut Vec<Reference>) {
        let hints = Hints::default();
        found.extend([Reference::Code(sample.ip, hints), Reference::Bytecodes(1000, hints)]);
    }

    fn code_at(&mut self, _: u64, _: Hints) -> Option<(VmCode, Self::Code)> {
        let kind = CodeKind::Compiled.into();
        self.read()
            .map(|(function, it)| (VmCode { length: 64, kind, function, ..VmCode::default() }, it))
    }

    fn still_has_code(&mut self, code: &Self::Code, _: u64) -> bool {
        *self.0.borrow() == Some(code)
    }

    fn site(&mut self, _: &Self::Code, start: u64) -> Option<VmSite> {
        Some(VmSite { pid: 0, start, length: 1, locations: vec![self.read()?.0?] })
    }

    fn function_at(&mut self, _: u64, _: Hints) -> Option<(VmBytecodes, Self::Function)> {
        self.read().map(|(function, it)| (VmBytecodes { function, ..VmBytecodes::default() }, it))
    }

    fn still_has_function(&mut self, function: &Self::Function) -> bool {
        *self.0.borrow() == Some(function)
    }

    fn start_round(&mut self, _: u64) {}

    fn may_have_freed_since(&self, sample_ns: u64) -> bool {
        self.1 >= sample_ns
    }

    fn has_ended_calmly(&self, _: u64) -> bool {
        self.0.borrow().is_none()
    }
}

/// Each step is the time of a sample, and what the machine holds 30 ms later, when it is read. Gives
/// the name that the stream has for each sample.
fn names(steps: &[(u64, Option<&'static str>)]) -> Vec<String> {
    let machine = Machine::default();
    let mut describer = Describer::new(1, machine.clone());
    let mut known = [None, None];
    let name = |(index, &(ms, held)): (usize, &(u64, _))| {
        machine.0.replace(held);
        let sample = Sample { time_ns: ms * MS, ip: index as u64, ..Sample::default() };
        let mut emit = |record| {
            match record {
                Record::VmCode(code) => known[0] = code.function,
                Record::VmBytecodes(bytecodes) => known[1] = bytecodes.function,
                Record::VmSite(site) => assert_eq!(site.locations.first(), known[0].as_ref()),
                other => panic!("{other:?}"),
            }
            Ok(())
        };
        describer.before(&sample, &|_| true, (ms + 30) * MS, &mut emit).unwrap();
        assert_eq!(known[0], known[1]);
        known[0].clone().unwrap_or_default().name
    };
    steps.iter().enumerate().map(name).collect()
}

#[test]
fn samples_around_a_change_get_neither_name() {
    let steps = [(10, Some("old")), (50, Some("new")), (60, Some("new")), (90, Some("new"))];
    assert_eq!(names(&steps), ["old", "", "", "new"]);
}

#[test]
fn a_change_within_a_round_gives_old_code_no_site_of_the_new() {
    assert_eq!(names(&[(10, Some("old")), (20, Some("new"))]), ["old", "old"]);
}

#[test]
fn code_that_is_read_late_in_a_round_names_no_earlier_sample_of_the_next() {
    let mut describer = Describer::new(1, Machine(Rc::new(Some("new").into()), 100 * MS));
    let is_sent = [(10, 40), (50, 300), (310, 340)].map(|(sample_ms, now_ms)| {
        let (sample, mut is_sent) =
            (Sample { time_ns: sample_ms * MS, ..Sample::default() }, false);
        let mut emit = |record| {
            is_sent |= matches!(record, Record::VmCode(_));
            Ok(())
        };
        describer.before(&sample, &|_| true, now_ms * MS, &mut emit).unwrap();
        is_sent
    });
    assert_eq!(is_sent, [false, false, true]);
}

#[test]
fn an_address_that_was_long_unused_gets_its_new_name_at_once() {
    assert_eq!(names(&[(10, Some("old")), (5000, Some("new"))]), ["old", "new"]);
}

#[test]
fn a_process_that_has_exited_keeps_its_names() {
    assert_eq!(names(&[(10, Some("old")), (5000, None)]), ["old", "old"]);
}

#[test]
fn what_no_sample_needs_is_dropped() {
    assert_eq!(names(&[(10, Some("old")), (60_000, None)]), ["old", ""]);
}
