//! The payload that runs a prepared statement.

use std::io;

use bytes::BufMut;
use mysql_common::constants::{ColumnType, Command};
use mysql_common::io::BufMutExt;

use crate::error::invalid;
use crate::{Date, DateTime, Params, Value};

const UNSIGNED: u8 = 0x80;

/// Says that a statement must be prepared again, because a parameter has changed its type. MySQL
/// would convert it to the first type, and so take the text "x" for the integer 0.
pub(crate) const RETYPED: io::ErrorKind = io::ErrorKind::Interrupted;

/// Appends the command to run statement `id`, and notes its parameters' types in `known`.
#[inline]
pub(crate) fn execute(
    out: &mut Vec<u8>,
    id: u32,
    known: &mut [ColumnType],
    params: &impl Params,
) -> io::Result<()> {
    let count = known.len();
    if params.count() != count {
        return Err(invalid(format!("it takes {count} parameters, and got {}", params.count())));
    }
    let [a, b, c, d] = id.to_le_bytes();
    // No cursor, and one iteration.
    out.extend_from_slice(&[Command::COM_STMT_EXECUTE as u8, a, b, c, d, 0, 1, 0, 0, 0]);
    if count == 0 {
        return Ok(());
    }
    let nulls = out.len();
    let types = nulls + count.div_ceil(8) + 1;
    out.resize(types + 2 * count, 0);
    // Says that the types follow.
    out[types - 1] = 1;
    let mut scratch = String::new();
    for (index, known) in known.iter_mut().enumerate() {
        let refuse = |problem| invalid(format!("parameter {index} {problem}"));
        scratch.clear();
        let value = params.get(index).to_value(&mut scratch);
        let value = value.map_err(|error| refuse(format!("cannot be converted: {error}")))?;
        let code =
            put(out, value).ok_or_else(|| refuse(format!("is no valid {}", value.kind())))?;
        out[types + 2 * index] = code as u8;
        if matches!(value, Value::UInt(_)) {
            out[types + 2 * index + 1] = UNSIGNED;
        }
        if code == ColumnType::MYSQL_TYPE_NULL {
            out[nulls + index / 8] |= 1 << (index % 8);
        } else if ![code, ColumnType::MYSQL_TYPE_NULL].contains(&std::mem::replace(known, code)) {
            return Err(RETYPED.into());
        }
    }
    Ok(())
}

/// `None` for a value that a server would silently turn into another.
fn put(out: &mut Vec<u8>, value: Value<'_>) -> Option<ColumnType> {
    use ColumnType::*;
    let ((), code) = match value {
        Value::Null => ((), MYSQL_TYPE_NULL),
        Value::Int(number) => (out.put_i64_le(number), MYSQL_TYPE_LONGLONG),
        Value::UInt(number) => (out.put_u64_le(number), MYSQL_TYPE_LONGLONG),
        Value::Float(number) if number.is_finite() => (out.put_f32_le(number), MYSQL_TYPE_FLOAT),
        Value::Double(number) if number.is_finite() => (out.put_f64_le(number), MYSQL_TYPE_DOUBLE),
        Value::Decimal(text) if is_decimal(text) => {
            (out.put_lenenc_str(text.as_bytes()), MYSQL_TYPE_NEWDECIMAL)
        }
        Value::Text(text) => (out.put_lenenc_str(text.as_bytes()), MYSQL_TYPE_VAR_STRING),
        Value::Bytes(bytes) => (out.put_lenenc_str(bytes), MYSQL_TYPE_BLOB),
        Value::Date(date) if date.is_valid() => (put_date(out, 4, date), MYSQL_TYPE_DATE),
        Value::DateTime(at @ DateTime { date, hour, minute, second, .. }) if at.is_valid() => {
            put_date(out, 11, date);
            out.put_slice(&[hour, minute, second]);
            (out.put_u32_le(at.microsecond), MYSQL_TYPE_DATETIME)
        }
        Value::Time(time) if time.is_valid() => {
            out.put_slice(&[12, time.negative.into()]);
            out.put_u32_le(time.hours / 24);
            out.put_slice(&[(time.hours % 24) as u8, time.minute, time.second]);
            (out.put_u32_le(time.microsecond), MYSQL_TYPE_TIME)
        }
        _ => return None,
    };
    Some(code)
}

fn put_date(out: &mut Vec<u8>, length: u8, date: Date) {
    let [low, high] = date.year.to_le_bytes();
    out.put_slice(&[length, low, high, date.month, date.day]);
}

fn is_decimal(text: &str) -> bool {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text).replacen('.', "", 1);
    (1..=65).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
}
