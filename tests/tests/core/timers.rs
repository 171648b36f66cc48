use std::future::pending;
use std::time::{Duration, Instant};

use corering::time::{Sleep, interval, sleep, sleep_until, timeout};
use corering::{spawn, yield_now};
use corering_tests::run;
use futures_util::future::try_join_all;

#[test]
fn no_sleep_ends_early() {
    run(async {
        let mut random = fastrand::Rng::with_seed(3);
        let sleeps = (0..2000).map(|_| {
            let duration = Duration::from_nanos(random.u64(0..1 << 25) >> random.u32(0..20));
            spawn(async move {
                let start = Instant::now();
                sleep(duration).await;
                assert!(start.elapsed() >= duration);
            })
        });
        try_join_all(sleeps).await.unwrap();
    });
}

#[test]
fn timers_less_than_a_millisecond_apart_fire_in_order() {
    run(async {
        let (base, order) = (
            Instant::now() + Duration::from_millis(200),
            std::rc::Rc::new(std::cell::RefCell::new(Vec::new())),
        );
        let sleeps = [7, 2, 9, 0, 4].map(|step| {
            let order = order.clone();
            spawn(async move {
                sleep_until(base + Duration::from_micros(20) * step).await;
                order.borrow_mut().push(step);
            })
        });
        try_join_all(sleeps).await.unwrap();
        assert_eq!(order.take(), [0, 2, 4, 7, 9]);
    });
}

#[test]
fn reset_moves_a_deadline_either_way() {
    run(async {
        let mut timer = sleep(Duration::MAX);
        assert!(timeout(Duration::from_millis(1), &mut timer).await.is_err());
        timer.reset(Instant::now() + Duration::from_millis(2));
        let later = Instant::now() + Duration::from_millis(30);
        timer.reset(later);
        (&mut timer).await;
        assert!(Instant::now() >= later);

        let again = Instant::now() + Duration::from_millis(5);
        timer.reset(again);
        timer.await;
        assert!(Instant::now() >= again);
        assert!(size_of::<Sleep>() <= 32);
    });
}

#[test]
fn timeout_prefers_a_ready_future_and_ends_a_busy_one() {
    run(async {
        assert_eq!(timeout(Duration::ZERO, async { 1 }).await, Ok(1));
        assert!(timeout(Duration::from_micros(50), pending::<()>()).await.is_err());
        let spends_all_budget = async {
            loop {
                sleep_until(Instant::now() - Duration::from_secs(1)).await;
            }
        };
        assert!(timeout(Duration::from_millis(5), spends_all_budget).await.is_err());
        assert_eq!(timeout(Duration::MAX, yield_now()).await, Ok(()));
    });
}

#[test]
fn interval_keeps_its_schedule_and_skips_missed_ticks() {
    run(async {
        let period = Duration::from_millis(2);
        let mut ticks = interval(period);
        let first = ticks.tick().await;
        std::thread::sleep(period * 10);
        let (late, next) = (ticks.tick().await, ticks.tick().await);
        assert!(late > first && next >= first + period * 10 && Instant::now() >= next);
        assert!(
            [late, next].iter().all(|&tick| (tick - first).as_nanos() % period.as_nanos() == 0)
        );
    });
}
