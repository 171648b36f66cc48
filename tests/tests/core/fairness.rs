use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use corering::time::sleep;
use corering::{spawn, yield_now};
use corering_tests::run;

use crate::{thread_cpu_time, with_peer};

#[test]
fn sleep_fires_on_time_beside_a_yield_loop_and_an_always_ready_socket() {
    run(async {
        let (mut stream, mut peer) = with_peer().await;
        thread::spawn(move || (0..100_000).try_for_each(|_| peer.write_all(&[0; 65_536])));
        let (yields, reads) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));
        let (yielded, read) = (yields.clone(), reads.clone());
        spawn(async move {
            loop {
                yielded.set(yielded.get() + 1);
                yield_now().await;
            }
        });
        spawn(async move {
            while stream.read(&mut [0]).await.unwrap() == 1 {
                read.set(read.get() + 1);
            }
        });
        // At EOF a socket is ready for ever.
        let (mut ended, _) = with_peer().await;
        spawn(async move { while ended.read(&mut [0]).await.is_ok() {} });

        while reads.get() < 1000 {
            let (start, cpu_before) = (Instant::now(), thread_cpu_time());
            sleep(Duration::from_millis(10)).await;
            assert!(start.elapsed() >= Duration::from_millis(10));
            // The worker's own CPU time, which a busy machine does not inflate.
            assert!(thread_cpu_time() - cpu_before < Duration::from_millis(40));
        }
        assert!(yields.get() > 10);
    });
}
