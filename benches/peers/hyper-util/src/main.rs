//! The HTTP client workload on hyper-util's pooling client, with its URL parsed once.

use std::error::Error;
use std::rc::Rc;

use bench_kit::fetch::{Fetches, HEADERS};
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

async fn work(
    client: Client<HttpConnector, Empty<Bytes>>,
    fetches: Rc<Fetches>,
) -> Result<(), Box<dyn Error>> {
    let uri: Uri = fetches.url.parse()?;
    let field = |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    let headers: HeaderMap = HEADERS.map(field).into_iter().collect();
    loop {
        let mut request = Request::new(Empty::new());
        (*request.uri_mut(), *request.headers_mut()) = (uri.clone(), headers.clone());
        let response = client.request(request).await?;
        if !fetches.count(response.status().as_u16(), &response.collect().await?.to_bytes()) {
            return Ok(());
        }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);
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
