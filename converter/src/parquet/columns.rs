//! Reads one column of a row group, row by row, whichever engine wrote it.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::column::reader::{ColumnReaderImpl, get_typed_column_reader};
use parquet::data_type::{
    ByteArray, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type,
};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::RowGroupReader;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

/// A list's entries are read this many rows at a time.
const BATCH_ROWS: usize = 1024;

/// Gives the values of one row after another: none for a null, and any number for a list.
pub(super) type Rows<T> = Box<dyn FnMut() -> Result<Vec<T>>>;

/// The places, among all columns without parts, of those that make up the column `name`.
pub(super) fn leaves(schema: &SchemaDescriptor, name: &str) -> Vec<usize> {
    let has_name = |&index: &usize| schema.get_column_root(index).name().eq_ignore_ascii_case(name);
    (0..schema.num_columns()).filter(has_name).collect()
}

/// Whether the column has text at this depth of lists.
pub(super) fn is_text(column: &ColumnDescriptor, depth: i16) -> bool {
    column.physical_type() == Type::BYTE_ARRAY
        && column.converted_type() != ConvertedType::DECIMAL
        && column.max_rep_level() == depth
}

pub(super) fn is_number(column: &ColumnDescriptor) -> bool {
    use ConvertedType::*;
    let is_amount = matches!(
        column.converted_type(),
        NONE | DECIMAL | INT_8 | INT_16 | INT_32 | INT_64 | UINT_8 | UINT_16 | UINT_32 | UINT_64
    );
    let has_digits = match column.physical_type() {
        Type::INT32 | Type::INT64 | Type::FLOAT | Type::DOUBLE => true,
        Type::FIXED_LEN_BYTE_ARRAY => column.converted_type() == DECIMAL,
        Type::BOOLEAN | Type::INT96 | Type::BYTE_ARRAY => false,
    };
    is_amount && has_digits && column.max_rep_level() == 0 && tick_ns(column).is_none()
}

/// The nanoseconds in one unit of a column of timestamps.
pub(super) fn tick_ns(column: &ColumnDescriptor) -> Option<u64> {
    let Some(LogicalType::Timestamp(timestamp)) = column.logical_type_ref() else { return None };
    let tick_ns = match timestamp.unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    };
    (column.physical_type() == Type::INT64 && column.max_rep_level() == 0).then_some(tick_ns)
}

pub(super) fn texts(group: &dyn RowGroupReader, index: usize) -> Result<Rows<ByteArray>> {
    rows::<ByteArrayType, _>(group, index, |text| text)
}

/// Rounds to whole numbers. What is negative, too large, or would be rounded away gives `None`.
pub(super) fn numbers(group: &dyn RowGroupReader, index: usize) -> Result<Rows<Option<u64>>> {
    let column = group.metadata().column(index).column_descr();
    let divisor = 10f64.powi(column.type_scale().max(0));
    let real = |value: f64| {
        (value == 0.0 || (0.5..u64::MAX as f64).contains(&value)).then_some(value.round() as u64)
    };
    let whole = move |value: i128| match divisor == 1.0 {
        true => value.try_into().ok(),
        false => real(value as f64 / divisor),
    };
    match column.physical_type() {
        Type::INT32 if column.converted_type() == ConvertedType::UINT_32 => {
            rows::<Int32Type, _>(group, index, |value| Some(value.cast_unsigned().into()))
        }
        Type::INT32 => rows::<Int32Type, _>(group, index, move |value| whole(value.into())),
        Type::FLOAT => rows::<FloatType, _>(group, index, move |value| real(value.into())),
        Type::DOUBLE => rows::<DoubleType, _>(group, index, real),
        Type::FIXED_LEN_BYTE_ARRAY => {
            rows::<FixedLenByteArrayType, _>(group, index, move |value| {
                let digits = Some(value.data()).filter(|bytes| bytes.first() < Some(&0x80))?;
                whole(
                    digits.iter().try_fold(0i128, |sum, &byte| {
                        Some(sum.checked_mul(256)? | i128::from(byte))
                    })?,
                )
            })
        }
        Type::INT64 => rows::<Int64Type, _>(group, index, move |value| whole(value.into())),
        Type::BOOLEAN | Type::INT96 | Type::BYTE_ARRAY => {
            Err(ParquetError::General("not a number".into()))
        }
    }
}

fn rows<T: DataType, V: 'static>(
    group: &dyn RowGroupReader,
    index: usize,
    convert: impl Fn(T::T) -> V + 'static,
) -> Result<Rows<V>> {
    let column = group.metadata().column(index).column_descr_ptr();
    let mut reader: ColumnReaderImpl<T> = get_typed_column_reader(group.get_column_reader(index)?);
    let mut batch = Vec::new().into_iter();
    Ok(Box::new(move || {
        if batch.len() == 0 {
            let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
            let (_, _, levels) = reader.read_records(
                BATCH_ROWS,
                Some(&mut defined),
                Some(&mut repeated),
                &mut values,
            )?;
            let (mut values, mut rows) = (values.into_iter().map(&convert), Vec::<Vec<V>>::new());
            for level in 0..levels {
                if repeated.get(level).is_none_or(|&depth| depth == 0) {
                    rows.push(Vec::new());
                }
                if defined.get(level).is_none_or(|&depth| depth == column.max_def_level()) {
                    rows.last_mut().into_iter().for_each(|row| row.extend(values.next()));
                }
            }
            batch = rows.into_iter();
        }
        batch.next().ok_or_else(|| ParquetError::EOF(format!("{} has too few rows", column.name())))
    }))
}
