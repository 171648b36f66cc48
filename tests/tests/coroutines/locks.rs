use std::rc::Rc;

use corering::sync::{Mutex, Notify, Semaphore, WaitQueue};
use corering::{spawn, yield_now};
use corering_tests::run;

use crate::{poll, waiting};

#[test]
fn mutex_serves_in_order_and_its_holder_cannot_barge_back_in() {
    let order = run(async {
        let mutex = Rc::new(Mutex::new(Vec::new()));
        let tasks = [0, 1, 2].map(|number| {
            let mutex = mutex.clone();
            spawn(async move {
                for _ in 0..2 {
                    let mut order = mutex.lock().await;
                    yield_now().await;
                    order.push(number);
                }
            })
        });
        for task in tasks {
            task.await.unwrap();
        }
        Rc::into_inner(mutex).unwrap().into_inner()
    });
    assert_eq!(order, [0, 1, 2, 0, 1, 2]);
}

#[test]
fn waiter_dropped_after_its_turn_came_passes_the_lock_on() {
    let mutex = Mutex::new(());
    let guard = mutex.try_lock().unwrap();
    let (first, second, mut third) =
        (waiting(mutex.lock()), waiting(mutex.lock()), waiting(mutex.lock()));
    drop((second, guard));
    assert!(mutex.try_lock().is_none());
    assert!(poll(&mut third).is_pending());
    drop(first);
    assert!(poll(&mut third).is_ready());
    assert!(mutex.try_lock().is_some());
}

#[test]
fn large_request_holds_up_small_ones_until_it_is_dropped() {
    let semaphore = Semaphore::new(2);
    let large = waiting(semaphore.acquire_many(3));
    let mut small = waiting(semaphore.acquire());
    assert!(semaphore.try_acquire().is_none());
    drop(large);
    assert_eq!(semaphore.available_permits(), 1);
    assert!(poll(&mut small).is_ready());
    assert_eq!(semaphore.available_permits(), 2);
}

#[test]
fn permits_are_conserved_under_random_drops() {
    let (semaphore, mut random) = (Semaphore::new(5), fastrand::Rng::with_seed(1));
    let (mut waits, mut held, mut granted) = (Vec::new(), Vec::new(), 0);
    for _ in 0..20_000 {
        match random.u8(0..8) {
            0 | 1 if waits.len() < 8 => {
                let count = random.usize(1..=3);
                waits.push((count, Box::pin(semaphore.acquire_many(count))));
            }
            2 if !waits.is_empty() => drop(waits.swap_remove(random.usize(..waits.len()))),
            3 | 4 => drop(held.pop()),
            _ if !waits.is_empty() => {
                let index = random.usize(..waits.len());
                if let std::task::Poll::Ready(permit) = poll(&mut waits[index].1) {
                    held.push((waits.swap_remove(index).0, permit));
                    granted += 1;
                }
            }
            _ => {}
        }
        assert!(held.iter().map(|(count, _)| count).sum::<usize>() <= 5);
    }
    drop((waits, held));
    assert!(granted > 100);
    assert_eq!(semaphore.available_permits(), 5);
}

#[test]
fn owned_permit_moves_into_a_task() {
    run(async {
        let semaphore = Rc::new(Semaphore::new(1));
        let permit = semaphore.clone().acquire_owned().await;
        assert!(semaphore.clone().try_acquire_owned().is_none());
        spawn(async move { drop(permit) });
        semaphore.acquire().await.forget();
        assert_eq!(semaphore.available_permits(), 0);
    });
}

#[test]
fn notify_one_is_stored_once_and_survives_a_dropped_waiter() {
    let notify = Notify::new();
    notify.notify_one();
    notify.notify_one();
    assert!(poll(&mut Box::pin(notify.notified())).is_ready());
    let (first, mut second) = (waiting(notify.notified()), waiting(notify.notified()));
    notify.notify_one();
    assert!(poll(&mut second).is_pending());
    drop(first);
    assert!(poll(&mut second).is_ready());
}

#[test]
fn notify_waiters_reaches_unpolled_waiters_but_not_later_ones() {
    let notify = Notify::new();
    let (dropped, mut unpolled) = (waiting(notify.notified()), Box::pin(notify.notified()));
    notify.notify_waiters();
    drop(dropped);
    assert!(poll(&mut unpolled).is_ready());
    drop(waiting(notify.notified()));
}

#[test]
fn wait_queue_hands_over_a_note() {
    let queue = WaitQueue::new();
    let mut wait = waiting(queue.wait(1, |_| panic!("it was not dropped")));
    assert!(!queue.wake_first_if(|&mut note| note == 2));
    assert!(queue.wake_first_if(|note| std::mem::replace(note, 7) == 1));
    assert_eq!(poll(&mut wait), 7.into());
}
