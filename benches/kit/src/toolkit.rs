//! The workloads of channels, many sleeping tasks and files, written once for every runtime.

use std::cell::Cell;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Round, argument, done, start};

const SENDERS: u64 = 4;
const MESSAGES: u64 = 10_000;
const LINES: u64 = 12_500_000;
/// Lines are 20 to 139 bytes long before their ending, so the file has about 1 GB.
const fn line_bytes(number: u64) -> usize {
    20 + (number * 37 % 120) as usize
}

/// What these workloads need from a runtime.
pub trait Toolkit: 'static {
    /// The two ends of a channel with this capacity, as functions.
    fn bounded(
        capacity: usize,
    ) -> (impl AsyncFn(u64) + Clone + 'static, impl AsyncFnMut() -> Option<u64> + 'static);

    /// The same for a channel without a limit.
    fn unbounded()
    -> (impl AsyncFn(u64) + Clone + 'static, impl AsyncFnMut() -> Option<u64> + 'static);

    /// Starts a task that nobody joins.
    fn detach(task: impl Future<Output = ()> + 'static);

    /// Waits for `duration`.
    fn sleep(duration: Duration) -> impl Future<Output = ()>;

    /// Shows `each` every line of a file, without its ending.
    fn lines(path: &Path, each: impl FnMut(&str)) -> impl Future<Output = io::Result<()>>;
}

/// Runs the job on the command line: `bounded`, `unbounded`, `ping-pong`, `sleepers COUNT`,
/// `timers COUNT` or `lines FOLDER`.
pub async fn run<R: Toolkit>() -> io::Result<()> {
    match argument::<String>(1, "a job").as_str() {
        "bounded" => fan_in::<R, _, _>(|| R::bounded(64)).await,
        "unbounded" => fan_in::<R, _, _>(R::unbounded).await,
        "ping-pong" => ping_pong::<R>().await,
        "sleepers" => sleepers::<R>(argument(2, "a count")).await,
        "timers" => timers::<R>(argument(2, "a count")).await,
        "lines" => return lines::<R>(&argument::<PathBuf>(2, "a folder").join("lines")).await,
        job => return Err(io::Error::other(format!("there is no job {job}"))),
    }
    Ok(())
}

async fn fan_in<R: Toolkit, Sends, Receives>(channel: impl Fn() -> (Sends, Receives))
where
    Sends: AsyncFn(u64) + Clone + 'static,
    Receives: AsyncFnMut() -> Option<u64> + 'static,
{
    let mut round = Round::begin();
    loop {
        let (send, mut receive) = channel();
        for send in std::iter::repeat_n(send, SENDERS as usize) {
            R::detach(async move {
                for number in 0..MESSAGES {
                    send(number).await;
                }
            });
        }
        let mut sum = 0;
        while let Some(number) = receive().await {
            sum += number;
        }
        assert_eq!(sum, SENDERS * MESSAGES * (MESSAGES - 1) / 2);
        if !round.count(SENDERS * MESSAGES) {
            return;
        }
    }
}

async fn ping_pong<R: Toolkit>() {
    let ((ping, mut pinged), (pong, mut ponged)) = (R::bounded(1), R::bounded(1));
    R::detach(async move {
        while let Some(number) = pinged().await {
            pong(number).await;
        }
    });
    let mut round = Round::begin();
    while round.count(2 * MESSAGES) {
        for number in 0..MESSAGES {
            ping(number).await;
            assert_eq!(ponged().await, Some(number));
        }
    }
}

thread_local! {
    static REACHED: Cell<u64> = const { Cell::new(0) };
}

fn reach() {
    REACHED.set(REACHED.get() + 1);
}

async fn until_reached<R: Toolkit>(count: u64) {
    while REACHED.get() < count {
        R::sleep(Duration::from_millis(1)).await;
    }
}

async fn sleepers<R: Toolkit>(count: u64) {
    start();
    for number in 0..count {
        R::detach(async move {
            reach();
            R::sleep(Duration::from_millis(60_000 + number % 10_000)).await;
        });
    }
    until_reached::<R>(count).await;
    done(count);
}

async fn timers<R: Toolkit>(count: u64) {
    start();
    for number in 0..count {
        R::detach(async move {
            // Scattered, at one timer a microsecond, and late enough that all are armed at once.
            R::sleep(Duration::from_micros(count / 2 + number * 7919 % count)).await;
            reach();
        });
    }
    until_reached::<R>(count).await;
    done(count);
}

async fn lines<R: Toolkit>(path: &Path) -> io::Result<()> {
    if !path.exists() {
        let mut file = BufWriter::new(std::fs::File::create(path)?);
        let text = "The quick brown fox jumps over the lazy dog. ".repeat(4);
        (0..LINES).try_for_each(|number| writeln!(file, "{}", &text[..line_bytes(number)]))?;
        file.into_inner()?.sync_all()?;
    }
    let mut number = 0;
    start();
    R::lines(path, |line| {
        assert_eq!(line.len(), line_bytes(number));
        number += 1;
    })
    .await?;
    assert_eq!(number, LINES);
    done(LINES);
    Ok(())
}
