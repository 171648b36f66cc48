//! xitca-web, through its router: `bench-xitca-web ADDRESS`.

use bench_kit::plaintext;
use xitca_web::App;
use xitca_web::handler::handler_service;
use xitca_web::route::get;

fn main() -> std::io::Result<()> {
    App::new()
        .at(plaintext::PATH, get(handler_service(async || plaintext::BODY)))
        .serve()
        .worker_threads(1)
        // Its documentation advises this for small replies.
        .disable_vectored_write()
        .listen(bench_kit::listen(bench_kit::argument(1, "an address"))?)?
        .run()
        .wait()
}
