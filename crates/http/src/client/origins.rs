//! A pool for each origin that a client has used lately.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use corering_net::pool::{Pool, Pooled};

use super::Shared;
use super::connection::Connection;
use super::dial::Dial;
use super::target::Target;

/// At this many origins, the unused ones are cut to the half that was used last. A crawler would
/// otherwise run out of descriptors before its idle connections expire.
const MOST_ORIGINS: usize = 512;

#[derive(Default)]
pub(super) struct Origins {
    known: RefCell<HashMap<Box<str>, Rc<Origin>>>,
    /// How many were left by the last pruning.
    kept: Cell<usize>,
    uses: Cell<u64>,
}

pub(super) struct Origin {
    pub(super) dial: Rc<Dial>,
    pub(super) pool: Pool<Box<Connection>>,
    #[cfg(feature = "http2")]
    pub(super) channels: Option<super::channels::Channels>,
    last_use: Cell<u64>,
}

impl Origins {
    #[inline]
    pub(super) fn get(&self, client: &Shared, target: &Target) -> io::Result<Rc<Origin>> {
        let known = self.known.borrow().get(target.origin()).cloned();
        let origin = known.map_or_else(|| self.add(client, target), Ok)?;
        origin.last_use.set(self.uses.replace(self.uses.get() + 1));
        Ok(origin)
    }

    #[cold]
    fn add(&self, client: &Shared, target: &Target) -> io::Result<Rc<Origin>> {
        let dial = Rc::new(Dial::new(client, target, &["http/1.1"])?);
        let pool = Pool::new(client.limits.pool);
        let origin = Rc::new(Origin {
            dial,
            pool,
            last_use: Cell::new(0),
            #[cfg(feature = "http2")]
            channels: super::channels::Channels::new(client, target)?,
        });
        let known = &mut *self.known.borrow_mut();
        if known.len() >= MOST_ORIGINS.max(2 * self.kept.get()) {
            let mut uses: Vec<u64> = known.values().map(|origin| origin.last_use.get()).collect();
            let (_, &mut oldest, _) = uses.select_nth_unstable(known.len() - MOST_ORIGINS / 2);
            known.retain(|_, origin| {
                let is_in_use = Rc::strong_count(origin) > 1 || origin.pool.in_use() > 0;
                is_in_use || origin.last_use.get() >= oldest
            });
            self.kept.set(known.len());
        }
        known.insert(target.origin().into(), Rc::clone(&origin));
        Ok(origin)
    }
}

impl Origin {
    /// Borrows a connection, which with `must_be_new` has never lain idle.
    #[inline]
    pub(super) async fn borrow(&self, must_be_new: bool) -> io::Result<Pooled<Box<Connection>>> {
        let connect = || {
            let dial = Rc::clone(&self.dial);
            // Boxed, so that the future of every request does not grow by a handshake.
            Box::pin(async move { dial.open().await.map(Connection::new) })
        };
        if must_be_new { self.pool.get_new(connect).await } else { self.pool.get(connect).await }
    }
}
