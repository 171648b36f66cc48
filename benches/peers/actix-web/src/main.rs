//! The JSON API of [`bench_kit::api`] on one worker of actix-web: `bench-actix-web ADDRESS`.

use std::io;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::error::ErrorForbidden;
use actix_web::http::header::{AUTHORIZATION, HeaderName};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{Json, Path, ThinData, resource, scope};
use actix_web::{App, HttpResponse, HttpServer, Result, rt};
use bench_kit::api::{self, Order, Stored};

const REQUEST_ID: HeaderName = HeaderName::from_static(api::REQUEST_ID);

async fn copy_id<B: MessageBody>(
    request: ServiceRequest,
    next: Next<B>,
) -> Result<ServiceResponse<B>> {
    let id = request.headers().get(REQUEST_ID).cloned();
    let mut response = next.call(request).await?;
    if let Some(id) = id {
        response.headers_mut().insert(REQUEST_ID, id);
    }
    Ok(response)
}

async fn authorize<B: MessageBody>(
    request: ServiceRequest,
    next: Next<B>,
) -> Result<ServiceResponse<B>> {
    if request.headers().get(AUTHORIZATION).is_none_or(|token| token != api::TOKEN) {
        return Err(ErrorForbidden("wrong token"));
    }
    next.call(request).await
}

async fn read(
    path: Path<(u64, u64)>,
    ThinData(order): ThinData<&'static Order>,
) -> Json<Stored<&'static Order>> {
    Json(Stored { account: path.0, id: path.1, order })
}

async fn write(path: Path<(u64, u64)>, Json(order): Json<Order>) -> Json<Stored<Order>> {
    Json(Stored { account: path.0, id: path.1, order })
}

fn main() -> io::Result<()> {
    let listener = bench_kit::listen(bench_kit::argument(1, "an address"))?;
    let app = || {
        let nothing = HttpResponse::NoContent;
        let app = App::new()
            .app_data(ThinData(Order::stored()))
            .wrap(from_fn(authorize))
            .wrap(from_fn(copy_id));
        // Routes are tried in turn, so scopes spare it most of them.
        api::RESOURCES.iter().fold(app, |app, name| {
            app.service(
                scope(&format!("/api/{name}"))
                    .service(resource("/{account}/{id}").get(read).put(write).delete(nothing))
                    .service(resource("/{account}").get(nothing).post(nothing)),
            )
        })
    };
    rt::System::new()
        .block_on(async { HttpServer::new(app).workers(1).listen(listener)?.run().await })
}
