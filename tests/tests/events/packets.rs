//! The callback for datagrams.

use std::sync::mpsc;
use std::time::Duration;

use corering::Server;
use corering::net::UdpSocket;
use corering::server::{Packets, Running, Stopping};
use corering::time::{sleep, timeout};
use corering_tests::{numbered, run};

fn start(max_in_flight: usize) -> (Running, mpsc::Receiver<&'static str>) {
    let (report, reports) = mpsc::channel();
    let server = Server::bind_udp("127.0.0.1:0").workers(1).start(async move || {
        let (report, report_stop) = (report.clone(), report.clone());
        let packets = Packets::on_packet(async move |packet| match packet.payload() {
            b"panic" => panic!("on purpose"),
            b"huge" => {
                packet.reply(packet.reply(numbered(65_508)).await.unwrap_err().to_string()).await
            }
            b"wait" => {
                packet.socket().send_to(b"waiting", packet.peer_addr()).await?;
                Stopping::new().await;
                sleep(Duration::from_millis(20)).await;
                let _ = report.send("finished");
                packet.reply("done").await
            }
            payload => packet.reply(payload).await,
        });
        Ok(packets
            .max_in_flight(max_in_flight)
            .on_worker_stop(async move || _ = report_stop.send("stop")))
    });
    (server.unwrap(), reports)
}

async fn client_of(server: &Running) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    socket.connect(server.local_addr()).await.unwrap();
    socket
}

async fn ask(socket: &UdpSocket, payload: &[u8]) -> Vec<u8> {
    socket.send(payload).await.unwrap();
    next(socket).await
}

async fn next(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = vec![0; 1 << 16];
    let len = socket.recv(&mut buffer).await.unwrap();
    buffer[..len].to_vec()
}

#[test]
fn a_callback_that_waits_or_panics_holds_up_no_other_and_finishes_at_a_stop() {
    let (server, reports) = start(2);
    run(async {
        let client = client_of(&server).await;
        assert_eq!(ask(&client, b"wait").await, b"waiting");
        client.send(b"panic").await.unwrap();
        for len in [0, 1, 65_507] {
            assert!(ask(&client, &numbered(len)).await == numbered(len));
        }
        assert!(ask(&client, b"huge").await.starts_with(b"Message too long"));
        server.stop();
        assert_eq!(next(&client).await, b"done");
    });
    assert_eq!(reports.try_iter().collect::<Vec<_>>(), ["finished", "stop"]);
}

#[test]
fn no_more_callbacks_run_at_once_than_the_limit() {
    let (server, _reports) = start(3);
    run(async {
        let client = client_of(&server).await;
        for _ in 0..3 {
            assert_eq!(ask(&client, b"wait").await, b"waiting");
        }
        timeout(Duration::from_millis(100), ask(&client, b"one more")).await.unwrap_err();
    });
}
