//! Finds the columns that a profile needs, and adds up the rows.

use parquet::data_type::ByteArray;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};
use perfpipe_formats::Bytes;
use perfpipe_formats::limits::STACK_DEPTH;
use perfpipe_profile::{CallTree, Numbering};
use rustc_hash::FxHashMap;

use super::columns::{self, is_number, is_text, leaves, tick_ns};
use super::table::RowKey;
use crate::error::ImportError;

/// The columns of text that are read, if they are there.
const TEXTS: [&str; 6] = ["host", "process", "comm", "cgroup", "event", "unit"];

/// A row's [`TEXTS`], and its labels.
pub(super) type Lane = ([String; TEXTS.len()], Vec<(String, String)>);

#[derive(Default)]
pub(super) struct Sums {
    pub(super) tree: CallTree,
    pub(super) lanes: Numbering<Lane>,
    /// The weight and the samples.
    pub(super) rows: FxHashMap<RowKey, [u64; 2]>,
    pub(super) has_samples: bool,
}

/// Where the columns are among those without parts.
struct Places {
    stack: usize,
    /// A stack is one text, with `;` between its frames.
    is_folded: bool,
    weight: usize,
    samples: Option<usize>,
    time: Option<(usize, u64)>,
    texts: Vec<Option<usize>>,
    labels: Option<[usize; 2]>,
}

impl From<parquet::errors::ParquetError> for ImportError {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::Invalid(format!("it cannot be read as Parquet ({error})"))
    }
}

impl Places {
    fn of(schema: &SchemaDescriptor) -> Result<Self, ImportError> {
        let find = |name: &str, kind: &str, fits: &dyn Fn(&ColumnDescriptor) -> bool| match leaves(
            schema, name,
        )[..]
        {
            [] => Ok(None),
            [index] if fits(&schema.column(index)) => Ok(Some(index)),
            _ => Err(ImportError::Invalid(format!("the column `{name}` must be {kind}"))),
        };
        let need = |name: &str, kind, fits| {
            find(name, kind, fits)?.ok_or_else(|| {
                let all: Vec<_> =
                    schema.root_schema().get_fields().iter().map(|it| it.name()).collect();
                let all = all.join(", ");
                ImportError::Invalid(format!(
                    "there is no column `{name}`; the query gave: {all:.300}"
                ))
            })
        };
        let is_in_list = |index: &usize| is_text(&schema.column(*index), 1);
        let time = leaves(schema, "time").first().copied();
        let stack =
            need("stack", "text, or a list of text", &|it| is_text(it, 0) || is_text(it, 1))?;
        Ok(Self {
            stack,
            is_folded: !is_in_list(&stack),
            weight: need("weight", "a number", &is_number)?,
            samples: find("samples", "a number", &is_number)?,
            time: time.and_then(|index| Some((index, tick_ns(&schema.column(index))?))),
            texts: TEXTS
                .iter()
                .map(|name| find(name, "text", &|column| is_text(column, 0)))
                .collect::<Result<_, _>>()?,
            labels: <[usize; 2]>::try_from(leaves(schema, "labels"))
                .ok()
                .filter(|it| it.iter().all(is_in_list)),
        })
    }
}

fn text(bytes: &ByteArray) -> String {
    String::from_utf8_lossy(bytes.data()).into_owned()
}

/// The names in a stack that is one text, up to the first that is over the limit.
fn folded_frames(text: &[u8]) -> Vec<&[u8]> {
    if text.is_empty() {
        return Vec::new();
    }
    text.split(|&byte| byte == b';').take(STACK_DEPTH + 1).collect()
}

impl Sums {
    pub(super) fn of(file: Bytes) -> Result<Self, ImportError> {
        let reader = SerializedFileReader::new(file)?;
        let places = Places::of(reader.metadata().file_metadata().schema_descr())?;
        let mut sums = Self { has_samples: places.samples.is_some(), ..Self::default() };
        for index in 0..reader.num_row_groups() {
            sums.add_group(&*reader.get_row_group(index)?, &places)?;
        }
        Ok(sums)
    }

    fn add_group(
        &mut self,
        group: &dyn RowGroupReader,
        places: &Places,
    ) -> Result<(), ImportError> {
        let texts =
            |index: Option<usize>| index.map(|index| columns::texts(group, index)).transpose();
        let numbers =
            |index: Option<usize>| index.map(|index| columns::numbers(group, index)).transpose();
        let mut stacks = columns::texts(group, places.stack)?;
        let [keys, values] = [0, 1].map(|part| texts(places.labels.map(|it| it[part])));
        let mut labels = keys?.zip(values?);
        let mut names =
            places.texts.iter().map(|&index| texts(index)).collect::<Result<Vec<_>, _>>()?;
        let mut amounts = [
            ("weight", numbers(Some(places.weight))?),
            ("samples", numbers(places.samples)?),
            ("time", numbers(places.time.map(|(index, _)| index))?),
        ];
        for _ in 0..group.metadata().num_rows() {
            let mut lane = Lane::default();
            for (name, column) in lane.0.iter_mut().zip(&mut names) {
                let row = column.as_mut().map(|next| next()).transpose()?;
                *name = row.iter().flatten().map(text).collect();
            }
            if let Some((keys, values)) = &mut labels {
                lane.1 = keys()?.iter().map(text).zip(values()?.iter().map(text)).collect();
            }
            let mut row = [0; 3];
            for (amount, (name, column)) in row.iter_mut().zip(&mut amounts) {
                let value =
                    column.as_mut().map(|next| next()).transpose()?.and_then(|mut it| it.pop());
                *amount = value.unwrap_or(Some(0)).ok_or_else(|| {
                    ImportError::Invalid(format!(
                        "the column `{name}` must be 0, or from 0.5 to 2^64"
                    ))
                })?;
            }
            let ([weight, samples, time], texts) = (row, stacks()?);
            let frames: Vec<_> = match &texts[..] {
                [text] if places.is_folded => folded_frames(text.data()),
                names => names.iter().map(ByteArray::data).collect(),
            };
            if frames.len() > STACK_DEPTH {
                return Err(ImportError::Invalid(format!(
                    "a `stack` has over {STACK_DEPTH} frames"
                )));
            }
            let descend = |node, name| self.tree.child_named(node, &String::from_utf8_lossy(name));
            let stack = frames.into_iter().fold(CallTree::ROOT, descend);
            let time_ns = time.saturating_mul(places.time.map_or(0, |(_, tick_ns)| tick_ns));
            let sums = self
                .rows
                .entry(RowKey { lane: self.lanes.number(lane), stack, time_ns })
                .or_default();
            *sums = [sums[0].saturating_add(weight), sums[1].saturating_add(samples)];
        }
        Ok(())
    }
}
