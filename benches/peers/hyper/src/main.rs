//! hyper on single-threaded tokio: `bench-hyper ADDRESS`.

use std::convert::Infallible;
use std::io;

use bench_kit::plaintext;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

async fn respond(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let mut response = Response::default();
    if request.uri().path() == plaintext::PATH {
        let content_type = const { HeaderValue::from_static(plaintext::CONTENT_TYPE) };
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        *response.body_mut() = Full::from(plaintext::BODY);
    } else {
        *response.status_mut() = StatusCode::NOT_FOUND;
    }
    Ok(response)
}

fn main() -> io::Result<()> {
    let listener = bench_kit::listen(bench_kit::argument(1, "an address"))?;
    listener.set_nonblocking(true)?;
    let mut http = http1::Builder::new();
    http.pipeline_flush(true);
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        loop {
            let stream = TokioIo::new(listener.accept().await?.0);
            tokio::spawn(http.serve_connection(stream, service_fn(respond)));
        }
    })
}
