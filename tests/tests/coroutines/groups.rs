use std::cell::Cell;
use std::future::pending;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use corering::future::{FutureExt, join, select};
use corering::sync::WaitGroup;
use corering::task::{self, TaskGroup};
use corering::time::sleep;
use corering::{spawn, task_local, yield_now};
use corering_tests::run;

use crate::waiting;

task_local! {
    static NAME: &'static str;
}

async fn after_yields<T>(yields: usize, value: T) -> T {
    for _ in 0..yields {
        yield_now().await;
    }
    value
}

async fn hold_forever<T>(_alive: Rc<()>) -> T {
    pending().await
}

#[test]
fn join_next_follows_the_ends_and_join_all_the_spawns() {
    run(async {
        let three = || {
            let mut group = TaskGroup::new();
            [9, 1, 5].into_iter().for_each(|yields| _ = group.spawn(after_yields(yields, yields)));
            group
        };
        let mut group = three();
        for expected in [1, 5, 9] {
            assert_eq!(group.join_next().await.unwrap().unwrap(), expected);
        }
        assert!(group.join_next().await.is_none());
        assert_eq!(three().join_all().await.unwrap(), [9, 1, 5]);
    });
}

#[test]
fn dropped_join_loses_no_result_and_a_large_group_outlasts_the_budget() {
    run(async {
        let mut group = TaskGroup::new();
        (0..1000).for_each(|number| _ = group.spawn(async move { number }));
        drop(waiting(group.join_next()));
        assert_eq!(group.join_all().await.unwrap(), Vec::from_iter(0..1000));
    });
}

#[test]
fn first_failure_or_panic_ends_the_siblings_before_it_is_reported() {
    run(async {
        let (alive, mut group) = (Rc::new(()), TaskGroup::<io::Result<()>>::new());
        group.spawn(hold_forever(alive.clone()));
        group.spawn(async { Err(io::Error::other("refused")) });
        assert_eq!(group.try_join_all().await.unwrap_err().to_string(), "refused");
        assert_eq!(Rc::strong_count(&alive), 1);

        let mut group = TaskGroup::<()>::new();
        group.spawn(hold_forever(alive.clone()));
        group.spawn(async { panic!("on purpose") });
        assert!(group.join_all().await.unwrap_err().is_panic());
        assert_eq!(Rc::strong_count(&alive), 1);
    });
}

#[test]
fn child_can_be_cancelled_by_id_and_the_rest_go_with_the_group() {
    run(async {
        let (alive, mut group) = (Rc::new(()), TaskGroup::<()>::new());
        let id = group.spawn(hold_forever(alive.clone()));
        group.spawn(hold_forever(alive.clone()));
        assert!(task::cancel(id));
        let (ended, outcome) = group.join_next_with_id().await.unwrap();
        assert!(ended == id && outcome.unwrap_err().is_cancelled());
        drop(group);
        yield_now().await;
        assert_eq!(Rc::strong_count(&alive), 1);
    });
}

#[test]
fn wait_group_counts_tasks_however_they_end() {
    run(async {
        let group = WaitGroup::new();
        group.wait().await;
        spawn(after_yields(3, group.add()).map(drop));
        spawn(after_yields(5, group.add()).map(|_guard| panic!("on purpose")));
        spawn(after_yields(usize::MAX, group.add())).cancel();
        assert_eq!(group.count(), 3);
        join!(group.wait(), group.wait());
        assert_eq!(group.count(), 0);
    });
}

#[test]
fn task_local_values_follow_their_own_futures() {
    run(async {
        let watch = |name| {
            NAME.scope(name, async move {
                for _ in 0..3 {
                    assert_eq!(NAME.scope("inner", async { NAME.get() }).await, "inner");
                    assert_eq!(spawn(async { NAME.try_with(|_| ()) }).await.unwrap(), None);
                    assert_eq!(NAME.get(), name);
                }
            })
        };
        let (task, (), ()) = join!(spawn(watch("a")), watch("b"), watch("c"));
        task.unwrap();
        assert!(spawn(NAME.scope("lost", async { panic!("on purpose") })).await.is_err());
        assert_eq!(NAME.try_with(|_| ()), None);
    });
}

#[test]
fn destructors_of_a_cancelled_task_see_its_local_value() {
    struct Witness(Rc<Cell<&'static str>>);
    impl Drop for Witness {
        fn drop(&mut self) {
            self.0.set(NAME.get());
        }
    }
    let seen = Rc::new(Cell::new(""));
    drop(waiting(NAME.scope("mine", after_yields(1, Witness(seen.clone())))));
    assert_eq!(seen.get(), "mine");
}

#[test]
fn select_takes_the_first_that_is_ready() {
    let winner = run(async {
        select! {
            () = sleep(Duration::from_secs(1000)).fuse() => "slow",
            name = after_yields(2, "quick").fuse() => name,
        }
    });
    assert_eq!(winner, "quick");
}
