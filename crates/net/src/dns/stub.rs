//! The stub resolver: the hosts file, the search list, the cache, and which server to ask next.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use corering_runtime::spawn_blocking;
use corering_runtime::sync::Semaphore;
use corering_runtime::time::now;
use futures_util::future::{Either, Ready, ready, select};

use super::Failure;
use super::cache::Cache;
use super::exchange::exchange;
use super::files::{Files, Sources};
use super::in_flight::{InFlight, Work};
use super::message::{Answer, Family, MAX_ALIASES, Question, Reply};
use super::settings::Settings;

/// A lookup reads the files again if they were last read longer ago than this.
const FILES_FRESH_FOR: Duration = Duration::from_secs(1);
/// Each query holds a descriptor, and a larger burst overflows a name server's socket buffer.
const MAX_QUERIES_AT_ONCE: usize = 128;

type Outcome = Result<Vec<IpAddr>, Failure>;
type Asking = Either<Ready<Outcome>, Work<Outcome>>;

/// The first addresses of a name. Those of the other family may still be on their way.
pub(crate) struct Found {
    pub(crate) addresses: Vec<IpAddr>,
    late: Option<Asking>,
}

impl Found {
    pub(super) fn complete(addresses: Vec<IpAddr>) -> Found {
        Found { addresses, late: None }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.late.is_none()
    }

    /// Adds the other family's addresses, unless that lookup fails. Dropping the future loses nothing.
    pub(crate) async fn finish(&mut self) {
        if let Some(late) = &mut self.late {
            self.addresses.extend(late.await.unwrap_or_default());
            self.late = None;
        }
    }
}

pub(super) struct Stub {
    sources: Sources,
    files: RefCell<Option<(Instant, Arc<Files>)>>,
    reading: InFlight<(), Result<Arc<Files>, Failure>>,
    cache: RefCell<Cache>,
    asking: InFlight<Question, Outcome>,
    queries: Semaphore,
    /// Which server to start with: the last that answered, or the next in turn.
    first_server: Cell<usize>,
}

impl Stub {
    pub(super) fn new(sources: Sources, cache_entries: usize) -> Stub {
        Stub {
            sources,
            files: RefCell::default(),
            reading: InFlight::new(),
            cache: RefCell::new(Cache::new(cache_entries)),
            asking: InFlight::new(),
            queries: Semaphore::new(MAX_QUERIES_AT_ONCE),
            first_server: Cell::new(0),
        }
    }

    pub(super) async fn find(self: &Rc<Self>, name: &str) -> io::Result<Found> {
        let (name, files) = (name.to_ascii_lowercase(), self.files().await?);
        if let Some(addresses) = files.hosts.get(&name) {
            return Ok(Found::complete(addresses.to_vec()));
        }
        let mut first_failure = None;
        for name in files.settings.candidates(&name) {
            let ipv4 = self.ask(Question { name: name.clone(), family: Family::V4 }, &files);
            let ipv6 = self.ask(Question { name, family: Family::V6 }, &files);
            let (first, other) = select(ipv4, ipv6).await.into_inner();
            let failure = match first {
                Ok(addresses) if !addresses.is_empty() => {
                    return Ok(Found { addresses, late: Some(other) });
                }
                first => match other.await {
                    Ok(addresses) if !addresses.is_empty() => {
                        return Ok(Found::complete(addresses));
                    }
                    other => first.and(other).err(),
                },
            };
            match failure {
                // A server that fails for one domain may know the next. One that is silent would only
                // be silent again.
                Some(failure) if failure.0 != ErrorKind::Other => return Err(failure.into()),
                failure => first_failure = first_failure.or(failure),
            }
        }
        Err(first_failure.unwrap_or(Failure(ErrorKind::NotFound, "no such host".into())).into())
    }

    async fn files(self: &Rc<Self>) -> Result<Arc<Files>, Failure> {
        let earlier = match self.files.borrow().clone() {
            Some((read_at, files)) if now() - read_at < FILES_FRESH_FOR => return Ok(files),
            stale => stale.map(|(_, files)| files),
        };
        self.reading.join((), self.clone().read_files(earlier)).await
    }

    async fn read_files(
        self: Rc<Self>,
        earlier: Option<Arc<Files>>,
    ) -> Result<Arc<Files>, Failure> {
        let (sources, to_reuse) = (self.sources.clone(), earlier.clone());
        let read = spawn_blocking(move || sources.read(to_reuse.as_deref()));
        let files = Arc::new(read.await.map_err(io::Error::from)??);
        if earlier.is_some_and(|earlier| earlier.settings != files.settings) {
            self.cache.borrow_mut().clear();
            self.first_server.set(0);
        }
        self.files.replace(Some((now(), files.clone())));
        Ok(files)
    }

    fn ask(self: &Rc<Self>, question: Question, files: &Arc<Files>) -> Asking {
        if question.family == Family::V6 && files.settings.ipv4_only {
            return Either::Left(ready(Ok(Vec::new())));
        }
        if let Some(addresses) = self.cache.borrow().get(&question, now()) {
            return Either::Left(ready(Ok(addresses)));
        }
        let work = self.clone().follow_aliases(question.clone(), files.clone());
        Either::Right(self.asking.join(question, work))
    }

    async fn follow_aliases(self: Rc<Self>, asked: Question, files: Arc<Files>) -> Outcome {
        let _permit = self.queries.acquire().await;
        let (mut question, mut shortest_ttl) = (asked.clone(), Duration::MAX);
        for _ in 0..=MAX_ALIASES {
            let (answer, ttl) = self.ask_servers(&question, &files.settings).await?;
            shortest_ttl = shortest_ttl.min(ttl);
            match answer {
                Answer::Alias(target) => question.name = target,
                Answer::Addresses(addresses) => {
                    self.cache.borrow_mut().put(asked, &addresses, now(), shortest_ttl);
                    return Ok(addresses);
                }
            }
        }
        Err(Failure(ErrorKind::Other, "its aliases (CNAME) go in a circle".into()))
    }

    async fn ask_servers(
        &self,
        question: &Question,
        settings: &Settings,
    ) -> Result<(Answer, Duration), Failure> {
        let (count, first) = (settings.servers.len(), self.first_server.get());
        if settings.rotate {
            self.first_server.set((first + 1) % count);
        }
        let (mut kind, mut problems) = (ErrorKind::HostUnreachable, Vec::new());
        for index in (first..first + count * settings.attempts).map(|turn| turn % count) {
            let server = settings.servers[index];
            let problem = match exchange(question, server, settings).await {
                Ok(Reply::Answer(answer, ttl)) => {
                    // Not after a mere refusal, lest one bad domain move all lookups elsewhere.
                    if !settings.rotate && kind != ErrorKind::Other {
                        self.first_server.set(index);
                    }
                    return Ok((answer, ttl));
                }
                Ok(Reply::Failed(reason)) => {
                    kind = ErrorKind::Other;
                    reason
                }
                Ok(Reply::Truncated) => "its answer is truncated even over TCP".into(),
                Err(error) => {
                    if error.kind() == ErrorKind::TimedOut && kind != ErrorKind::Other {
                        kind = ErrorKind::TimedOut;
                    }
                    error.to_string()
                }
            };
            if problems.len() < count {
                problems.push(format!("name server {server}: {problem}"));
            }
        }
        Err(Failure(kind, problems.join("; ")))
    }
}
