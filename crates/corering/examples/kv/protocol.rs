//! The part of memcached's text protocol that this cache speaks.

const MAX_KEY_BYTES: usize = 250;
const MAX_VALUE_BYTES: usize = 1 << 20;
/// A multi-get can be long.
const MAX_LINE_BYTES: usize = 1 << 20;

const MALFORMED: &str = "CLIENT_ERROR bad command line format\r\n";

pub(crate) enum Command<'a> {
    /// Its keys, which [`words`] separates.
    Get(&'a [u8]),
    Set {
        key: &'a [u8],
        flags: u32,
        expiry: i64,
        value: &'a [u8],
        quiet: bool,
    },
    Delete {
        key: &'a [u8],
        quiet: bool,
    },
    /// Only send this.
    Reply(&'static str),
    /// Send this and close. After a bad `set`, its value could be taken for commands.
    Close(&'static str),
}

pub(crate) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b' ').filter(|word| !word.is_empty())
}

/// The first command in `input` and its length, or `None` if it is not all there yet.
pub(crate) fn parse(input: &[u8]) -> Option<(Command<'_>, usize)> {
    let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_LINE_BYTES)]) else {
        let refusal = Command::Close("CLIENT_ERROR line too long\r\n");
        return (input.len() >= MAX_LINE_BYTES).then_some((refusal, 0));
    };
    let line = input[..end].trim_ascii();
    let (name, rest) = line.split_at(words(line).next().map_or(0, <[u8]>::len));
    let command = match name {
        b"get" if rest.is_empty() => Command::Reply("ERROR\r\n"),
        b"get" if words(rest).all(is_key) => Command::Get(rest),
        b"get" => Command::Reply(MALFORMED),
        b"set" => return set(rest, &input[end + 1..]).map(|(set, len)| (set, end + 1 + len)),
        b"delete" => delete(rest).unwrap_or(Command::Reply(MALFORMED)),
        b"version" => Command::Reply("VERSION 1.6.0\r\n"),
        b"quit" => Command::Close(""),
        _ => Command::Reply("ERROR\r\n"),
    };
    Some((command, end + 1))
}

fn set<'a>(arguments: &'a [u8], data: &'a [u8]) -> Option<(Command<'a>, usize)> {
    let mut words = words(arguments);
    let (key, flags, expiry, len) =
        (words.next(), number(words.next()), number(words.next()), number::<usize>(words.next()));
    let (Some(key), Some(flags), Some(expiry), Some(len), Some(quiet)) =
        (key.filter(|key| is_key(key)), flags, expiry, len, is_quiet(words))
    else {
        return Some((Command::Close(MALFORMED), 0));
    };
    if len > MAX_VALUE_BYTES {
        return Some((Command::Close("SERVER_ERROR object too large for cache\r\n"), 0));
    }
    let command = match data.get(..len + 2)?.strip_suffix(b"\r\n") {
        Some(value) => Command::Set { key, flags, expiry, value, quiet },
        None => Command::Close("CLIENT_ERROR bad data chunk\r\n"),
    };
    Some((command, len + 2))
}

fn delete(arguments: &[u8]) -> Option<Command<'_>> {
    let mut words = words(arguments).peekable();
    let key = words.next().filter(|key| is_key(key))?;
    // Old clients send a delay, which must be zero.
    words.next_if(|&word| word == b"0");
    Some(Command::Delete { key, quiet: is_quiet(words)? })
}

fn is_key(word: &[u8]) -> bool {
    word.len() <= MAX_KEY_BYTES
}

fn number<T: std::str::FromStr>(word: Option<&[u8]>) -> Option<T> {
    str::from_utf8(word?).ok()?.parse().ok()
}

/// `None` if the last words are anything but an optional `noreply`.
fn is_quiet<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<bool> {
    match (words.next(), words.next()) {
        (None, _) => Some(false),
        (Some(b"noreply"), None) => Some(true),
        _ => None,
    }
}
