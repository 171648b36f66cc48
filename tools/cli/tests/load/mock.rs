//! Servers that misbehave to order.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
pub(crate) const NOT_FOUND: &str = "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n";

/// Serves each connection on a thread of its own.
pub(crate) fn tcp(
    serve: impl Fn(TcpStream) -> std::io::Result<()> + Send + Sync + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, serve) = (listener.local_addr().unwrap(), Arc::new(serve));
    rustix::net::listen(&listener, 4096).unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)));
        }
    });
    address
}

pub(crate) enum Answer {
    Send(&'static str),
    After(u64, &'static str),
    SendAndClose(&'static str),
    Reset,
    Nothing,
}

pub(crate) struct HttpMock {
    pub(crate) url: String,
    connections: Arc<AtomicUsize>,
    seen: Arc<Mutex<Vec<(Instant, String)>>>,
}

impl HttpMock {
    /// `answer` gets each request's number, from 0, and its text.
    pub(crate) fn start(answer: impl Fn(usize, &str) -> Answer + Send + Sync + 'static) -> Self {
        let (connections, seen) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Vec::new())));
        let (accepted, log) = (connections.clone(), seen.clone());
        let address = tcp(move |mut stream| {
            accepted.fetch_add(1, Ordering::SeqCst);
            let mut reader = BufReader::new(stream.try_clone()?);
            while let Some(request) = read_request(&mut reader) {
                let number = {
                    let mut log = log.lock().unwrap();
                    log.push((Instant::now(), request.clone()));
                    log.len() - 1
                };
                match answer(number, &request) {
                    Answer::Send(text) => stream.write_all(text.as_bytes())?,
                    Answer::After(ms, text) => {
                        thread::sleep(Duration::from_millis(ms));
                        stream.write_all(text.as_bytes())?;
                    }
                    Answer::SendAndClose(text) => return stream.write_all(text.as_bytes()),
                    Answer::Reset => {
                        return Ok(rustix::net::sockopt::set_socket_linger(
                            &stream,
                            Some(Duration::ZERO),
                        )?);
                    }
                    Answer::Nothing => {}
                }
            }
            Ok(())
        });
        Self { url: format!("http://{address}/"), connections, seen }
    }

    pub(crate) fn healthy() -> Self {
        Self::start(|_, _| Answer::Send(OK))
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub(crate) fn count(&self) -> u64 {
        self.seen.lock().unwrap().len() as u64
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.seen.lock().unwrap().iter().map(|(_, text)| text.clone()).collect()
    }

    pub(crate) fn arrivals(&self) -> Vec<Instant> {
        self.seen.lock().unwrap().iter().map(|&(moment, _)| moment).collect()
    }
}

fn read_request(reader: &mut impl BufRead) -> Option<String> {
    let mut text = String::new();
    while !text.ends_with("\r\n\r\n") {
        reader.read_line(&mut text).ok().filter(|&count| count > 0)?;
    }
    let length = text.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut text).ok()?;
    Some(text)
}
