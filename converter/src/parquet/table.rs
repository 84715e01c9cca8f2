//! Writes rows as one row group after another.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{AsBytes, ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::ColumnPath;
use perfpipe_formats::Label;
use perfpipe_formats::folded::frame_name;
use perfpipe_profile::{CallTree, NodeId};

use crate::StackForm;

/// The columns of text that a [`Lane`] has, in its order.
pub(super) const TEXTS: [&str; 10] = [
    "host",
    "process",
    "comm",
    "cgroup",
    "systemd_unit",
    "container",
    "pod",
    "event",
    "unit",
    "state",
];

/// What many rows have in common. An empty text is null.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Lane {
    pub(super) texts: [String; TEXTS.len()],
    pub(super) labels: Vec<(String, String)>,
}

impl Lane {
    pub(super) fn new(texts: [&str; TEXTS.len()], labels: &[Label]) -> Self {
        let labels = labels.iter().map(|label| (label.key.clone(), label.value.clone()));
        // A map cannot have a key twice.
        let labels = std::collections::BTreeMap::from_iter(labels.rev()).into_iter().collect();
        Self { texts: texts.map(str::to_owned), labels }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RowKey {
    pub(super) lane: u32,
    pub(super) stack: NodeId,
    pub(super) time_ns: u64,
}

/// `weight`, `duration_ns` and `samples`.
pub(super) type Sums = [u64; 3];

/// Values are handed to the library in batches of about this many, or this size.
const BATCH: usize = 1 << 14;
const BATCH_BYTES: usize = 1 << 20;
const DICTIONARY_BYTES: usize = 32 << 20;
const ZSTD_LEVEL: i32 = 6;

/// The library wants an output of its own, from which each finished row group is passed on.
pub(super) struct Table {
    writer: SerializedFileWriter<Vec<u8>>,
    stacks: StackForm,
}

impl Table {
    pub(super) fn new(stacks: StackForm) -> io::Result<Self> {
        let (stack, path) = match stacks {
            StackForm::List => (
                "required group stack (LIST) { repeated group list {
                    required binary element (STRING); } }",
                &["stack", "list", "element"][..],
            ),
            StackForm::Text => ("required binary stack (STRING);", &["stack"][..]),
        };
        let texts: String = TEXTS.map(|name| format!("optional binary {name} (STRING);")).concat();
        let schema = parse_message_type(&format!(
            "message profile {{
                required int64 time (TIMESTAMP(MICROS, true));
                {texts}
                required group labels (MAP) {{ repeated group key_value {{
                    required binary key (STRING); required binary value (STRING); }} }}
                {stack}
                optional binary function (STRING);
                required int64 weight; required int64 duration_ns; required int64 samples;
            }}"
        ))?;
        let stack = ColumnPath::new(path.iter().copied().map(String::from).collect());
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_column_statistics_enabled(stack, EnabledStatistics::None);
        let writer =
            SerializedFileWriter::new(Vec::new(), Arc::new(schema), properties.build().into())?;
        Ok(Self { writer, stacks })
    }

    pub(super) fn write(
        &mut self,
        rows: &[(RowKey, Sums)],
        (lanes, tree): (&[Lane], &CallTree),
        output: &mut impl Write,
    ) -> io::Result<()> {
        let bytes = |text: &str| ByteArray::from(text);
        let names: Vec<_> = tree.labels().map(|label| bytes(label.name())).collect();
        let name = |node| names[tree.label_id(node) as usize].clone();
        let mut group = self.writer.next_row_group()?;
        let mut columns = Columns { group: &mut group, rows };
        columns.write::<Int64Type>(|(key, _), values| values.push((key.time_ns / 1000) as i64))?;
        let mut of_lanes = |of: &dyn Fn(&Lane) -> Vec<ByteArray>| {
            let all: Vec<_> = lanes.iter().map(of).collect();
            columns.write::<ByteArrayType>(|(key, _), values| {
                values.extend_from_slice(&all[key.lane as usize])
            })
        };
        for index in 0..TEXTS.len() {
            let text =
                |lane: &Lane| Some(bytes(&lane.texts[index])).filter(|it| !it.data().is_empty());
            of_lanes(&|lane| text(lane).into_iter().collect())?;
        }
        of_lanes(&|lane| lane.labels.iter().map(|(key, _)| bytes(key)).collect())?;
        of_lanes(&|lane| lane.labels.iter().map(|(_, value)| bytes(value)).collect())?;
        match self.stacks {
            StackForm::List => columns.write::<ByteArrayType>(|(key, _), values| {
                let start = values.len();
                values.extend(tree.ancestry(key.stack).map(name));
                values[start..].reverse();
            })?,
            StackForm::Text => {
                let names: Vec<_> = tree.labels().map(|label| frame_name(label.name())).collect();
                let mut last = (CallTree::ROOT, bytes(""));
                columns.write::<ByteArrayType>(|(key, _), values| {
                    if last.0 != key.stack {
                        let name = |node| &*names[tree.label_id(node) as usize];
                        let mut frames: Vec<_> = tree.ancestry(key.stack).map(name).collect();
                        frames.reverse();
                        last = (key.stack, frames.join(";").into_bytes().into());
                    }
                    values.push(last.1.clone());
                })?;
            }
        }
        columns.write::<ByteArrayType>(|(key, _), values| values.push(name(key.stack)))?;
        for index in 0..3 {
            let sum = |sums: &Sums| sums[index].try_into().unwrap_or(i64::MAX);
            columns.write::<Int64Type>(|(_, sums), values| values.push(sum(sums)))?;
        }
        group.close()?;
        output.write_all(&std::mem::take(self.writer.inner_mut()))
    }

    pub(super) fn finish(self, output: &mut impl Write) -> io::Result<()> {
        output.write_all(&self.writer.into_inner()?)
    }
}

struct Columns<'a, 'b> {
    group: &'a mut SerializedRowGroupWriter<'b, Vec<u8>>,
    rows: &'a [(RowKey, Sums)],
}

impl Columns<'_, '_> {
    /// Writes the next column. `add` adds a row's values: none for a null or an empty list.
    fn write<T: DataType>(
        &mut self,
        mut add: impl FnMut(&(RowKey, Sums), &mut Vec<T::T>),
    ) -> Result<()> {
        let mut column = self.group.next_column()?.expect("the schema has the column");
        let (mut values, mut defined, mut repeated) = (Vec::new(), Vec::new(), Vec::new());
        let mut bytes = 0;
        for (index, row) in self.rows.iter().enumerate() {
            let start = values.len();
            add(row, &mut values);
            let count = values.len() - start;
            defined.extend(std::iter::repeat_n(i16::from(count > 0), count.max(1)));
            repeated.extend((0..count.max(1)).map(|place| i16::from(place > 0)));
            bytes += values[start..].iter().map(|value| value.as_bytes().len()).sum::<usize>();
            if defined.len() >= BATCH || bytes >= BATCH_BYTES || index + 1 == self.rows.len() {
                column.typed::<T>().write_batch(&values, Some(&defined), Some(&repeated))?;
                values.clear();
                defined.clear();
                repeated.clear();
                bytes = 0;
            }
        }
        column.close()
    }
}
