//! hyper on single-threaded tokio: `bench-hyper ADDRESS`.

use std::io;

use bench_hyper::respond;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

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
