//! The access log. Workers put entries in a bounded queue, and one thread of the process writes them,
//! so a slow disk or a full pipe costs lines and never holds up a request.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::TryRecvError::Disconnected;
use std::sync::mpsc::{Receiver, Sender, SyncSender, TrySendError, channel, sync_channel};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use http::{Method, StatusCode};
use tracing::subscriber::NoSubscriber;

use crate::{Next, Request, Response};

const TARGET: &str = "corering::access";

/// With [`PATH_BYTES`], this bounds what a stuck log holds.
const QUEUED_LINES: usize = 16 * 1024;

/// A longer path or method is cut.
const PATH_BYTES: usize = 1024;

/// The writer sleeps this long after it has caught up, so that a busy worker need not wake it.
const PAUSE: Duration = Duration::from_millis(2);

/// How long a worker that has ended waits for its last lines to be written.
const LAST_WAIT: Duration = Duration::from_secs(1);

static DROPPED: AtomicU64 = AtomicU64::new(0);

static QUEUE: LazyLock<SyncSender<Entry>> = LazyLock::new(|| {
    let (sender, receiver) = sync_channel(QUEUED_LINES);
    let writer = thread::Builder::new().name("corering-log".to_owned());
    if let Err(error) = writer.spawn(move || write_entries(&receiver)) {
        corering_runtime::error!("cannot start the thread of the access log: {error}");
    }
    sender
});

thread_local! {
    static FLUSH_AT_EXIT: FlushAtExit = const { FlushAtExit };
}

enum Entry {
    Line(Line),
    /// Dropped once all that came before it has been written.
    Flush(Sender<()>),
}

struct Line {
    start: SystemTime,
    peer: Option<SocketAddr>,
    method: Method,
    path: String,
    status: StatusCode,
    bytes: Option<u64>,
    took: Duration,
}

/// Logs each request once its response is ready: the client's address, the method, the path, the
/// status, the body's length if it is known, and the time taken. The query and the headers are left
/// out, because they may hold secrets. Add it first, so that it sees what other middleware answers.
///
/// A line is a `tracing` event at level INFO with the target `corering::access`, given to the global
/// subscriber on a thread of its own. With no subscriber it goes to standard output. If the log
/// falls 16,384 lines behind, further ones are [dropped and counted](dropped_log_lines).
///
/// Dropping the future drops the handler, and logs nothing.
pub async fn access_log(request: Request, next: Next) -> Response {
    let (start, clock) = (SystemTime::now(), Instant::now());
    let (peer, path) = (request.peer_addr(), request.path());
    let path = path[..path.floor_char_boundary(PATH_BYTES)].to_owned();
    let method = match request.method().as_str().as_bytes().get(..PATH_BYTES) {
        Some(cut) => Method::from_bytes(cut).unwrap_or_default(),
        None => request.method().clone(),
    };
    let mut response = next.run(request).await;
    let (status, bytes) = (response.status(), response.body_mut().length());
    let line = Line { start, peer, method, path, status, bytes, took: clock.elapsed() };
    FLUSH_AT_EXIT.with(|_| {});
    if QUEUE.try_send(Entry::Line(line)).is_err() {
        DROPPED.fetch_add(1, Ordering::Relaxed);
    }
    response
}

/// How many lines of the [`access_log`] this process has dropped, because the log was behind or
/// could not be written. The log also says so itself when it catches up.
pub fn dropped_log_lines() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

fn write_entries(entries: &Receiver<Entry>) {
    // It only runs slower on the core of the worker that started it.
    let _ = corering_runtime::workers::unpin_thread();
    let (mut text, mut reported) = (Vec::new(), 0);
    while let Ok(first) = entries.recv() {
        let is_traced = !tracing::dispatcher::get_default(|to| to.is::<NoSubscriber>());
        let (mut lines, mut flushes) = (0, Vec::new());
        for entry in [first].into_iter().chain(entries.try_iter().take(QUEUED_LINES)) {
            match entry {
                Entry::Line(line) if is_traced => line.trace(),
                Entry::Line(line) => lines += u64::from(line.print(&mut text).is_ok()),
                Entry::Flush(done) => flushes.push(done),
            }
        }
        if !text.is_empty() && io::stdout().write_all(&text).is_err() {
            // Nobody reads the log, and a warning for each batch would flood standard error.
            reported += lines;
            DROPPED.fetch_add(lines, Ordering::Relaxed);
        }
        text.clear();
        let dropped = dropped_log_lines();
        if dropped > reported {
            corering_runtime::warn!("the access log dropped {} lines", dropped - reported);
            reported = dropped;
        }
        drop(flushes);
        thread::sleep(PAUSE);
    }
}

impl Line {
    fn trace(&self) {
        tracing::info!(
            target: TARGET,
            peer = self.peer.map(tracing::field::display),
            method = %self.method,
            path = ?self.path,
            status = self.status.as_u16(),
            bytes = self.bytes,
            micros = self.took.as_micros() as u64,
        );
    }

    fn print(&self, out: &mut Vec<u8>) -> io::Result<()> {
        write!(out, "{}", humantime::format_rfc3339_millis(self.start))?;
        if let Some(peer) = self.peer {
            write!(out, " peer={peer}")?;
        }
        let (method, path, status) = (&self.method, &self.path, self.status.as_str());
        write!(out, " method={method} path={path:?} status={status}")?;
        if let Some(bytes) = self.bytes {
            write!(out, " bytes={bytes}")?;
        }
        writeln!(out, " micros={}", self.took.as_micros())
    }
}

/// Keeps the process from ending before the lines of this thread have been written.
struct FlushAtExit;

impl Drop for FlushAtExit {
    fn drop(&mut self) {
        let (deadline, (done, is_done)) = (Instant::now() + LAST_WAIT, channel());
        let mut flush = Some(Entry::Flush(done));
        // Blocking on a channel needs thread-local data, which may be gone by now.
        while Instant::now() < deadline && is_done.try_recv() != Err(Disconnected) {
            if let Some(entry) = flush.take()
                && let Err(TrySendError::Full(back)) = QUEUE.try_send(entry)
            {
                flush = Some(back);
            }
            thread::sleep(PAUSE);
        }
    }
}
