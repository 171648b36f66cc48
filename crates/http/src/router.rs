//! Choosing a handler by path and method.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;
use std::task::Context;

use http::{Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::handler::{Handler, Started, erase};
use crate::request::Parts;
use crate::{Error, IntoResponse, Limits, Request, Response, Result};

/// Besides all that is not ASCII, what a client cannot send in a path without encoding it.
const ENCODED_IN_PATHS: &AsciiSet = &CONTROLS.add(b' ');

/// The routes of an HTTP server. Each worker builds its own, so handlers need not be `Send`.
///
/// A handler is an async function or closure from a [`Request`] to anything that is
/// [`IntoResponse`]. In a path, `{name}` matches one segment and a final `{*name}` matches all the
/// rest; fixed text wins over both. A path that matches no route gets 404, and one that matches
/// only with other methods gets 405 with `Allow`.
///
/// ```
/// use corering_http::{Request, Router};
///
/// let router = Router::new()
///     .get("/", async |_| "Hello, World!")
///     .get("/hello/{name}", async |request: Request| {
///         Ok(format!("Hello, {}!", request.param("name")?))
///     })
///     .post("/echo", async |request: Request| request.bytes().await);
/// ```
///
/// # Panics
/// Adding a route panics if its path does not start with `/`, is malformed, or cannot be told
/// from an earlier route's.
#[derive(Default)]
pub struct Router {
    /// The values are indices into `endpoints`, as are those of `patterns`.
    tree: matchit::Router<usize>,
    patterns: HashMap<String, usize>,
    endpoints: Vec<Endpoint>,
    fallback: Option<Box<dyn Handler>>,
    pub(crate) limits: Rc<Limits>,
}

/// The handlers of one path.
#[derive(Default)]
struct Endpoint(Vec<(Method, Box<dyn Handler>)>);

macro_rules! method_routes {
    ($($(#[$doc:meta])* $name:ident => $method:ident,)+) => {$(
        $(#[$doc])*
        #[must_use]
        #[track_caller]
        pub fn $name<R: IntoResponse + 'static>(
            self,
            path: &str,
            handler: impl AsyncFn(Request) -> R + 'static,
        ) -> Self {
            self.route(Method::$method, path, handler)
        }
    )+};
}

impl Router {
    /// A router with no routes and the default [`Limits`].
    pub fn new() -> Self {
        Self::default()
    }

    method_routes! {
        /// Adds a route for `GET`. It also answers `HEAD`, unless that has a route of its own.
        get => GET,
        /// Adds a route for `POST`.
        post => POST,
        /// Adds a route for `PUT`.
        put => PUT,
        /// Adds a route for `PATCH`.
        patch => PATCH,
        /// Adds a route for `DELETE`.
        delete => DELETE,
    }

    /// Adds a route for any one method.
    #[must_use]
    #[track_caller]
    pub fn route<R: IntoResponse + 'static>(
        mut self,
        method: Method,
        path: &str,
        handler: impl AsyncFn(Request) -> R + 'static,
    ) -> Self {
        self.add(method, path, erase(handler));
        self
    }

    /// Sets the handler for paths that match no route, in place of the 404.
    #[must_use]
    pub fn fallback<R: IntoResponse + 'static>(
        mut self,
        handler: impl AsyncFn(Request) -> R + 'static,
    ) -> Self {
        self.fallback = Some(erase(handler));
        self
    }

    /// Sets the limits of the connections that this router serves.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Rc::new(limits);
        self
    }

    #[track_caller]
    fn add(&mut self, method: Method, path: &str, handler: Box<dyn Handler>) {
        assert!(path.starts_with('/'), "the route {path:?} must start with a slash");
        let pattern = utf8_percent_encode(path, ENCODED_IN_PATHS).to_string();
        let index = *self.patterns.entry(pattern.clone()).or_insert(self.endpoints.len());
        if index == self.endpoints.len() {
            if let Err(error) = self.tree.insert(pattern, index) {
                panic!("cannot add the route {path:?}: {error}");
            }
            self.endpoints.push(Endpoint::default());
        }
        let endpoint = &mut self.endpoints[index];
        assert!(endpoint.exactly(&method).is_none(), "the route {method} {path} is added twice");
        endpoint.0.push((method, handler));
    }

    /// Runs the handler of `request` until it ends or first waits.
    #[inline]
    pub(crate) fn start(&self, mut request: Request, cx: &mut Context<'_>) -> Started {
        match self.choose(&mut request.parts) {
            Ok(handler) => handler.start(request, cx),
            Err(refusal) => Started::Done(refusal.into_response()),
        }
    }

    /// Finds the handler, and fills in the path parameters.
    #[inline]
    fn choose(&self, parts: &mut Parts) -> Result<&dyn Handler, Refusal<'_>> {
        let Ok(found) = self.tree.at(Parts::path(&parts.head)) else {
            return self.fallback.as_deref().ok_or(Refusal::Path);
        };
        let endpoint = &self.endpoints[*found.value];
        let handler = endpoint.handler(&parts.head.method).ok_or(Refusal::Method(endpoint))?;
        if !found.params.is_empty() {
            parts.params.extend(found.params.iter()).map_err(Refusal::Param)?;
        }
        Ok(handler)
    }
}

impl fmt::Debug for Router {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Router").field("paths", &self.patterns.keys()).finish_non_exhaustive()
    }
}

impl Endpoint {
    #[inline]
    fn exactly(&self, method: &Method) -> Option<&dyn Handler> {
        self.0.iter().find(|(known, _)| known == method).map(|(_, handler)| &**handler)
    }

    #[inline]
    fn handler(&self, method: &Method) -> Option<&dyn Handler> {
        self.exactly(method)
            .or_else(|| self.exactly(&Method::GET).filter(|_| method == Method::HEAD))
    }

    fn allowed(&self) -> String {
        let mut allowed: Vec<_> = self.0.iter().map(|(method, _)| method.as_str()).collect();
        if allowed.contains(&"GET") && !allowed.contains(&"HEAD") {
            allowed.push("HEAD");
        }
        allowed.join(", ")
    }
}

/// The part of a request that no route accepts.
enum Refusal<'a> {
    Path,
    Method(&'a Endpoint),
    Param(Error),
}

impl IntoResponse for Refusal<'_> {
    fn into_response(self) -> Response {
        match self {
            Self::Path => (StatusCode::NOT_FOUND, "not found\n").into_response(),
            Self::Method(endpoint) => (StatusCode::METHOD_NOT_ALLOWED, "method not allowed\n")
                .into_response()
                .with_header("allow", endpoint.allowed())
                .into_response(),
            Self::Param(error) => error.into_response(),
        }
    }
}
