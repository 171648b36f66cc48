//! The HTTP client workload on reqwest, with its URL parsed once.

use std::rc::Rc;

use bench_kit::fetch::{Fetches, HEADERS};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Client, Url};

async fn work(client: Client, fetches: Rc<Fetches>) -> reqwest::Result<()> {
    let url = Url::parse(&fetches.url).expect("a URL");
    loop {
        let response = client.get(url.clone()).send().await?;
        if !fetches.count(response.status().as_u16(), &response.bytes().await?) {
            return Ok(());
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let field = |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    let headers = HEADERS.map(field).into_iter().collect();
    let client = Client::builder().no_proxy().default_headers(headers).build()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio::task::LocalSet::new().block_on(&runtime, async {
        let fetches = Fetches::begin();
        let start = |_| tokio::task::spawn_local(work(client.clone(), fetches.clone()));
        for task in (0..fetches.tasks).map(start).collect::<Vec<_>>() {
            task.await??;
        }
        Ok(())
    })
}
