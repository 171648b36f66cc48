//! corering's Redis client, with default settings. `bench_kit::redis::Job` has the arguments.

use std::io;
use std::rc::Rc;

use bench_kit::plaintext;
use bench_kit::redis::{Call, Calls, GATEWAY_KEY, Job, PIPELINE_COMMANDS};
use corering::http::{Request, Router};
use corering::redis::{Client, Pipeline, Result};
use corering::{Server, block_on, spawn};

async fn repeat(redis: Client, calls: Rc<Calls>, task: usize) -> Result<()> {
    let (key, value) = calls.entry(task);
    redis.set(&key, &value).await?;
    while calls.count() {
        match calls.call {
            Call::Get => assert!(redis.get::<Vec<u8>>(&key).await? == value),
            Call::Set => redis.set(&key, &value).await?,
            Call::Pipeline => {
                let mut pipeline = Pipeline::new();
                (0..PIPELINE_COMMANDS).for_each(|_| _ = pipeline.get(&key));
                let values: Vec<Vec<u8>> = redis.run(&pipeline).await?;
                assert!(values.iter().eq(std::iter::repeat_n(&value, PIPELINE_COMMANDS)));
            }
        }
    }
    Ok(())
}

fn main() -> io::Result<()> {
    match Job::from_arguments() {
        (url, Job::Calls(calls)) => block_on(async {
            let (redis, calls) = (Client::new(&url)?, Rc::new(calls));
            let start = |task| spawn(repeat(redis.clone(), calls.clone(), task));
            for task in Vec::from_iter((0..calls.tasks).map(start)) {
                task.await??;
            }
            Ok(())
        }),
        (url, Job::Gateway(address)) => Server::bind(address).serve(async move || {
            let redis = Client::new(&url)?;
            redis.set(GATEWAY_KEY, plaintext::BODY).await?;
            Ok(Router::new().get(plaintext::PATH, async move |_: Request| {
                Ok(redis.get::<String>(GATEWAY_KEY).await?)
            }))
        }),
    }
}
