//! Event servers, connection ids and topics, and the examples that use them.

mod callbacks;
mod examples;
mod ids;
mod packets;
mod topics;

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc;

use corering::Server;
use corering::net::framing::Lines;
use corering::server::{ConnectionId, Events, Running, Topic};
use corering_tests::{PATIENCE, blocking_client};

/// A blocking client of a protocol of lines.
struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(address: SocketAddr) -> Client {
        Client(BufReader::new(blocking_client(address)))
    }

    fn send(&mut self, line: &str) {
        self.0.get_mut().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// `None` at EOF.
    fn next(&mut self) -> Option<String> {
        (&mut self.0).lines().next().transpose().unwrap()
    }

    fn ask(&mut self, line: &str) -> String {
        self.send(line);
        self.next().unwrap()
    }

    fn id(&mut self) -> ConnectionId {
        self.ask("id").parse().unwrap()
    }
}

/// A server that does what each line says, and reports why each connection ended.
struct Puppet {
    server: Running,
    closes: mpsc::Receiver<String>,
}

impl Puppet {
    fn start(server: Server) -> Puppet {
        let (report, closes) = mpsc::channel();
        let server = server.start(async move || {
            let (report, report_stop) = (report.clone(), report.clone());
            Ok(Events::new(Lines::new())
                .max_frame_bytes(1000)
                .on_receive(async |connection, line| {
                    let line = String::from_utf8_lossy(line);
                    let (command, rest) = line.split_once(' ').unwrap_or((&line, ""));
                    let reply = match command {
                        "id" => connection.id().to_string(),
                        "worker" => corering::worker_index().to_string(),
                        "join" => connection.subscribe(&Topic::new(rest)).to_string(),
                        "leave" => connection.unsubscribe(&Topic::new(rest)).to_string(),
                        "close" => {
                            connection.close();
                            "too late".into()
                        }
                        "fail" => return Err(std::io::Error::other("failed on purpose")),
                        "panic" => panic!("on purpose"),
                        "tell" => return rest.parse::<ConnectionId>().unwrap().send("psst").await,
                        "sleep" => {
                            connection.send("sleeping").await?;
                            let time = std::time::Duration::from_millis(rest.parse().unwrap());
                            corering::time::sleep(time).await;
                            "awake".into()
                        }
                        _ => line.to_string(),
                    };
                    connection.send(reply).await
                })
                .on_close(async move |connection, reason| {
                    corering::yield_now().await;
                    let _ = connection.send("last word").await;
                    let _ = report.send(reason.to_string());
                })
                .on_worker_stop(async move || _ = report_stop.send("stop".into())))
        });
        Puppet { server: server.unwrap(), closes }
    }

    fn with_workers(count: usize) -> Puppet {
        Puppet::start(Server::bind("127.0.0.1:0").workers(count))
    }

    fn client(&self) -> Client {
        Client::connect(self.server.local_addr())
    }

    fn client_on(&self, worker: usize) -> Client {
        let clients = std::iter::repeat_with(|| self.client());
        let mut told = clients.map(|mut client| (client.ask("worker"), client));
        told.find(|(index, _)| *index == worker.to_string()).unwrap().1
    }

    fn next_close(&self) -> String {
        self.closes.recv_timeout(PATIENCE).unwrap()
    }

    /// Stops it, and returns the reports that were not yet taken.
    fn stop(self) -> Vec<String> {
        self.server.stop();
        self.closes.try_iter().collect()
    }
}
