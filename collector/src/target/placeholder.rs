//! A thread that only sleeps. Opening the events for it shows what the kernel allows, even while no
//! process matches the target.

use std::io;
use std::time::Duration;

use crossbeam_channel::Sender;

use super::tasks::Stat;

/// The thread ends when this is dropped.
pub(super) struct Placeholder {
    pub(super) tid: u32,
    _alive: Sender<()>,
}

impl Placeholder {
    pub(super) fn new() -> io::Result<Self> {
        let (tell, told) = crossbeam_channel::bounded(1);
        let (_alive, end) = crossbeam_channel::bounded::<()>(0);
        std::thread::Builder::new().name("placeholder".into()).spawn(move || {
            let _ = tell.send(rustix::thread::gettid().as_raw_pid() as u32);
            let _ = end.recv();
        })?;
        let tid = told.recv().map_err(io::Error::other)?;
        while Stat::of(tid).is_some_and(|stat| stat.state == b'R') {
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(Self { tid, _alive })
    }
}
