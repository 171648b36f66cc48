//! The connection pool, over socket pairs whose far ends the tests hold.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use corering::net::UnixStream;
use corering::net::pool::{Limits, Pool, Pooled, Reusable};
use corering::time::{sleep, timeout};
use corering::{spawn, yield_now};
use corering_tests::{eventually, run};

#[derive(Debug)]
struct Connection {
    number: usize,
    stream: corering::net::WriteHalf,
    clean: bool,
}

impl Reusable for Connection {
    fn is_reusable(&self) -> bool {
        self.clean && !self.stream.is_closed()
    }
}

#[derive(Clone)]
struct Client {
    pool: Pool<Connection>,
    far_ends: Rc<RefCell<Vec<corering::net::WriteHalf>>>,
}

impl Client {
    fn new(size: usize, change: impl FnOnce(&mut Limits)) -> Client {
        let mut limits = Limits::default();
        limits.size = size;
        change(&mut limits);
        Client { pool: Pool::new(limits), far_ends: Rc::default() }
    }

    async fn get(&self) -> io::Result<Pooled<Connection>> {
        let far_ends = self.far_ends.clone();
        let connect = async move {
            sleep(Duration::from_millis(2)).await;
            let (near, far) = UnixStream::pair()?;
            far_ends.borrow_mut().push(far.into_split().1);
            let number = far_ends.borrow().len() - 1;
            Ok(Connection { number, stream: near.into_split().1, clean: true })
        };
        self.pool.get(|| connect).await
    }

    async fn number(&self) -> usize {
        self.get().await.unwrap().number
    }

    async fn until_closed(&self, number: usize) {
        eventually("it is closed", || self.far_ends.borrow()[number].is_closed()).await;
    }
}

#[test]
fn only_a_clean_connection_is_lent_again() {
    run(async {
        let client = Client::new(1, |_| ());
        assert!(!client.get().await.unwrap().is_reused());
        let mut connection = client.get().await.unwrap();
        assert!(connection.is_reused());
        connection.clean = false;
        drop(connection);
        client.until_closed(0).await;
        assert_eq!(client.get().await.unwrap().detach().number, 1);
        assert_eq!(client.number().await, 2);
    });
}

#[test]
fn a_connection_that_died_while_idle_is_replaced() {
    run(async {
        let client = Client::new(1, |_| ());
        let near = client.get().await.unwrap().stream.clone();
        client.far_ends.borrow()[0].abort();
        near.closed().await;
        assert_eq!(client.number().await, 1);
    });
}

#[test]
fn waiters_are_served_in_order_even_if_some_leave() {
    run(async {
        let client = Client::new(1, |_| ());
        let held = client.get().await.unwrap();
        let order = Rc::new(RefCell::new(Vec::new()));
        let waiter = |index| {
            let (client, order) = (client.clone(), order.clone());
            spawn(async move { client.get().await.map(|_held| order.borrow_mut().push(index)) })
        };
        let waiters: Vec<_> = (0..5).map(waiter).collect();
        yield_now().await;
        waiters[2].cancel();
        drop(held);
        waiters[0].cancel();
        assert_eq!(client.number().await, 0);
        assert_eq!(*order.borrow(), [1, 3, 4]);
    });
}

#[test]
fn waiting_too_long_times_out_and_names_the_size() {
    run(async {
        let client = Client::new(2, |limits| limits.wait_timeout = Duration::from_millis(5));
        let _held = (client.get().await.unwrap(), client.get().await.unwrap());
        let error = client.get().await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
        assert!(error.to_string().contains("2 of the pool's 2"), "{error}");
    });
}

#[test]
fn a_failed_connect_frees_its_place_and_an_abandoned_one_joins_the_pool() {
    run(async {
        let client = Client::new(1, |_| ());
        let refused = client.pool.get(|| async { Err(io::Error::other("refused")) }).await;
        assert_eq!(refused.unwrap_err().to_string(), "refused");
        assert!(timeout(Duration::ZERO, client.get()).await.is_err());
        eventually("it is idle", || client.pool.idle() == 1).await;
        assert_eq!((client.pool.in_use(), client.number().await), (0, 0));
    });
}

#[test]
fn dropping_the_pool_ends_a_connect_that_was_abandoned() {
    run(async {
        let pool = Pool::<Connection>::new(Limits::default());
        let witness = Rc::new(());
        let held = witness.clone();
        let stall = async move {
            let _held = held;
            std::future::pending::<io::Result<_>>().await
        };
        assert!(timeout(Duration::ZERO, pool.get(|| stall)).await.is_err());
        assert_eq!(Rc::strong_count(&witness), 2);
        drop(pool);
        eventually("the connect is dropped", || Rc::strong_count(&witness) == 1).await;
    });
}

#[test]
fn idle_old_and_orphaned_connections_are_closed() {
    run(async {
        let short = Duration::from_millis(20);
        let idle = Client::new(1, |limits| limits.idle_timeout = short);
        for number in 0..2 {
            assert_eq!(idle.number().await, number);
            idle.until_closed(number).await;
        }

        let old = Client::new(1, |limits| limits.max_lifetime = short);
        while old.number().await == 0 {}
        old.until_closed(0).await;

        let orphan = Client::new(1, |_| ());
        orphan.number().await;
        drop(orphan.pool);
        eventually("it is closed", || orphan.far_ends.borrow()[0].is_closed()).await;
    });
}
