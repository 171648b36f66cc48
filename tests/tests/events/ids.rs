//! Reaching a connection by its id.

use std::io::ErrorKind;

use corering::server::ConnectionId;

use crate::Puppet;

#[test]
fn any_worker_or_thread_sends_to_and_closes_a_connection() {
    let puppet = Puppet::with_workers(2);
    let (mut target, mut other) = (puppet.client_on(0), puppet.client_on(1));
    let id = target.id();
    other.send(&format!("tell {id}"));
    assert_eq!(target.next().unwrap(), "psst");

    id.try_send("first").unwrap();
    for number in 0..20_000 {
        id.blocking_send(number.to_string()).unwrap();
    }
    assert_eq!([id.close(), id.close()], [true, false]);
    assert_eq!(id.blocking_send("late").unwrap_err().kind(), ErrorKind::NotConnected);
    assert_eq!(target.next().unwrap(), "first");
    assert!(std::iter::from_fn(|| target.next()).eq((0..20_000).map(|number| number.to_string())));
    assert!(puppet.stop().contains(&"closed by the server".into()));
}

#[test]
fn an_id_that_outlives_its_connection_or_server_never_reaches_a_newer_one() {
    let mut dead: Vec<ConnectionId> =
        vec!["0".parse().unwrap(), "ffffffffffffffff".parse().unwrap()];
    for _ in 0..3 {
        let puppet = Puppet::with_workers(1);
        for _ in 0..20 {
            let mut client = puppet.client();
            let id = client.id();
            for old in &dead {
                assert_eq!(old.blocking_send("stray").unwrap_err().kind(), ErrorKind::NotConnected);
                assert!(!old.close());
            }
            assert_eq!(client.ask("mine"), "mine");
            drop(client);
            puppet.next_close();
            dead.push(id);
        }
        dead.push(puppet.client().id());
    }
}
