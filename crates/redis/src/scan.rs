//! `SCAN` and its kin, as streams.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, vec};

use futures_core::Stream;
use futures_core::future::LocalBoxFuture;
use redis::{Cmd, FromRedisValue, ParsingError, ToSingleRedisArg, Value, cmd};

use crate::{Client, Error, Result};

/// The server's own default of 10 would make a round trip of every few keys.
const DEFAULT_COUNT: usize = 500;

/// The next cursor, and the items.
type Page = (u64, Vec<Value>);

/// The items of a scan, fetched a page at a time as they are read.
///
/// An item that is there throughout is seen at least once, and Redis may give it twice. The stream
/// ends after a page has failed: a cursor means nothing to a server that has restarted.
#[must_use = "a scan does nothing unless it is read"]
pub struct Scan<T> {
    client: Client,
    /// The words before the cursor.
    head: Cmd,
    pattern: Option<Vec<Vec<u8>>>,
    count: usize,
    /// `None` after the last page.
    cursor: Option<u64>,
    fetch: Option<LocalBoxFuture<'static, Result<Page>>>,
    page: vec::IntoIter<std::result::Result<T, ParsingError>>,
}

impl Client {
    /// `SCAN`: the keys of the database.
    pub fn scan<T: FromRedisValue>(&self) -> Scan<T> {
        Scan::new(self, cmd("SCAN"))
    }

    /// `HSCAN`: the fields of a hash, as pairs of name and value.
    pub fn hscan<F, V>(&self, key: impl ToSingleRedisArg) -> Scan<(F, V)> {
        Scan::new(self, cmd("HSCAN").arg(key).take())
    }

    /// `SSCAN`: the members of a set.
    pub fn sscan<T: FromRedisValue>(&self, key: impl ToSingleRedisArg) -> Scan<T> {
        Scan::new(self, cmd("SSCAN").arg(key).take())
    }

    /// `ZSCAN`: the members of a sorted set, each with its score.
    pub fn zscan<T: FromRedisValue>(&self, key: impl ToSingleRedisArg) -> Scan<(T, f64)> {
        Scan::new(self, cmd("ZSCAN").arg(key).take())
    }
}

impl<T> Scan<T> {
    fn new(client: &Client, head: Cmd) -> Scan<T> {
        Scan {
            client: client.clone(),
            head,
            pattern: None,
            count: DEFAULT_COUNT,
            cursor: Some(0),
            fetch: None,
            page: Vec::new().into_iter(),
        }
    }

    /// Only the items whose name matches this glob pattern.
    pub fn matching(self, pattern: impl ToSingleRedisArg) -> Scan<T> {
        Scan { pattern: Some(pattern.to_redis_args()), ..self }
    }

    /// About how many items the server looks at for each page; 500 by default.
    pub fn page_size(self, count: usize) -> Scan<T> {
        Scan { count, ..self }
    }
}

impl<T: FromRedisValue> Scan<T> {
    /// The next item, or `None` at the end. Dropping the future loses none.
    pub async fn next(&mut self) -> Option<Result<T>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl<T> Unpin for Scan<T> {}

impl<T: FromRedisValue> Stream for Scan<T> {
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        let scan = self.get_mut();
        loop {
            if let Some(item) = scan.page.next() {
                return Poll::Ready(Some(item.map_err(|error| Error::conversion::<T>(&error))));
            }
            let Some(cursor) = scan.cursor else { return Poll::Ready(None) };
            let fetch = scan.fetch.get_or_insert_with(|| {
                let (client, mut command) = (scan.client.clone(), scan.head.clone());
                command.arg(cursor).arg("COUNT").arg(scan.count);
                command.arg(scan.pattern.as_ref().map(|pattern| ("MATCH", pattern)));
                Box::pin(async move { client.query(&command).await })
            });
            let fetched = ready!(fetch.as_mut().poll(cx));
            (scan.fetch, scan.cursor) = (None, None);
            let (cursor, items) = fetched?;
            scan.cursor = (cursor != 0).then_some(cursor);
            scan.page = T::from_each_redis_values(items).into_iter();
        }
    }
}

impl<T> fmt::Debug for Scan<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scan").field("cursor", &self.cursor).finish_non_exhaustive()
    }
}
