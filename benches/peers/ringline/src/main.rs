//! ringline, with a task per connection: `bench-ringline ADDRESS`.

use std::error::Error;

use ringline::{AsyncEventHandler, ConfigBuilder, ConnCtx, ParseResult, RinglineBuilder};

struct Echo;

impl AsyncEventHandler for Echo {
    fn on_accept(&self, connection: ConnCtx) -> impl Future<Output = ()> + 'static {
        let reply = move |data: &[u8]| {
            // It fails once the client has left. Had it failed sooner, the client would say so.
            let _ = connection.forward_recv_buf(data);
            ParseResult::Consumed(data.len())
        };
        async move { while connection.with_data(reply).await > 0 {} }
    }

    fn create_for_worker(_: usize) -> Self {
        Self
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let config = ConfigBuilder::new()
        .workers(1)
        // It would choose a core by number, outside the mask that the runner has set.
        .pin_to_core(false)
        .sq_entries(1024)
        .recv_buffer(1024, 4096)
        .backlog(bench_kit::BACKLOG.into())
        .build()?;
    let server = RinglineBuilder::new(config).bind(bench_kit::argument(1, "an address"));
    let (_running, workers) = server.launch::<Echo>()?;
    for worker in workers {
        worker.join().expect("the worker does not panic")?;
    }
    Ok(())
}
