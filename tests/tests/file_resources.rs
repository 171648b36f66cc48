//! What file I/O costs the process. These counts are process-wide, so there is only one test.

use std::future::poll_fn;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Duration;

use corering::fs::{self, File};
use corering::task::{TaskGroup, set_max_blocking_threads};
use corering::time::sleep;
use corering::{spawn_blocking, yield_now};
use corering_tests::{eventually, run};

const POOL_THREADS: usize = 6;
/// io_uring's own threads: 16 for regular files and 16 for the rest.
const KERNEL_THREADS: usize = 32;

fn count(folder: &str) -> usize {
    std::fs::read_dir(format!("/proc/self/{folder}")).unwrap().count()
}

#[test]
fn files_leak_no_descriptors_and_threads_stay_under_their_cap() {
    set_max_blocking_threads(POOL_THREADS);
    let (folder, threads) = (tempfile::tempdir().unwrap(), count("task"));
    run(async {
        let descriptors = count("fd");
        assert!(most_threads_in_a_burst(folder.path()).await <= threads + KERNEL_THREADS);
        drop_opens_and_reads(&folder.path().join("0")).await;
        eventually("all files are closed", || count("fd") == descriptors).await;
        assert_eq!(most_blocking_jobs_at_once().await, POOL_THREADS);
    });
}

/// Drops each future at another point: before it reaches the kernel, while there, and afterwards.
async fn drop_opens_and_reads(path: &Path) {
    let (mut random, mut finished) = (fastrand::Rng::with_seed(4), 0);
    for _ in 0..10_000 {
        let mut read = Box::pin(async { File::open(path).await?.read_at(&mut [0; 64], 0).await });
        for _ in 0..random.u8(1..4) {
            if poll_fn(|cx| Poll::Ready(read.as_mut().poll(cx))).await.is_ready() {
                finished += 1;
                break;
            }
            match random.u8(..3) {
                0 => {}
                1 => yield_now().await,
                _ => sleep(Duration::from_micros(50)).await,
            }
        }
    }
    assert!(finished < 9000);
}

async fn most_threads_in_a_burst(folder: &Path) -> usize {
    let mut group = TaskGroup::new();
    for number in 0..400 {
        let path = folder.join(number.to_string());
        group.spawn(async move {
            let mut file = File::create(&path).await?;
            file.write_all(&[7; 5000]).await?;
            file.sync_data().await?;
            assert_eq!(fs::read(&path).await?, [7; 5000]);
            std::io::Result::Ok(count("task"))
        });
    }
    group.try_join_all().await.unwrap().into_iter().max().unwrap()
}

async fn most_blocking_jobs_at_once() -> usize {
    let (running, gate) =
        (Arc::new(AtomicUsize::new(0)), Arc::new(std::sync::Barrier::new(POOL_THREADS)));
    let jobs = Vec::from_iter((0..20 * POOL_THREADS).map(|_| {
        let (running, gate) = (running.clone(), gate.clone());
        spawn_blocking(move || {
            running.fetch_add(1, Ordering::SeqCst);
            gate.wait();
            let at_once = running.load(Ordering::SeqCst);
            gate.wait();
            running.fetch_sub(1, Ordering::SeqCst);
            at_once
        })
    }));
    corering::future::try_join_all(jobs).await.unwrap().into_iter().max().unwrap()
}
