//! Replies, from bytes that may be cut anywhere.
//!
//! Each byte is looked at once, and memory follows the bytes that have arrived, never a length
//! that a reply claims.

use std::{fmt, mem};

use redis::{PushKind, Value, VerbatimFormat};

const MAX_DEPTH: usize = 100;
const MAX_LINE_BYTES: usize = 1 << 20;
/// The items that an aggregate has room for before any has arrived.
const FIRST_ITEMS: usize = 128;

/// Why a reply was refused. The connection is of no use afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProtocolError {
    /// A value starts with this byte, which is no type of RESP.
    UnknownType(u8),
    /// This part of a value is not well formed.
    Malformed(&'static str),
    /// The reply needs more than this many bytes.
    TooLarge(usize),
    /// A line is longer than 1 MiB.
    LineTooLong,
    /// Aggregates are nested more than 100 deep.
    TooDeep,
}

use ProtocolError::{LineTooLong, Malformed, TooDeep, TooLarge, UnknownType};

/// Reads the replies of one connection.
#[derive(Debug)]
pub struct Decoder {
    max_bytes: usize,
    /// What the present reply may still take.
    allowance: usize,
    /// The aggregates that have begun, outermost first.
    open: Vec<Unfinished<Value>>,
    blob: Option<Unfinished<u8>>,
    /// How much of the unconsumed input is known to hold no line end.
    searched: usize,
}

#[derive(Debug)]
struct Unfinished<T> {
    marker: u8,
    len: usize,
    content: Vec<T>,
}

enum Step {
    Value(Value),
    Began,
    NeedsMore,
}

impl Decoder {
    /// Refuses a reply whose values would take more than `max_bytes` of memory.
    pub fn new(max_bytes: usize) -> Decoder {
        Decoder { max_bytes, allowance: max_bytes, open: Vec::new(), blob: None, searched: 0 }
    }

    /// Reads on in the next reply, and moves `input` past what it took. `None` asks for more: call
    /// it again with what is left, followed by new bytes.
    #[inline]
    pub fn decode(&mut self, input: &mut &[u8]) -> Result<Option<Value>, ProtocolError> {
        loop {
            let step =
                if self.blob.is_some() { self.rest_of_blob(input) } else { self.next(input) };
            let mut value = match step? {
                Step::Value(value) => value,
                Step::Began => continue,
                Step::NeedsMore => return Ok(None),
            };
            loop {
                let Some(parent) = self.open.last_mut() else {
                    self.allowance = self.max_bytes;
                    return Ok(Some(value));
                };
                parent.content.push(value);
                match self.open.pop_if(|parent| parent.content.len() == parent.len) {
                    Some(full) => value = aggregate(full.marker, full.content)?,
                    None => break,
                }
            }
        }
    }

    #[inline]
    fn next(&mut self, input: &mut &[u8]) -> Result<Step, ProtocolError> {
        let Some(&marker) = input.first() else { return Ok(Step::NeedsMore) };
        if !matches!(
            marker,
            b'$' | b'+'
                | b':'
                | b'*'
                | b'-'
                | b'_'
                | b','
                | b'#'
                | b'!'
                | b'='
                | b'('
                | b'%'
                | b'~'
                | b'|'
                | b'>'
        ) {
            return Err(UnknownType(marker));
        }
        let Some(line) = self.line(input)? else { return Ok(Step::NeedsMore) };
        Ok(Step::Value(match (marker, line) {
            (b'$' | b'*', b"-1") | (b'_', b"") => Value::Nil,
            (b'$' | b'!' | b'=', _) => return self.begin_blob(marker, length(line)?, input),
            (b'+', b"OK") => Value::Okay,
            (b':', _) => Value::Int(parse(line).ok_or(Malformed("integer"))?),
            (b'*' | b'%' | b'~' | b'|' | b'>', _) => {
                return self.begin_aggregate(marker, length(line)?);
            }
            _ => {
                self.spend(line.len())?;
                simple(marker, line)?
            }
        }))
    }

    /// Takes a whole line, and returns it without its marker and its end.
    #[inline]
    fn line<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, ProtocolError> {
        // Most lines are a few digits, which a plain loop ends sooner than a vectorised search.
        let end = match input.iter().take(8).position(|&byte| byte == b'\n') {
            Some(end) => end,
            None => {
                let from = self.searched.min(input.len());
                let found = memchr::memchr(b'\n', &input[from..]).map(|end| from + end);
                self.searched = found.unwrap_or(input.len());
                match found {
                    _ if self.searched > MAX_LINE_BYTES => return Err(LineTooLong),
                    Some(end) => end,
                    None => return Ok(None),
                }
            }
        };
        self.searched = 0;
        let [_marker, line @ .., b'\r'] = &input[..end] else { return Err(Malformed("line end")) };
        *input = &input[end + 1..];
        Ok(Some(line))
    }

    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<(), ProtocolError> {
        self.allowance = self.allowance.checked_sub(bytes).ok_or(TooLarge(self.max_bytes))?;
        Ok(())
    }

    #[inline]
    fn begin_blob(
        &mut self,
        marker: u8,
        len: usize,
        input: &mut &[u8],
    ) -> Result<Step, ProtocolError> {
        self.spend(len)?;
        if let Some((content, [b'\r', b'\n', rest @ ..])) = input.split_at_checked(len) {
            *input = rest;
            return blob(marker, content.to_vec()).map(Step::Value);
        }
        self.blob = Some(Unfinished { marker, len, content: Vec::new() });
        Ok(Step::Began)
    }

    fn rest_of_blob(&mut self, input: &mut &[u8]) -> Result<Step, ProtocolError> {
        let Some(Unfinished { marker, len, content }) = &mut self.blob else {
            return Ok(Step::Began);
        };
        let (part, rest) = input.split_at(input.len().min(*len - content.len()));
        let arrived = content.len() + part.len();
        if arrived > content.capacity() {
            // Growing in few steps saves copies of a large value.
            content.reserve_exact(arrived.saturating_mul(8).min(*len) - content.len());
        }
        content.extend_from_slice(part);
        *input = rest;
        match rest {
            [] | [b'\r'] => Ok(Step::NeedsMore),
            [b'\r', b'\n', rest @ ..] => {
                *input = rest;
                let value = blob(*marker, mem::take(content));
                self.blob = None;
                value.map(Step::Value)
            }
            _ => Err(Malformed("end of a string")),
        }
    }

    fn begin_aggregate(&mut self, marker: u8, count: usize) -> Result<Step, ProtocolError> {
        let len = match marker {
            b'%' => count.saturating_mul(2),
            // The value that the attributes describe follows them.
            b'|' => count.saturating_mul(2).saturating_add(1),
            _ => count,
        };
        self.spend(len.saturating_mul(size_of::<Value>()))?;
        if len == 0 {
            return aggregate(marker, Vec::new()).map(Step::Value);
        }
        if self.open.len() == MAX_DEPTH {
            return Err(TooDeep);
        }
        let content = Vec::with_capacity(len.min(FIRST_ITEMS));
        self.open.push(Unfinished { marker, len, content });
        Ok(Step::Began)
    }
}

#[inline]
fn length(line: &[u8]) -> Result<usize, ProtocolError> {
    let next = |len: usize, &byte: &u8| {
        len.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)? as usize)
    };
    line.iter().try_fold(0, next).filter(|_| !line.is_empty()).ok_or(Malformed("length"))
}

fn parse<T: std::str::FromStr>(line: &[u8]) -> Option<T> {
    str::from_utf8(line).ok()?.parse().ok()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn simple(marker: u8, line: &[u8]) -> Result<Value, ProtocolError> {
    match (marker, line) {
        (b'+', _) => Ok(Value::SimpleString(text(line))),
        (b'-', _) => server_error(line),
        (b',', _) => parse(line).map(Value::Double).ok_or(Malformed("double")),
        (b'#', b"t" | b"f") => Ok(Value::Boolean(line == b"t")),
        (b'#', _) => Err(Malformed("boolean")),
        // Its type depends on the features of the `redis` crate.
        (b'(', _) => by_redis_crate(&[b"(", line, b"\r\n"], "big number"),
        _ => Err(Malformed("null")),
    }
}

#[inline]
fn blob(marker: u8, content: Vec<u8>) -> Result<Value, ProtocolError> {
    let (format, content) = match (marker, &content[..]) {
        (b'$', _) => return Ok(Value::BulkString(content)),
        (b'!', message) => return server_error(message),
        (_, [b't', b'x', b't', b':', rest @ ..]) => (VerbatimFormat::Text, rest),
        (_, [b'm', b'k', b'd', b':', rest @ ..]) => (VerbatimFormat::Markdown, rest),
        (_, [_, _, _, b':', rest @ ..]) => (VerbatimFormat::Unknown(text(&content[..3])), rest),
        _ => return Err(Malformed("verbatim string")),
    };
    Ok(Value::VerbatimString { format, text: text(content) })
}

/// Only the `redis` crate can make its own errors.
fn server_error(message: &[u8]) -> Result<Value, ProtocolError> {
    by_redis_crate(&[format!("!{}\r\n", message.len()).as_bytes(), message, b"\r\n"], "error")
}

#[cold]
fn by_redis_crate(parts: &[&[u8]], what: &'static str) -> Result<Value, ProtocolError> {
    redis::parse_redis_value(&parts.concat()).map_err(|_| Malformed(what))
}

fn aggregate(marker: u8, mut items: Vec<Value>) -> Result<Value, ProtocolError> {
    let pairs = |items: Vec<Value>| {
        let mut items = items.into_iter();
        std::iter::from_fn(|| items.next().zip(items.next())).collect()
    };
    Ok(match marker {
        b'*' => Value::Array(items),
        b'~' => Value::Set(items),
        b'%' => Value::Map(pairs(items)),
        b'|' => {
            let data = Box::new(items.pop().unwrap_or_default());
            Value::Attribute { data, attributes: pairs(items) }
        }
        _ => {
            let kind = match items.first() {
                Some(Value::BulkString(name)) => push_kind(name),
                Some(Value::SimpleString(name)) => push_kind(name.as_bytes()),
                _ => return Err(Malformed("push")),
            };
            items.remove(0);
            Value::Push { kind, data: items }
        }
    })
}

pub(crate) fn push_kind(name: &[u8]) -> PushKind {
    match name {
        b"message" => PushKind::Message,
        b"pmessage" => PushKind::PMessage,
        b"subscribe" => PushKind::Subscribe,
        b"psubscribe" => PushKind::PSubscribe,
        b"unsubscribe" => PushKind::Unsubscribe,
        b"punsubscribe" => PushKind::PUnsubscribe,
        other => PushKind::Other(text(other)),
    }
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            UnknownType(byte) => write!(
                formatter,
                "the reply is not RESP: a value starts with '{}'",
                byte.escape_ascii()
            ),
            Malformed(what) => write!(formatter, "the reply has a malformed {what}"),
            TooLarge(limit) => {
                write!(formatter, "the reply is larger than max_reply_bytes ({limit})")
            }
            LineTooLong => formatter.write_str("the reply has a line of more than 1 MiB"),
            TooDeep => write!(formatter, "the reply is nested more than {MAX_DEPTH} deep"),
        }
    }
}

impl std::error::Error for ProtocolError {}
