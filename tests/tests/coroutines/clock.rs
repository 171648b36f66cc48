use std::future::pending;
use std::time::{Duration, Instant};

use corering::net::UnixStream;
use corering::task::TaskGroup;
use corering::time::{self, interval, now, sleep, timeout};
use corering::{block_on, fs, spawn, spawn_blocking, yield_now};

const HOUR: Duration = Duration::from_secs(3600);

fn paused(test: impl AsyncFnOnce(Instant)) {
    block_on(async {
        time::pause();
        test(now()).await;
    });
}

#[test]
fn paused_clock_stands_still_and_then_jumps_to_each_exact_deadline() {
    paused(async |start| {
        std::thread::sleep(Duration::from_millis(2));
        yield_now().await;
        assert_eq!((now(), time::recent()), (start, start));

        let (mut group, mut random) = (TaskGroup::new(), fastrand::Rng::with_seed(3));
        for _ in 0..200 {
            let duration = Duration::from_nanos(random.u64(..1 << 50) >> random.u32(..50));
            group.spawn(async move {
                sleep(duration).await;
                assert_eq!(now() - start, duration);
            });
        }
        group.join_all().await.unwrap();
    });
}

#[test]
fn timeouts_and_intervals_follow_the_paused_clock() {
    paused(async |start| {
        assert!(timeout(HOUR, pending::<()>()).await.is_err());
        let mut ticks = interval(HOUR);
        for hours in 1..30 {
            ticks.tick().await;
            assert_eq!(now() - start, hours * HOUR);
        }
    });
}

#[test]
fn timer_armed_before_the_pause_keeps_its_deadline() {
    block_on(async {
        let deadline = now() + HOUR;
        let task = spawn(time::sleep_until(deadline));
        yield_now().await;
        time::pause();
        time::pause();
        task.await.unwrap();
        assert_eq!(now(), deadline);
    });
}

#[test]
fn clock_does_not_jump_past_sockets_files_or_blocking_jobs() {
    paused(async |start| {
        let work = async {
            let (mut near, far) = UnixStream::pair().unwrap();
            for _ in 0..20 {
                far.write_all(b"x").await.unwrap();
                near.read_exact(&mut [0]).await.unwrap();
                fs::read("/proc/self/status").await.unwrap();
                spawn_blocking(|| std::thread::sleep(Duration::from_millis(1))).await.unwrap();
            }
        };
        timeout(HOUR, work).await.unwrap();
        assert!(now() - start < HOUR);
    });
}

#[test]
fn timeout_around_a_stuck_blocking_job_still_fires() {
    paused(async |_| {
        let (_release, released) = std::sync::mpsc::channel::<()>();
        let job = spawn_blocking(move || released.recv());
        assert!(timeout(Duration::from_millis(20), job).await.is_err());
    });
}
