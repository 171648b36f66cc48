//! The HTTP client workload on corering. The URL is text, and is parsed for each request.

use std::rc::Rc;

use bench_kit::fetch::Fetches;
use corering::http::client::{Client, Proxies, Result};

async fn work(client: Client, fetches: Rc<Fetches>) -> Result<()> {
    loop {
        let response = client.get(&fetches.url).send().await?;
        if !fetches.count(response.status().as_u16(), &response.bytes().await?) {
            return Ok(());
        }
    }
}

fn main() -> Result<()> {
    let client = Client::builder().proxies(Proxies::none()).build()?;
    corering::block_on(async {
        let fetches = Fetches::begin();
        let start = |_| corering::spawn(work(client.clone(), fetches.clone()));
        for task in (0..fetches.tasks).map(start).collect::<Vec<_>>() {
            task.await.expect("no task panics")?;
        }
        Ok(())
    })
}
