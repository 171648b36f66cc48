//! One of the `-c` connections, through all its reconnects. Every request that it takes from the
//! pool is recorded exactly once.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use corering_runtime::budget;
use corering_runtime::time::{Sleep, sleep_until};

use super::lane::Lane;
use super::pool::Pool;
use super::recorder::End;
use super::schedule::Ticket;
use crate::protocol::{Connection, Failure, Reply, Request};

/// The pause of a closed loop after a connection that gave no reply, so that it does not spin on
/// a server that is down.
const REST: u64 = 10_000_000;

pub(super) type Opening<C> = Pin<Box<dyn Future<Output = Result<C, Failure>>>>;

enum Link<C> {
    /// The next request opens it.
    Closed,
    /// Closed, and taking no request before this time.
    Resting(u64),
    Opening(Opening<C>),
    Open(C),
    /// A request has timed out. The others in flight keep their chance; then it closes.
    Retiring(C),
}

struct Flight {
    ticket: Ticket,
    id: u64,
    sent: u64,
    lag: u64,
}

pub(super) struct Slot<C> {
    lane: Rc<Lane>,
    pool: Rc<RefCell<Pool>>,
    index: usize,
    open: Rc<dyn Fn() -> Opening<C>>,
    link: Link<C>,
    flights: VecDeque<Flight>,
    timer: Sleep,
    next_id: u64,
    newest_answered: u64,
    /// Whether this link has given a reply.
    proven: bool,
    /// Replies in order that are still to come for requests that have timed out.
    overdue: usize,
    /// When it would have had room, had the generator never been late. `None` while it has none.
    free_since: Option<u64>,
    last_lag: u64,
    exhausted: bool,
}

impl<C: Connection> Slot<C> {
    pub(super) fn new(
        lane: Rc<Lane>,
        (pool, index): (Rc<RefCell<Pool>>, usize),
        open: Rc<dyn Fn() -> Opening<C>>,
        connection: Option<C>,
    ) -> Self {
        Self {
            timer: sleep_until(lane.clock.instant(0)),
            lane,
            pool,
            index,
            open,
            link: connection.map_or(Link::Closed, Link::Open),
            flights: VecDeque::new(),
            next_id: 0,
            newest_answered: 0,
            proven: false,
            overdue: 0,
            free_since: Some(0),
            last_lag: 0,
            exhausted: false,
        }
    }

    pub(super) async fn run(mut self) {
        let waker = std::future::poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.pool.borrow_mut().register(self.index, waker);
        std::future::poll_fn(|cx| self.poll(cx)).await;
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.lane.stopped.get() {
            self.end_all(self.lane.tick(), End::Unfinished);
            return Poll::Ready(());
        }
        loop {
            // One reading serves a whole batch of replies and the requests that they release.
            let mut now = None;
            let received = self.receive(cx, &mut now);
            let sent = self.send(cx, &mut now);
            if self.exhausted && self.flights.is_empty() {
                return Poll::Ready(());
            }
            if !(received || sent || self.expire(cx)) {
                return Poll::Pending;
            }
            std::task::ready!(budget::poll_proceed(cx));
        }
    }

    /// Returns whether anything happened.
    fn receive(&mut self, cx: &mut Context<'_>, now: &mut Option<u64>) -> bool {
        loop {
            let result = match &mut self.link {
                Link::Closed | Link::Resting(_) => return false,
                Link::Open(connection) | Link::Retiring(connection) => connection.poll_reply(cx),
                Link::Opening(opening) => match opening.as_mut().poll(cx) {
                    Poll::Ready(Ok(mut connection)) => {
                        self.flights
                            .iter()
                            .for_each(|flight| connection.send(&mut self.request(flight)));
                        self.link = Link::Open(connection);
                        return true;
                    }
                    Poll::Ready(Err(failure)) => Poll::Ready(Err(failure.in_connect())),
                    Poll::Pending => Poll::Pending,
                },
            };
            let Poll::Ready(result) = result else { return false };
            let now = *now.get_or_insert_with(|| self.lane.tick());
            match result {
                Ok(reply) => self.answered(&reply, now),
                Err(failure) => {
                    let rests = !self.proven && !self.lane.paced && !self.flights.is_empty();
                    self.end_all(now, End::Failed(&failure));
                    self.relink(if rests { Link::Resting(now + REST) } else { Link::Closed });
                }
            }
            if self.flights.is_empty() {
                return true;
            }
        }
    }

    #[inline]
    fn answered(&mut self, reply: &Reply, now: u64) {
        self.proven = true;
        let flight = match reply.id {
            None if self.overdue > 0 => {
                self.overdue -= 1;
                None
            }
            None => self.flights.pop_front(),
            Some(id) => self
                .flights
                .binary_search_by_key(&id, |flight| flight.id)
                .ok()
                .and_then(|at| self.flights.remove(at)),
        };
        let mut recorder = self.lane.recorder.borrow_mut();
        match flight {
            Some(flight) => {
                recorder.ended(
                    &flight.ticket,
                    flight.sent,
                    now,
                    reply.failure.as_deref().map_or(End::Ok, End::Failed),
                );
                if recorder.is_measured(&flight.ticket) {
                    recorder.tally().bytes_read += reply.bytes as u64;
                    recorder.tally().reordered += u64::from(flight.id < self.newest_answered);
                }
                self.newest_answered = self.newest_answered.max(flight.id);
                self.last_lag = flight.lag;
            }
            None => recorder.tally().stray += 1,
        }
        drop(recorder);
        let spent = self.flights.is_empty()
            && (self.lane.reconnect || matches!(self.link, Link::Retiring(_)));
        if reply.last || spent {
            self.relink(if self.flights.is_empty() {
                Link::Closed
            } else {
                Link::Opening((self.open)())
            });
        }
    }

    fn relink(&mut self, link: Link<C>) {
        (self.link, self.proven, self.overdue) = (link, false, 0);
    }

    fn end_all(&mut self, now: u64, end: End<'_>) {
        for flight in self.flights.drain(..) {
            self.lane.recorder.borrow_mut().ended(&flight.ticket, flight.sent, now, end);
            self.last_lag = flight.lag;
        }
    }

    #[inline]
    fn request(&self, flight: &Flight) -> Request {
        Request::new(flight.id, flight.ticket.number, flight.ticket.target, self.lane.seed)
    }

    /// Sends what is due, while there is room. Returns whether it sent anything.
    fn send(&mut self, cx: &mut Context<'_>, now: &mut Option<u64>) -> bool {
        let first_id = self.next_id;
        while !self.exhausted {
            if self.flights.len() >= self.lane.pipeline
                || !matches!(self.link, Link::Open(_) | Link::Closed)
            {
                self.free_since = None;
                self.pool.borrow_mut().leave(self.index);
                break;
            }
            let now = *now.get_or_insert_with(|| self.lane.tick());
            let free_since = *self.free_since.get_or_insert(now - self.last_lag);
            let Poll::Ready(ticket) = self.pool.borrow_mut().poll_ticket(self.index, now, cx)
            else {
                break;
            };
            let Some(ticket) = ticket else {
                self.exhausted = true;
                break;
            };
            // Waiting for a busy connection is the server's doing. Any other delay is ours.
            let flight = Flight {
                ticket,
                id: self.next_id,
                sent: now,
                lag: now - ticket.due.max(free_since),
            };
            self.next_id += 1;
            self.lane.recorder.borrow_mut().sent(&ticket, flight.lag);
            let mut request = self.request(&flight);
            self.flights.push_back(flight);
            match &mut self.link {
                Link::Open(connection) => connection.send(&mut request),
                _ => self.link = Link::Opening((self.open)()),
            }
        }
        self.next_id != first_id
    }

    /// Times out the oldest request or ends a rest, if it is time. Returns whether it was.
    fn expire(&mut self, cx: &mut Context<'_>) -> bool {
        let deadline = match (&self.link, self.flights.front()) {
            (Link::Resting(until), _) => *until,
            (_, Some(oldest)) => oldest.sent + self.lane.timeout,
            (_, None) => return false,
        };
        self.timer.reset(self.lane.clock.instant(deadline));
        if Pin::new(&mut self.timer).poll(cx).is_pending() {
            return false;
        }
        let mut link = std::mem::replace(&mut self.link, Link::Closed);
        if let Some(flight) = self.flights.pop_front() {
            let now = self.lane.tick();
            self.lane.recorder.borrow_mut().ended(&flight.ticket, flight.sent, now, End::TimedOut);
            self.last_lag = flight.lag;
            if let Link::Open(connection) = &mut link
                && !self.lane.reconnect
                && connection.survives_timeout(flight.id)
            {
                self.link = link;
                return true;
            }
        }
        match link {
            _ if self.flights.is_empty() => self.relink(Link::Closed),
            Link::Open(connection) | Link::Retiring(connection) => {
                self.link = Link::Retiring(connection);
                self.overdue += 1;
            }
            opening => self.link = opening,
        }
        true
    }
}
