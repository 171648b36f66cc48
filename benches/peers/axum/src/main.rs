//! axum on single-threaded tokio: `bench-axum api ADDRESS`.

mod api;

use std::io;

use tokio::net::TcpListener;

fn main() -> io::Result<()> {
    let router = match bench_kit::argument::<String>(1, "an application").as_str() {
        "api" => api::router(),
        _ => return Err(io::Error::other("the application must be api")),
    };
    let listener = bench_kit::listen(bench_kit::argument(2, "an address"))?;
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        axum::serve(TcpListener::from_std(listener)?, router.into_make_service()).await
    })
}
