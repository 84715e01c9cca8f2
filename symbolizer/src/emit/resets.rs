//! Decides when the stream drops its definitions, so that no stage's memory grows for good.

use std::io;

use super::generated::Generated;
use super::stream::Stream;

/// The most that definitions take while they may all be needed again.
const DEFINITION_BYTES: usize = 48 << 20;
/// A reset makes names final, so it is put off this far for a runtime that tells them at its exit.
const DEFINITION_BYTES_WITHOUT_NAMES: usize = 8 * DEFINITION_BYTES;
/// Once this many threads and functions have ended, a lower limit holds: much of what is defined
/// is then of no more use, and the rest is quick to define again.
const MANY_ENDED: usize = 1024;
const DEFINITION_BYTES_UNDER_CHURN: usize = 2 << 20;

/// What has happened since the last reset.
#[derive(Default)]
pub(super) struct Resets {
    ended: usize,
    /// How often the reset has been put off.
    delays: usize,
}

impl Resets {
    /// Notes that threads have exited, or that functions of scripts have been freed.
    pub(super) fn count_ended(&mut self, count: usize) {
        self.ended += count;
    }

    pub(super) fn is_due(
        &mut self,
        stream: &mut Stream<'_, '_>,
        generated: &Generated,
    ) -> io::Result<bool> {
        let bytes = stream.writer.tables().bytes();
        if self.ended >= MANY_ENDED && bytes > DEFINITION_BYTES_UNDER_CHURN {
            self.ended = 0;
            return Ok(!generated.awaits_names());
        } else if bytes <= (1 + self.delays) * DEFINITION_BYTES {
            return Ok(false);
        } else if !generated.awaits_names() {
            return Ok(true);
        }
        self.delays += 1;
        let is_too_much = self.delays * DEFINITION_BYTES >= DEFINITION_BYTES_WITHOUT_NAMES;
        if is_too_much {
            let cause =
                "Java's methods stay unnamed in the samples so far, which are too many to hold";
            stream.warn(format!("{cause}: run `jcmd PID Compiler.perfmap` from time to time"))?;
        }
        Ok(is_too_much)
    }
}
