//! corering's event servers and topics, with default settings.

use std::io;
use std::net::SocketAddr;

use bench_kit::argument;
use corering::Server;
use corering::net::framing::{Lines, Unframed};
use corering::server::{Events, Packets, Topic};

fn main() -> io::Result<()> {
    let address = || argument::<SocketAddr>(2, "an address");
    match argument::<String>(1, "a job").as_str() {
        "echo" => Server::bind(address()).serve(async || {
            Ok(Events::new(Unframed)
                .on_receive(async |connection, bytes| connection.send(bytes).await))
        }),
        "udp" => Server::bind_udp(address()).serve(async || {
            Ok(Packets::on_packet(async |packet| packet.reply(packet.payload()).await))
        }),
        "broadcast" => broadcast(address()),
        "topics" => corering::block_on(topics(argument(2, "a count"))),
        _ => Err(io::Error::other("the job is echo, udp, broadcast or topics")),
    }
}

fn broadcast(address: SocketAddr) -> io::Result<()> {
    Server::bind(address).serve(async || {
        let topic = Topic::new("all");
        Ok(Events::new(Lines::new()).on_receive(async move |connection, line| {
            if line == b"subscribe" {
                connection.subscribe(&topic);
                return connection.send(line).await;
            }
            topic.publish(line).await;
            Ok(())
        }))
    })
}

async fn topics(count: u64) -> io::Result<()> {
    let names: Vec<_> = (0..count).map(|number| format!("room {number}")).collect();
    bench_kit::start();
    let subscriptions: Vec<_> = names.iter().map(|name| Topic::new(name).subscribe()).collect();
    for name in &names {
        Topic::new(name).publish(name.as_str()).await;
    }
    for (name, mut subscription) in names.iter().zip(subscriptions) {
        assert_eq!(subscription.recv().await?.payload(), name);
    }
    assert_eq!(corering::server::topic_count(), 0);
    bench_kit::done(count);
    Ok(())
}
