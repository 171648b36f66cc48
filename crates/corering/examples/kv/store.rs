//! One shard of the cache.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// A full shard refuses new values until others expire or are deleted.
const MAX_BYTES: usize = 256 << 20;
/// Roughly what the map and the allocator add to an item.
const OVERHEAD_BYTES: usize = 100;
/// A larger expiry is a Unix time, not a number of seconds.
const THIRTY_DAYS: i64 = 30 * 24 * 3600;

pub(crate) struct Item {
    /// The whole answer to a `get`.
    reply: Arc<[u8]>,
    expires: Option<Instant>,
}

impl Item {
    pub(crate) fn new(key: &[u8], flags: u32, expiry: i64, value: &[u8], now: Instant) -> Item {
        let mut reply = Vec::with_capacity(key.len() + value.len() + 32);
        reply.extend(b"VALUE ".iter().chain(key));
        write!(reply, " {flags} {}\r\n", value.len()).expect("a Vec takes any bytes");
        reply.extend_from_slice(value);
        reply.extend_from_slice(b"\r\n");
        let mut life = Duration::from_secs(expiry.max(0).unsigned_abs());
        if expiry > THIRTY_DAYS {
            life = life.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        }
        Item { reply: reply.into(), expires: now.checked_add(life).filter(|_| expiry != 0) }
    }

    fn is_live(&self, now: Instant) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }

    fn cost(&self, key: &[u8]) -> usize {
        key.len() + self.reply.len() + OVERHEAD_BYTES
    }
}

#[derive(Default)]
pub(crate) struct Store {
    items: HashMap<Box<[u8]>, Item>,
    bytes: usize,
}

impl Store {
    pub(crate) fn get(&self, key: &[u8], now: Instant) -> Option<&Arc<[u8]>> {
        self.items.get(key).filter(|item| item.is_live(now)).map(|item| &item.reply)
    }

    pub(crate) fn set(&mut self, key: &[u8], item: Item, now: Instant) -> &'static str {
        // Even if the new value is refused, the old one is out of date.
        self.delete(key, now);
        if self.bytes + item.cost(key) > MAX_BYTES {
            return "SERVER_ERROR out of memory storing object\r\n";
        }
        self.bytes += item.cost(key);
        self.items.insert(key.into(), item);
        "STORED\r\n"
    }

    pub(crate) fn delete(&mut self, key: &[u8], now: Instant) -> &'static str {
        let item = self.items.remove(key).inspect(|item| self.bytes -= item.cost(key));
        if item.is_some_and(|item| item.is_live(now)) { "DELETED\r\n" } else { "NOT_FOUND\r\n" }
    }

    pub(crate) fn remove_expired(&mut self, now: Instant) {
        let expired = self.items.extract_if(|_, item| !item.is_live(now));
        self.bytes -= expired.map(|(key, item)| item.cost(&key)).sum::<usize>();
    }
}
