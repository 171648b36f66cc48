//! One worker's part in a server: set up, wait for the others, serve, drain.

use std::pin::Pin;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{fmt, io};

use corering_runtime::internal::set_drain_deadline;
use corering_runtime::time::{after, now, timeout_at};
use corering_runtime::{spawn, warn, worker_count, worker_index};

use crate::connections::Connections;
use crate::limit::Limit;
use crate::{Service, Setup, SetupError, Socket, Stopping, is_stopping, phase, until_stopping};

/// The time that stop hooks get even when connections have used up the drain limit.
const MIN_STOP_HOOK_TIME: Duration = Duration::from_secs(1);

type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;
pub(crate) type Serving = LocalFuture<()>;

/// What a worker's listeners share.
pub struct Context {
    pub(crate) limit: Arc<Limit>,
    pub(crate) workers: usize,
    pub(crate) connections: Rc<Connections>,
}

impl fmt::Debug for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Context").finish_non_exhaustive()
    }
}

/// One address, set up on one worker.
struct Prepared {
    serving: Serving,
    stop_hook: LocalFuture<()>,
}

type Prepare =
    dyn Fn(socket2::Socket, Rc<Context>) -> LocalFuture<Result<Prepared, SetupError>> + Send + Sync;

/// A user's set-up, with its types erased.
pub(crate) struct Recipe(Box<Prepare>);

impl Recipe {
    pub(crate) fn new<S: Socket, T: Service<S>>(setup: impl Setup<T>) -> Recipe {
        let setup = Arc::new(setup);
        Recipe(Box::new(move |socket, context| {
            let setup = setup.clone();
            Box::pin(async move {
                let service = Rc::new(setup().await?);
                let serving = S::serving(socket, service.clone(), context)?;
                Ok(Prepared { serving, stop_hook: Box::pin(async move { service.stop().await }) })
            })
        }))
    }
}

/// What all workers of a server are given.
pub(crate) struct Plan {
    pub(crate) recipes: Vec<Recipe>,
    /// For each worker, a socket for each recipe.
    pub(crate) sockets: Mutex<Vec<Vec<socket2::Socket>>>,
    pub(crate) limit: Arc<Limit>,
    pub(crate) drain_timeout: Duration,
    pub(crate) set_up: mpsc::Sender<io::Result<()>>,
}

pub(crate) async fn run(plan: Arc<Plan>) {
    let context = Rc::new(Context {
        limit: plan.limit.clone(),
        workers: worker_count(),
        connections: Rc::default(),
    });
    // In a task of its own, so that a panic is reported like an error.
    let Some(outcome) = until_stopping(spawn(set_up(plan.clone(), context.clone()))).await else {
        return;
    };
    let prepared = match outcome.unwrap_or_else(|panic| Err(panic.into())) {
        Ok(prepared) => prepared,
        Err(error) => return drop(plan.set_up.send(Err(describe(&error)))),
    };
    let _ = plan.set_up.send(Ok(()));
    phase::started().await;

    let (serving, stop_hooks): (Vec<_>, Vec<_>) =
        prepared.into_iter().map(|each| (each.serving, each.stop_hook)).unzip();
    let listeners: Vec<_> = serving.into_iter().filter(|_| !is_stopping()).map(spawn).collect();
    Stopping::new().await;

    let deadline = after(now(), plan.drain_timeout);
    for listener in listeners {
        let _ = listener.await;
    }
    let connections = &context.connections;
    if timeout_at(deadline, connections.ended()).await.is_err() {
        warn!("closing {} connections that were still busy at the drain limit", connections.len());
        connections.cancel_all();
        connections.ended().await;
    }
    let hooks_deadline = deadline.max(now() + MIN_STOP_HOOK_TIME);
    for hook in stop_hooks {
        if timeout_at(hooks_deadline, spawn(hook)).await.is_err() {
            warn!("a stop hook was still running at the drain limit");
        }
    }
    set_drain_deadline(deadline);
}

async fn set_up(plan: Arc<Plan>, context: Rc<Context>) -> Result<Vec<Prepared>, SetupError> {
    let sockets = std::mem::take(
        &mut plan.sockets.lock().unwrap_or_else(PoisonError::into_inner)[worker_index()],
    );
    let mut prepared = Vec::new();
    for (recipe, socket) in plan.recipes.iter().zip(sockets) {
        prepared.push(recipe.0(socket, context.clone()).await?);
    }
    Ok(prepared)
}

/// The error itself need not be `Send`, so its kind and its text cross to the starting thread.
fn describe(error: &SetupError) -> io::Error {
    let causes = std::iter::successors(Some(&**error), |error| error.source());
    let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    let kind = error.downcast_ref::<io::Error>().map_or(io::ErrorKind::Other, io::Error::kind);
    io::Error::new(kind, format!("the set-up of worker {} failed: {text}", worker_index()))
}
