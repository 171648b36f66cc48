//! The example `redis_chat`, as two processes of four workers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use corering_tests::{Process, RedisServer, blocking_client, example, run};
use rustix::process::Signal;

use crate::{client, until};

fn line(guest: &mut BufReader<TcpStream>) -> String {
    guest.lines().next().unwrap().unwrap()
}

#[test]
fn every_line_reaches_every_guest_once_and_in_one_order_also_after_a_restart() {
    let mut server = RedisServer::start();
    let mut chats = [(); 2]
        .map(|()| Process::start(example("redis_chat").args(["127.0.0.1:0", &server.url()])));
    let addresses = chats.each_ref().map(Process::address);
    let mut guests = Vec::new();
    for number in 1..=32 {
        guests.push(BufReader::new(blocking_client(addresses[number % 2])));
        let joined = format!("guest{number} has joined");
        guests.iter_mut().for_each(|guest| assert_eq!(line(guest), joined));
    }

    let mut expected = Vec::new();
    for round in 10..30 {
        for (number, guest) in (1..).zip(&mut guests) {
            writeln!(guest.get_mut(), "line {round}").unwrap();
            expected.push(format!("guest{number}: line {round}"));
        }
    }
    let hear = |guest: &mut _| Vec::from_iter(expected.iter().map(|_| line(guest)));
    let mut heard: Vec<_> = guests.iter_mut().map(hear).collect();
    assert!(heard.iter().all(|lines| *lines == heard[0]));
    // Stable, so each guest's own lines must already be in order.
    let speaker = |line: &String| line.split(':').next().unwrap().to_owned();
    heard[0].sort_by_key(speaker);
    expected.sort_by_key(speaker);
    assert_eq!(heard[0], expected);

    server.restart();
    let redis = client(&server, "");
    let subscribers = corering::redis::cmd("PUBSUB").arg("NUMSUB").arg("chat").take();
    run(until("both are back", async || {
        redis.query::<(String, u32)>(&subscribers).await.unwrap().1 == 2
    }));
    // A repeated line would also show here.
    writeln!(guests[0].get_mut(), "back").unwrap();
    guests.iter_mut().for_each(|guest| assert_eq!(line(guest), "guest1: back"));
    guests.pop();
    guests.iter_mut().for_each(|guest| assert_eq!(line(guest), "guest32 has left"));

    chats[0].signal(Signal::TERM);
    assert!(chats[0].wait().success());
}
