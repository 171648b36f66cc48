//! The JSON API of [`bench_kit::api`], with default settings: `bench-corering-api ADDRESS`.

use std::net::SocketAddr;

use bench_kit::api::{self, Order, Stored};
use corering::Server;
use corering::http::{Error, Json, Next, Request, Response, Result, Router, StatusCode};

async fn copy_id(request: Request, next: Next) -> Result<Response> {
    let id = request.headers().get(api::REQUEST_ID).map(<[u8]>::to_vec);
    let response = next.run(request).await;
    match id {
        Some(id) => response.with_header(api::REQUEST_ID, id),
        None => Ok(response),
    }
}

async fn authorize(request: Request, next: Next) -> Result<Response> {
    if request.header("authorization") != Some(api::TOKEN) {
        return Err(Error::new(StatusCode::FORBIDDEN, "wrong token"));
    }
    Ok(next.run(request).await)
}

async fn read(request: Request) -> Result<Json<Stored<&'static Order>>> {
    let (account, id) = (request.parse_param("account")?, request.parse_param("id")?);
    Ok(Json(Stored { account, id, order: *request.state()? }))
}

async fn write(request: Request) -> Result<Json<Stored<Order>>> {
    let (account, id) = (request.parse_param("account")?, request.parse_param("id")?);
    Ok(Json(Stored { account, id, order: request.json().await? }))
}

fn resource() -> Router {
    let nothing = async |_| StatusCode::NO_CONTENT;
    Router::new()
        .get("/{account}", nothing)
        .post("/{account}", nothing)
        .get("/{account}/{id}", read)
        .put("/{account}/{id}", write)
        .delete("/{account}/{id}", nothing)
}

fn main() -> std::io::Result<()> {
    Server::bind(bench_kit::argument::<SocketAddr>(1, "an address")).serve(async || {
        let all = Router::new().layer(copy_id).layer(authorize).state(Order::stored());
        Ok(api::RESOURCES
            .iter()
            .fold(all, |all, name| all.nest(&format!("/api/{name}"), resource())))
    })
}
