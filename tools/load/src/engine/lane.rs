//! One generator thread: it connects, waits for the common start, and runs its slots to the end.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use corering_runtime::spawn;
use corering_runtime::time::{self, sleep, timeout};
use futures_util::future::select;
use futures_util::{StreamExt, stream};

use super::Message;
use super::pool::Pool;
use super::recorder::{Ledger, Recorder};
use super::schedule::Schedule;
use super::slot::{Opening, Slot};
use crate::monitor::HEARTBEAT;
use crate::plan::{Plan, share};
use crate::protocol::{Connection, Failure, Protocol, Target};
use crate::units::{nanos, show_time};

/// Requests that came due just before the end may still leave this long after it.
const GRACE: u64 = 100_000_000;
/// More connects at once would overflow a small backlog, and each drop costs a second.
const CONNECTS_AT_ONCE: usize = 32;

/// Nanoseconds since the warm-up began.
#[derive(Debug, Clone, Copy)]
pub(super) struct Clock(Instant);

impl Clock {
    #[inline]
    pub(super) fn instant(self, time: u64) -> Instant {
        self.0 + Duration::from_nanos(time)
    }

    #[inline]
    fn now(self) -> u64 {
        nanos(time::now().saturating_duration_since(self.0))
    }
}

/// What the slots of one thread share.
pub(super) struct Lane {
    pub(super) clock: Clock,
    pub(super) recorder: RefCell<Recorder>,
    pub(super) stopped: Cell<bool>,
    pub(super) paced: bool,
    pub(super) reconnect: bool,
    pub(super) pipeline: usize,
    pub(super) timeout: u64,
    pub(super) seed: u64,
}

impl Lane {
    /// Reads the clock, and moves the recorder on to that second.
    #[inline]
    pub(super) fn tick(&self) -> u64 {
        let now = self.clock.now();
        self.recorder.borrow_mut().advance(now);
        now
    }
}

/// One thread's orders.
pub(super) struct Job {
    pub(super) plan: Plan,
    pub(super) thread: usize,
    pub(super) pipeline: usize,
    pub(super) targets: Arc<[Target]>,
    pub(super) hosts: usize,
    pub(super) stop: Arc<AtomicBool>,
    pub(super) out: Sender<Message>,
    /// Gives the moment to begin, or closes if the run is off.
    pub(super) go: Receiver<Instant>,
}

impl Job {
    pub(super) async fn run<P: Protocol>(self, protocol: Arc<P>) {
        self.drive(|host| {
            let protocol = protocol.clone();
            Rc::new(move || {
                let protocol = protocol.clone();
                Box::pin(async move { protocol.connect(host).await })
            })
        })
        .await;
    }

    async fn drive<C: Connection>(self, opener: impl Fn(usize) -> Rc<dyn Fn() -> Opening<C>>) {
        let plan = &self.plan;
        let slots = share(plan.own_connections(), self.thread, plan.own_threads());
        let (mut hosts, mut failure) = (Vec::new(), None);
        for open in (0..self.hosts).map(opener) {
            let mut connections = Vec::new();
            let opening = self.open_many(
                &*open,
                if plan.reconnect { 1 } else { slots },
                &mut connections,
                &mut failure,
            );
            select(pin!(opening), pin!(self.stop_asked(|| {}))).await;
            hosts.push((open, connections));
        }
        let connected = hosts.iter().any(|(_, connections)| !connections.is_empty());
        let _ = self.out.send(Message::Ready(if connected { Ok(()) } else { Err(failure) }));
        let Ok(clock) = self.go.recv().map(Clock) else { return };
        select(time::sleep_until(clock.0), pin!(self.stop_asked(|| {}))).await;

        let (start, end) = plan.span();
        let lane = Rc::new(Lane {
            clock,
            recorder: RefCell::new(Recorder::new(
                self.out.clone(),
                plan.rate.is_some(),
                (start, end),
                self.targets.len(),
            )),
            stopped: Cell::new(false),
            paced: plan.rate.is_some(),
            reconnect: plan.reconnect,
            pipeline: self.pipeline,
            timeout: nanos(plan.timeout),
            seed: plan.seed,
        });
        let (mut pools, mut tasks) = (Vec::new(), Vec::new());
        for (host, (open, mut connections)) in hosts.into_iter().enumerate() {
            let schedule = Schedule::new(plan, self.thread, self.targets.clone(), host);
            let pool =
                Rc::new(RefCell::new(Pool::new(schedule, clock, end.saturating_add(GRACE), slots)));
            let slot = |index| {
                Slot::new(lane.clone(), (pool.clone(), index), open.clone(), connections.pop())
            };
            tasks.extend((0..slots).map(slot).map(|slot| spawn(slot.run())));
            pools.push(pool);
        }
        let watch = async {
            self.stop_asked(|| {
                let now = lane.tick();
                lane.recorder.borrow_mut().gauge.beat(now);
            })
            .await;
            lane.stopped.set(true);
            pools.iter().for_each(|pool| pool.borrow().wake_all());
            std::future::pending::<()>().await;
        };
        let work = async {
            for task in tasks {
                task.await.expect("a protocol does not panic");
            }
        };
        select(pin!(work), pin!(watch)).await;
        let ledger = self.settle(&lane, &pools);
        let _ = self.out.send(Message::Done(ledger));
    }

    /// Opens connections until there are `count`, or one fails. The rest open on demand.
    async fn open_many<C>(
        &self,
        open: &dyn Fn() -> Opening<C>,
        count: usize,
        opened: &mut Vec<C>,
        failure: &mut Option<Failure>,
    ) {
        let limit = self.plan.timeout;
        let failed = Cell::new(false);
        let attempts = (0..count).take_while(|_| !failed.get()).map(|_| timeout(limit, open()));
        let mut attempts = stream::iter(attempts).buffer_unordered(CONNECTS_AT_ONCE);
        while let Some(attempt) = attempts.next().await {
            let late = |_| {
                Failure::new(
                    "timeout",
                    format_args!("no answer within {}", show_time(nanos(limit) as f64)),
                )
            };
            match attempt.map_err(late).flatten() {
                Ok(connection) => opened.push(connection),
                Err(cause) => {
                    failed.set(true);
                    failure.get_or_insert(cause);
                }
            }
        }
    }

    /// Ends when the stop flag is set, and calls `beat` each time that it looks.
    async fn stop_asked(&self, beat: impl Fn()) {
        while !self.stop.load(Ordering::Relaxed) {
            sleep(HEARTBEAT).await;
            beat();
        }
    }

    /// Accounts for the requests that never left, and closes the books.
    fn settle(&self, lane: &Lane, pools: &[Rc<RefCell<Pool>>]) -> Ledger {
        let (now, interrupted) = (lane.tick(), lane.stopped.get());
        let mut recorder = lane.recorder.borrow_mut();
        for pool in pools {
            pool.borrow_mut()
                .schedule
                .backlog(now, |ticket, weight| recorder.unsent(&ticket, weight, now));
        }
        // A schedule's last request is due before its end, but its rate is over the whole time.
        let (start, end) = self.plan.span();
        let scheduled_end = match (self.plan.rate, self.plan.requests) {
            _ if interrupted => 0,
            (Some(_), None) => end,
            (Some(rate), Some(count)) if rate.from == rate.to => {
                end.min(start.saturating_add((count as f64 / rate.to * 1e9) as u64))
            }
            _ => 0,
        };
        recorder.finish(now.max(scheduled_end), now, interrupted)
    }
}
