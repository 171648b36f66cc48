//! The JSON API of [`bench_kit::api`].

use axum::extract::{Path, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderName, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use bench_kit::api::{self, Order, Stored};

const REQUEST_ID: HeaderName = HeaderName::from_static(api::REQUEST_ID);

async fn copy_id(request: Request, next: Next) -> Response {
    let id = request.headers().get(REQUEST_ID).cloned();
    let mut response = next.run(request).await;
    if let Some(id) = id {
        response.headers_mut().insert(REQUEST_ID, id);
    }
    response
}

async fn authorize(request: Request, next: Next) -> Result<Response, StatusCode> {
    if request.headers().get(AUTHORIZATION).is_none_or(|token| token != api::TOKEN) {
        return Err(StatusCode::FORBIDDEN);
    }
    Ok(next.run(request).await)
}

async fn read(
    Path((account, id)): Path<(u64, u64)>,
    State(order): State<&'static Order>,
) -> Json<Stored<&'static Order>> {
    Json(Stored { account, id, order })
}

async fn write(
    Path((account, id)): Path<(u64, u64)>,
    Json(order): Json<Order>,
) -> Json<Stored<Order>> {
    Json(Stored { account, id, order })
}

pub(crate) fn router() -> Router {
    let nothing = async || StatusCode::NO_CONTENT;
    // Full paths, because `nest` costs axum a layer that rewrites each URI.
    let add = |all: Router<_>, name| {
        all.route(&format!("/api/{name}/{{account}}"), get(nothing).post(nothing))
            .route(&format!("/api/{name}/{{account}}/{{id}}"), get(read).put(write).delete(nothing))
    };
    api::RESOURCES
        .into_iter()
        .fold(Router::new(), add)
        .layer((from_fn(copy_id), from_fn(authorize)))
        .with_state(Order::stored())
}
