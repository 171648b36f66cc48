//! A handler with all that its routers put around it, and the way of a request through that.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::rc::Rc;
use std::task::Context;

use crate::handler::{Handler, Started, finish};
use crate::{IntoResponse, Request, Response};

#[derive(Clone)]
pub(crate) struct Route {
    /// `None` for a fallback.
    pub(super) pattern: Option<String>,
    /// How many segments of the path are the prefixes of nested routers.
    pub(crate) depth: usize,
    /// The outermost first, as are `states`.
    pub(super) layers: Vec<Rc<dyn Handler<Next>>>,
    pub(crate) states: Vec<Rc<dyn Any>>,
    pub(super) handler: Rc<dyn Handler>,
}

impl Route {
    pub(super) fn new(pattern: Option<&str>, handler: Rc<dyn Handler>) -> Self {
        let pattern = pattern.map(str::to_owned);
        Self { pattern, depth: 0, layers: Vec::new(), states: Vec::new(), handler }
    }

    /// Puts the middleware and state of `outer` around its own.
    pub(super) fn inside(mut self, outer: &Self) -> Self {
        self.layers.splice(..0, outer.layers.iter().cloned());
        self.states.splice(..0, outer.states.iter().cloned());
        self
    }

    /// This route's middleware around `response`, for one request.
    #[cold]
    pub(super) fn answering(&self, response: impl IntoResponse) -> Rc<Self> {
        let handler = Rc::new(Answer(Cell::new(response.into_response())));
        Rc::new(Self { handler, ..self.clone() })
    }

    #[inline]
    pub(super) fn start(self: &Rc<Self>, request: Request, cx: &mut Context<'_>) -> Started {
        if self.layers.len() | self.states.len() | self.depth == 0 {
            return self.handler.start(request, (), cx);
        }
        self.start_wrapped(request, cx)
    }

    #[inline(never)]
    fn start_wrapped(self: &Rc<Self>, mut request: Request, cx: &mut Context<'_>) -> Started {
        request.parts.notes_mut().route = Some(Rc::clone(self));
        self.start_at(0, request, cx)
    }

    #[inline]
    fn start_at(self: &Rc<Self>, layer: usize, request: Request, cx: &mut Context<'_>) -> Started {
        match self.layers.get(layer) {
            Some(middleware) => {
                middleware.start(request, Next { route: Rc::clone(self), layer: layer + 1 }, cx)
            }
            None => self.handler.start(request, (), cx),
        }
    }
}

struct Answer(Cell<Response>);

impl Handler for Answer {
    fn start(&self, _: Request, (): (), _: &mut Context<'_>) -> Started {
        Started::Done(self.0.take())
    }
}

/// What comes after a [middleware](crate::Router::layer): further middleware, then the handler.
pub struct Next {
    route: Rc<Route>,
    layer: usize,
}

impl Next {
    /// Passes `request` on, and gives its response.
    ///
    /// Dropping the future drops the handler where it waits.
    #[inline]
    pub fn run(self, request: Request) -> impl Future<Output = Response> {
        finish(move |cx| self.route.start_at(self.layer, request, cx))
    }

    /// The path of the route that matched, such as `/users/{id}`, or `None` if none did. Unlike a
    /// request's path it has few values, so it suits the label of a metric.
    pub fn route(&self) -> Option<&str> {
        self.route.pattern.as_deref()
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("route", &self.route()).finish_non_exhaustive()
    }
}
