//! Lets the writer thread go on while a pipe is full.
//!
//! That thread also reads the code of virtual machines, which may be gone if it comes late.

use std::io::{self, Write};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

/// How soon a write that waits notices that there is more room.
const ROOM_CHECK: Duration = Duration::from_millis(20);

/// Runs `produce`, whose writes return at once unless over `room()` bytes have yet to reach
/// `output`. Another thread takes them there, and has done so when this returns.
pub(super) fn write_behind<T>(
    mut output: impl Write + Send,
    room: &dyn Fn() -> usize,
    produce: impl FnOnce(&mut dyn Write) -> io::Result<T>,
) -> io::Result<T> {
    let (pieces, to_write) = crossbeam_channel::unbounded::<Vec<u8>>();
    let (report, written) = crossbeam_channel::unbounded();
    std::thread::scope(|scope| {
        std::thread::Builder::new().name("pipe".into()).spawn_scoped(scope, move || {
            for piece in to_write {
                let outcome = output.write_all(&piece).and_then(|()| output.flush());
                let has_failed = outcome.is_err();
                if report.send(outcome.map(|()| piece.len())).is_err() || has_failed {
                    break;
                }
            }
        })?;
        let mut buffer = Buffer { pieces, written, waiting: 0, room };
        let produced = produce(&mut buffer);
        let delivered = Buffer { room: &|| 0, ..buffer }.settle();
        produced.and_then(|value| delivered.map(|()| value))
    })
}

struct Buffer<'a> {
    pieces: Sender<Vec<u8>>,
    /// The length of each piece that has been written, and then the first error.
    written: Receiver<io::Result<usize>>,
    waiting: usize,
    room: &'a dyn Fn() -> usize,
}

impl Buffer<'_> {
    /// Takes in what has been written, until the rest has room.
    fn settle(&mut self) -> io::Result<()> {
        while self.waiting > (self.room)() || !self.written.is_empty() {
            match self.written.recv_timeout(ROOM_CHECK) {
                Err(RecvTimeoutError::Timeout) => {}
                length => self.waiting -= length.map_err(io::Error::other)??,
            }
        }
        Ok(())
    }
}

impl Write for Buffer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // If the thread has ended, it has left the reason.
        let _ = self.pieces.send(bytes.to_vec());
        self.waiting += bytes.len();
        self.settle().map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.settle()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn writes_go_on_while_nobody_reads_and_all_arrive() {
        let (mut reader, writer) = io::pipe().unwrap();
        let bytes: Vec<_> = (0..1 << 20).map(|index: u32| (index % 251) as u8).collect();
        let reading = write_behind(writer, &|| bytes.len(), |output| {
            bytes.chunks(1000).try_for_each(|piece| output.write_all(piece))?;
            Ok(std::thread::spawn(move || {
                let mut read = Vec::new();
                reader.read_to_end(&mut read).map(|_| read)
            }))
        });
        assert!(reading.unwrap().join().unwrap().unwrap() == bytes);
    }

    #[test]
    fn a_failure_is_reported_even_if_it_comes_last() {
        for room in [0, 100] {
            let outcome =
                write_behind(&mut [0; 2][..], &|| room, |output| output.write_all(b"end"));
            assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::WriteZero);
        }
    }
}
