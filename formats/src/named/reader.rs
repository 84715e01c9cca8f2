//! Reads a named stream, keeping its definitions and its ledger.

use std::io::{self, Read};

use prost::Message;

use super::columns::Rows;
use super::definitions::Stacks;
use super::item::Item;
use super::ledger::{Accountant, Ledger};
use super::spool::{Replay, Spool};
use super::{Frame, Sample, Switch, Tables, kind};
use crate::framing::{Damage, UnitReader, decode, decode_into};
use crate::{End, Error, Header, InputKind, Lost, Notice, Throttle, Total};

enum Phase {
    Closed,
    Open,
    /// A reset, or the end, has been read; the spool is being handed out before it takes effect.
    Settling(Option<Replay>, Option<End>),
    Forgotten(Option<End>),
}

/// The latest record of each kind, so that reading allocates nothing.
#[derive(Default)]
struct Latest {
    sample: Sample,
    switch: Switch,
    lost: Lost,
    throttle: Throttle,
    total: Total,
    notice: Notice,
    end: End,
    time_ns: u64,
}

/// Reads one named stream, or several joined ones.
pub struct Reader<R> {
    units: UnitReader<R>,
    tables: Tables,
    accountant: Accountant,
    phase: Phase,
    latest: Latest,
    stacks: Stacks,
    /// The samples that are left of the latest record, if that has columns.
    rows: Rows,
    is_live: bool,
    spool: Option<Spool>,
}

impl<R: Read> Reader<R> {
    /// A reader under which a sample's frames always have their final names. After a provisional
    /// frame it holds samples back, in order, until the next reset or the end.
    pub fn new(input: R) -> Self {
        Self {
            units: UnitReader::new(input, InputKind::Named),
            tables: Tables::new(Header::default()),
            accountant: Accountant::default(),
            phase: Phase::Closed,
            latest: Latest::default(),
            stacks: Stacks::default(),
            rows: Rows::default(),
            is_live: false,
            spool: None,
        }
    }

    /// A reader that holds nothing back, under which provisional frames change in place.
    pub fn live(input: R) -> Self {
        Self { is_live: true, ..Self::new(input) }
    }

    /// The ledger of everything read so far. Unnamed samples enter it at each [`Item::Forget`].
    pub fn ledger(&self) -> &Ledger {
        &self.accountant.ledger
    }

    /// The definitions in force.
    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// After an [`Item::Total`], the gap that it stands for and the tables, if the stream has no
    /// gaps of its own for time in the kernel.
    pub fn implied_gap(&self) -> Option<(Sample, &Tables)> {
        Some((self.accountant.implied_gap(&self.latest.total, &self.tables)?, &self.tables))
    }

    /// Whether the next item may have to wait for input.
    pub fn is_drained(&self) -> bool {
        self.rows.is_empty() && self.units.is_drained()
    }

    /// The next item with the tables that it refers to, or `None` after the last stream.
    pub fn read(&mut self) -> Result<Option<(Item<'_>, &Tables)>, Error> {
        let kind = loop {
            match &mut self.phase {
                Phase::Closed => match self.open()? {
                    true => break kind::HEADER,
                    false => return Ok(None),
                },
                Phase::Open => match self.read_record() {
                    Ok(Some(kind)) => break kind,
                    Ok(None) => {}
                    Err(damage) => {
                        self.rows = Rows::default();
                        let cause = self.units.abandon(damage);
                        self.settle(Some(End::cut_by(cause, self.latest.time_ns)))?;
                    }
                },
                Phase::Settling(replay, end) => {
                    let next = replay.as_mut().map(Replay::next).transpose()?.flatten();
                    let Some((kind, payload)) = next else {
                        self.phase = Phase::Forgotten(end.take());
                        break kind::RESET;
                    };
                    self.latest.decode(kind, payload, &self.tables).map_err(io::Error::from)?;
                    break kind;
                }
                Phase::Forgotten(end) => {
                    self.tables.reset();
                    let Some(end) = end.take() else {
                        self.phase = Phase::Open;
                        continue;
                    };
                    self.latest.end = end;
                    self.phase = Phase::Closed;
                    break kind::END;
                }
            }
        };
        let item = self.latest.item(kind);
        self.accountant.enter(item, &self.tables);
        Ok(Some((item, &self.tables)))
    }

    fn open(&mut self) -> Result<bool, Error> {
        let header = match self.units.open() {
            Ok(Some(header)) => header,
            Ok(None) => return Ok(false),
            // What follows a readable stream must not cost the caller that stream.
            Err(error) if self.ledger().streams > 0 => {
                self.accountant.ledger.mark_cut(&error.to_string());
                return Ok(false);
            }
            Err(error) => return Err(error),
        };
        self.latest.time_ns = header.start_ns;
        self.tables = Tables::new(header);
        self.phase = Phase::Open;
        Ok(true)
    }

    /// Reads one record, and returns its kind if it is to be handed out now.
    fn read_record(&mut self) -> Result<Option<u8>, Damage> {
        if let Some(sample) = self.rows.next() {
            self.latest.sample = sample;
            self.latest.accept_sample(&self.tables)?;
            let Some(spool) = &mut self.spool else { return Ok(Some(kind::SAMPLE)) };
            spool.push(kind::SAMPLE, &self.latest.sample.encode_to_vec())?;
            return Ok(None);
        }
        let unit = self.units.next()?;
        let payload = unit.payload;
        match unit.kind {
            kind::STRING => drop(self.tables.define_string(&decode::<String>(payload)?)?),
            kind::MODULE => drop(self.tables.define_module(decode(payload)?)?),
            kind::THREAD => drop(self.tables.define_thread(decode(payload)?)?),
            kind::RENAME => self.tables.rename(decode(payload)?)?,
            kind::FRAME => {
                let frame: Frame = decode(payload)?;
                if frame.provisional && !self.is_live {
                    self.spool.get_or_insert_with(Spool::new);
                }
                self.tables.define_frame(frame)?;
            }
            kind::STACK => {
                self.stacks.clear();
                decode_into(&mut self.stacks, payload)?;
                self.tables.define_stacks(&self.stacks)?;
            }
            kind::SAMPLE_COLUMNS => self.rows = Rows::new(decode(payload)?)?,
            kind::RESET => self.settle(None)?,
            kind::END => {
                let end = decode(payload)?;
                self.settle(Some(end))?;
            }
            kind if self.latest.decode(kind, payload, &self.tables)? => match &mut self.spool {
                Some(spool) => spool.push(kind, payload)?,
                None => return Ok(Some(kind)),
            },
            _ => unit.skip()?,
        }
        Ok(None)
    }

    fn settle(&mut self, end: Option<End>) -> io::Result<()> {
        self.phase = Phase::Settling(self.spool.take().map(Spool::replay).transpose()?, end);
        Ok(())
    }
}

impl Latest {
    /// Decodes and checks a record that becomes an item; false if `kind` is not one of those.
    fn decode(&mut self, kind: u8, payload: &[u8], tables: &Tables) -> Result<bool, Damage> {
        match kind {
            kind::SAMPLE => {
                self.sample.clear();
                decode_into(&mut self.sample, payload)?;
                self.accept_sample(tables)?;
            }
            kind::SWITCH => {
                self.switch = decode(payload)?;
                tables.check_thread(self.switch.thread)?;
            }
            kind::LOST => {
                self.lost = decode(payload)?;
                tables.check_event(self.lost.event)?;
            }
            kind::THROTTLE => {
                self.throttle = decode(payload)?;
                tables.check_event(self.throttle.event)?;
            }
            kind::TOTAL => {
                self.total = decode(payload)?;
                tables.check_event(self.total.event)?;
            }
            kind::NOTICE => self.notice = decode(payload)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn accept_sample(&mut self, tables: &Tables) -> Result<(), Damage> {
        tables.check_sample(&self.sample)?;
        self.time_ns = self.time_ns.max(self.sample.time_ns);
        Ok(())
    }

    fn item(&self, kind: u8) -> Item<'_> {
        match kind {
            kind::SAMPLE => Item::Sample(&self.sample),
            kind::SWITCH => Item::Switch(&self.switch),
            kind::LOST => Item::Lost(&self.lost),
            kind::THROTTLE => Item::Throttle(&self.throttle),
            kind::TOTAL => Item::Total(&self.total),
            kind::NOTICE => Item::Notice(&self.notice),
            kind::HEADER => Item::Start,
            kind::END => Item::End(&self.end),
            _ => Item::Forget,
        }
    }
}
