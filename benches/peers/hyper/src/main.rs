//! hyper on single-threaded tokio: `bench-hyper ADDRESS [http2]`.

use std::io;

use bench_hyper::respond;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;

fn main() -> io::Result<()> {
    let listener = bench_kit::listen(bench_kit::argument(1, "an address"))?;
    listener.set_nonblocking(true)?;
    let mut http = http1::Builder::new();
    http.pipeline_flush(true);
    let http2 = std::env::args().nth(2).map(|_| http2::Builder::new(TokioExecutor::new()));
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        loop {
            let stream = TokioIo::new(listener.accept().await?.0);
            match &http2 {
                Some(http2) => tokio::spawn(http2.serve_connection(stream, service_fn(respond))),
                None => tokio::spawn(http.serve_connection(stream, service_fn(respond))),
            };
        }
    })
}
