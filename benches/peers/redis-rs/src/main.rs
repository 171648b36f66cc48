//! redis-rs's multiplexed connection on single-threaded tokio, and hyper in front of it.
//! `bench_kit::redis::Job` has the arguments.

use std::error::Error;
use std::net::SocketAddr;
use std::rc::Rc;

use bench_kit::plaintext;
use bench_kit::redis::{Call, Calls, GATEWAY_KEY, Job, PIPELINE_COMMANDS};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Cmd, IntoConnectionInfo, Pipeline, RedisResult};
use tokio::net::TcpListener;
use tokio::task::{LocalSet, spawn_local};

async fn connect(url: &str) -> RedisResult<MultiplexedConnection> {
    let settings = TcpSettings::default().set_nodelay(true);
    let client = redis::Client::open(url.into_connection_info()?.set_tcp_settings(settings))?;
    let config =
        AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(1024);
    client.get_multiplexed_async_connection_with_config(&config).await
}

async fn repeat(
    mut redis: MultiplexedConnection,
    calls: Rc<Calls>,
    task: usize,
) -> RedisResult<()> {
    let (key, value) = calls.entry(task);
    Cmd::set(&key, &value).exec_async(&mut redis).await?;
    while calls.count() {
        match calls.call {
            Call::Get => assert!(Cmd::get(&key).query_async::<Vec<u8>>(&mut redis).await? == value),
            Call::Set => Cmd::set(&key, &value).exec_async(&mut redis).await?,
            Call::Pipeline => {
                let mut pipeline = Pipeline::with_capacity(PIPELINE_COMMANDS);
                (0..PIPELINE_COMMANDS).for_each(|_| _ = pipeline.get(&key));
                let values: Vec<Vec<u8>> = pipeline.query_async(&mut redis).await?;
                assert!(values.iter().eq(std::iter::repeat_n(&value, PIPELINE_COMMANDS)));
            }
        }
    }
    Ok(())
}

async fn respond(
    request: Request<Incoming>,
    mut redis: MultiplexedConnection,
) -> RedisResult<Response<Full<Bytes>>> {
    assert_eq!(request.uri().path(), plaintext::PATH);
    let body: String = Cmd::get(GATEWAY_KEY).query_async(&mut redis).await?;
    let mut response = Response::new(Full::from(body));
    let content_type = const { HeaderValue::from_static(plaintext::CONTENT_TYPE) };
    response.headers_mut().insert(CONTENT_TYPE, content_type);
    Ok(response)
}

async fn serve(
    address: SocketAddr,
    mut redis: MultiplexedConnection,
) -> Result<(), Box<dyn Error>> {
    Cmd::set(GATEWAY_KEY, plaintext::BODY).exec_async(&mut redis).await?;
    let listener = bench_kit::listen(address)?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut http = http1::Builder::new();
    http.pipeline_flush(true);
    loop {
        let (stream, redis) = (TokioIo::new(listener.accept().await?.0), redis.clone());
        let service = service_fn(move |request| respond(request, redis.clone()));
        tokio::spawn(http.serve_connection(stream, service));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let (url, job) = Job::from_arguments();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let redis = runtime.block_on(connect(&url))?;
    match job {
        Job::Gateway(address) => runtime.block_on(serve(address, redis)),
        Job::Calls(calls) => LocalSet::new().block_on(&runtime, async {
            let calls = Rc::new(calls);
            let start = |task| spawn_local(repeat(redis.clone(), calls.clone(), task));
            for task in Vec::from_iter((0..calls.tasks).map(start)) {
                task.await??;
            }
            Ok(())
        }),
    }
}
