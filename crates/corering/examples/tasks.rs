//! Tasks that take turns, their ids, and cancelling one.

use std::time::Duration;

use corering::task::{self, JoinError, TaskGroup};
use corering::time::sleep;
use corering::{block_on, spawn, yield_now};

struct Cleanup;

impl Drop for Cleanup {
    fn drop(&mut self) {
        println!("the sleeper cleans up");
    }
}

fn main() -> Result<(), JoinError> {
    block_on(async {
        let mut group = TaskGroup::new();
        for name in ["a", "b"] {
            group.spawn(async move {
                for step in 1..=2 {
                    println!("{name} is task {}, at step {step}", task::id());
                    yield_now().await;
                }
            });
        }
        group.join_all().await?;

        let sleeper = spawn(async {
            let _cleanup = Cleanup;
            sleep(Duration::from_secs(3600)).await;
        });
        // An id is a plain value, so any task can cancel by it.
        let id = sleeper.id();
        spawn(async move { task::cancel(id) });
        if let Err(error) = sleeper.await {
            println!("task {id}: {error}");
        }
        Ok(())
    })
}
