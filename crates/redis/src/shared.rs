//! The connection that a worker's tasks share: opening it, waiting for room, and backing off.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Instant;

use corering_runtime::sync::Mutex;
use corering_runtime::time::{now, recent};
use corering_runtime::{JoinHandle, budget, spawn};

use crate::backoff::pause_after;
use crate::link::Link;
use crate::{Error, ErrorKind, Options, Result};

pub(crate) struct Shared {
    pub(crate) options: Rc<Options>,
    link: RefCell<Option<Rc<Link>>>,
    /// Callers that cannot send at once line up here, so that commands keep their order.
    reconnect: Mutex<Reconnect>,
    lined_up: Cell<usize>,
}

#[derive(Default)]
struct Reconnect {
    /// A task of its own, so that it goes on even if every caller gives up sooner than it ends.
    attempt: Option<JoinHandle<(Result<Rc<Link>>, Instant)>>,
    failures: u32,
    /// The last failure, and until when it is the answer to every caller.
    pause: Option<(Error, Instant)>,
}

struct LinedUp<'a>(&'a Cell<usize>);

impl Drop for LinedUp<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

impl Shared {
    pub(crate) fn new(options: Options) -> Shared {
        Shared {
            options: Rc::new(options),
            link: RefCell::new(None),
            reconnect: Mutex::new(Reconnect::default()),
            lined_up: Cell::new(0),
        }
    }

    #[inline]
    fn live_link(&self) -> Option<Rc<Link>> {
        self.link.borrow().clone().filter(|link| link.is_alive())
    }

    /// The link, if a command can be sent on it now.
    #[inline]
    pub(crate) fn ready_link(&self) -> Option<Rc<Link>> {
        let link = self.live_link()?;
        let has_room = self.lined_up.get() == 0
            && link.pending() < self.options.max_pending
            && link.writer.has_room();
        has_room.then_some(link)
    }

    pub(crate) async fn wait_for_link(&self) -> Result<Rc<Link>> {
        let (arrived, limit) = (recent(), self.options.max_pending);
        if self.lined_up.get() + self.live_link().map_or(0, |link| link.pending()) >= limit {
            // A caller that tries again at once must still let the replies in.
            poll_fn(|cx| budget::poll_proceed(cx)).await;
            let problem = format_args!("{limit} calls already wait for Redis (max_pending)");
            return Err(Error::new(ErrorKind::Overloaded, problem));
        }
        self.lined_up.set(self.lined_up.get() + 1);
        let _lined_up = LinedUp(&self.lined_up);
        let mut reconnect = self.reconnect.lock().await;
        let link = match self.live_link() {
            Some(link) => link,
            None => {
                self.link.take();
                let link = reconnect.open(&self.options, arrived).await?;
                self.link.replace(Some(link.clone()));
                link
            }
        };
        link.writer.ready().await?;
        Ok(link)
    }
}

impl Reconnect {
    async fn open(&mut self, options: &Rc<Options>, arrived: Instant) -> Result<Rc<Link>> {
        loop {
            if let Some((error, _)) = self.pause.as_ref().filter(|(_, until)| arrived < *until) {
                return Err(error.clone());
            }
            // An attempt that ended with nobody waiting may be long out of date.
            let stale = self.attempt.as_ref().is_some_and(JoinHandle::is_finished);
            let attempt = self.attempt.get_or_insert_with(|| {
                let options = options.clone();
                spawn(async move { (Link::open(&options).await, now()) })
            });
            let ended = attempt.await;
            self.attempt = None;
            match ended {
                Ok((Ok(link), _)) if link.is_alive() || !stale => {
                    (self.failures, self.pause) = (0, None);
                    return Ok(link);
                }
                Ok((Err(error), when)) => {
                    self.failures = self.failures.saturating_add(1);
                    self.pause = Some((error, when + pause_after(self.failures)));
                }
                Err(error) if !stale => return Err(std::io::Error::from(error).into()),
                _ => {}
            }
        }
    }
}
