//! Our framing beside hyper's, on generated messages that arrive split at every byte.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use corering_http::proto::{
    BodyDecoder, DATE_BYTES, Framing, HeadLimits, HeadParser, LAST_CHUNK, Persistence, RequestHead,
    encode_chunk, encode_response_head,
};
use corering_http::{Headers, Method, StatusCode};
use fastrand::Rng;
use http::HeaderMap;
use hyper::body::{Body as _, Incoming};
use hyper::rt::{Read, ReadBufCursor, Write};

use crate::bodies::generate_chunked;
use crate::{damage, for_seeds, noise, plain_fields};

/// A whole message: the method and target or the status, the fields that start with `x-`, the body.
#[derive(Debug, PartialEq)]
struct Message(String, Vec<(String, Vec<u8>)>, Vec<u8>);

fn message(line: String, headers: &HeaderMap, body: Vec<u8>) -> Message {
    let plain = headers.iter().filter(|(name, _)| name.as_str().starts_with("x-"));
    let mut fields: Vec<_> =
        plain.map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect();
    fields.sort();
    Message(line, fields, body)
}

/// Reads messages with our parser until one fails or the connection must close. With `asked`, they
/// are the responses to that method, and the first final one is the last.
fn ours(pieces: &[&[u8]], asked: Option<&Method>) -> Vec<Message> {
    let (mut pieces, mut input, mut messages) = (pieces.iter(), Vec::new(), Vec::new());
    let (mut parser, limits) = (HeadParser::default(), HeadLimits::default());
    loop {
        let mut request = RequestHead::default();
        let head = match asked {
            None => parser.request(&input, limits, &mut request).map(|length| {
                let line = format!("{} {}", request.method, request.target);
                length.map(|length| (length, line, request.framing, request.keep_alive))
            }),
            Some(method) => {
                parser.response(&input, limits, method, Some(&mut request.headers)).map(|head| {
                    head.map(|h| (h.length, h.status.to_string(), h.framing, h.is_interim()))
                })
            }
        };
        let (length, line, framing, goes_on) = match head {
            Ok(Some(head)) => head,
            Ok(None) if let Some(piece) = pieces.next() => {
                input.extend_from_slice(piece);
                continue;
            }
            _ => return messages,
        };
        input.drain(..length);
        let (mut decoder, mut body) = (BodyDecoder::new(framing), Vec::new());
        while !decoder.is_done() {
            let Ok(consumed) = decoder.decode_all(&input, |data| body.extend_from_slice(data))
            else {
                return messages;
            };
            input.drain(..consumed);
            match pieces.next() {
                Some(piece) => input.extend_from_slice(piece),
                None if decoder.end_of_input().is_ok() => break,
                None => return messages,
            }
        }
        if asked.is_none() || !goes_on {
            messages.push(message(line, &(&request.headers).try_into().unwrap(), body));
        }
        if !goes_on {
            return messages;
        }
    }
}

/// A connection that gives its input a few bytes at a time, and then ends.
struct Script {
    input: Vec<u8>,
    step: usize,
    /// A client takes bytes that come before its request for a fault.
    waits_for_request: bool,
}

impl Read for Script {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut out: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if self.waits_for_request {
            return Poll::Pending;
        }
        let count = self.step.min(self.input.len()).min(out.remaining());
        out.put_slice(self.input.drain(..count).as_slice());
        Poll::Ready(Ok(()))
    }
}

impl Write for Script {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.waits_for_request = false;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Polls a future that waits for nothing outside itself.
fn complete<F: Future>(future: F) -> F::Output {
    let (mut future, mut cx) = (pin!(future), Context::from_waker(Waker::noop()));
    for _ in 0..100_000 {
        if let Poll::Ready(output) = future.as_mut().poll(&mut cx) {
            return output;
        }
    }
    panic!("hyper is stuck");
}

async fn collect(mut body: Incoming) -> hyper::Result<Vec<u8>> {
    let mut all = Vec::new();
    while let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
        all.extend(frame?.into_data().unwrap_or_default());
    }
    Ok(all)
}

/// Like [`ours`], with `step` bytes to each read.
fn hypers(wire: &[u8], step: usize, asked: Option<&Method>) -> Vec<Message> {
    let script = Script { input: wire.to_vec(), step, waits_for_request: asked.is_some() };
    let messages = RefCell::new(Vec::new());
    let keep = async |line, headers, body| {
        let body = collect(body).await?;
        messages.borrow_mut().push(message(line, &headers, body));
        hyper::Result::Ok(http::Response::new(String::new()))
    };
    if let Some(method) = asked {
        let (mut sender, connection) =
            complete(hyper::client::conn::http1::handshake(script)).unwrap();
        let request = http::Request::builder().method(method).body(String::new()).unwrap();
        let response = sender.send_request(request);
        drop(sender);
        let _ = complete(futures_util::future::join(connection, async {
            let (head, body) = response.await?.into_parts();
            keep(head.status.to_string(), head.headers, body).await
        }));
    } else {
        let service = hyper::service::service_fn(|request: http::Request<Incoming>| {
            let (head, body) = request.into_parts();
            keep(format!("{} {}", head.method, head.uri), head.headers, body)
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        let _ = complete(server.half_close(true).serve_connection(script, service));
    }
    messages.into_inner()
}

/// `line`, some fields, and a body that has a length, is chunked, or else is `undeclared`.
fn generate(rng: &mut Rng, line: &str, undeclared: &[u8]) -> Vec<u8> {
    let mut fields = plain_fields(rng, 3);
    let (body, chunked) = generate_chunked(rng);
    let (framing, body) = match rng.u8(..3) {
        0 => (Some(("Content-Length", format!("{:02}", body.len()))), body),
        1 if line.contains("1.1") => (Some(("transfer-encoding", "Chunked".to_owned())), chunked),
        _ => (None, undeclared.to_vec()),
    };
    fields.extend(framing.map(|(name, value)| (name.to_owned(), value)));
    fields.push(("Host".to_owned(), "a".to_owned()));
    rng.shuffle(&mut fields);
    let mut head = format!("{line}\r\n");
    for (name, value) in fields {
        let [before, after] = [(); 2].map(|()| rng.choice(["", " ", " \t"]).unwrap());
        head += &format!("{name}:{before}{value}{after}\r\n");
    }
    [head.as_bytes(), b"\r\n", &body].concat()
}

/// Three pipelined requests. The last may be HTTP/1.0.
fn requests(rng: &mut Rng) -> Vec<u8> {
    let versions = ["1.1", "1.1", rng.choice(["1.0", "1.1"]).unwrap()];
    let request = |version| {
        let method = rng.choice(["GET", "POST", "PUT", "HEAD", "PURGE"]).unwrap();
        let line = format!("{method} /{}?q={} HTTP/{version}", rng.alphanumeric(), rng.u8(..));
        generate(rng, &line, b"")
    };
    versions.map(request).concat()
}

/// A method, and a response to it that may follow interim ones.
fn response(rng: &mut Rng) -> (Method, Vec<u8>) {
    let interim =
        ["", "", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nx-a: b\r\n\r\n"];
    let status = rng.choice(["200 OK", "200 ", "204 No Content", "304 Same", "404 Not Found"]);
    let line = format!("HTTP/{} {}", rng.choice(["1.0", "1.1", "1.1"]).unwrap(), status.unwrap());
    let until_close = noise(rng, 30);
    let wire =
        [rng.choice(interim).unwrap().as_bytes(), &generate(rng, &line, &until_close)].concat();
    (rng.choice([Method::GET, Method::GET, Method::POST, Method::HEAD]).unwrap(), wire)
}

#[track_caller]
fn assert_same_at_every_split(wire: &[u8], asked: Option<&Method>, count: usize) {
    let expected = hypers(wire, usize::MAX, asked);
    let shown = wire.escape_ascii();
    assert_eq!(expected.len(), count, "{shown}");
    assert_eq!(hypers(wire, 1, asked), expected, "{shown}");
    assert_eq!(ours(&wire.chunks(1).collect::<Vec<_>>(), asked), expected, "{shown}");
    for cut in 0..=wire.len() {
        assert_eq!(ours(&[&wire[..cut], &wire[cut..]], asked), expected, "at {cut} of {shown}");
    }
}

#[test]
fn pipelined_requests_are_framed_as_hyper_frames_them() {
    for_seeds(25, |rng| assert_same_at_every_split(&requests(rng), None, 3));
}

#[test]
fn responses_are_framed_as_hyper_frames_them() {
    for_seeds(100, |rng| {
        let (method, wire) = response(rng);
        assert_same_at_every_split(&wire, Some(&method), 1);
    });
}

#[test]
fn a_connection_that_ends_early_leaves_both_with_the_same_whole_messages() {
    for_seeds(8, |rng| {
        let (method, reply) = response(rng);
        for (wire, asked) in [(requests(rng), None), (reply, Some(&method))] {
            for end in 0..wire.len() {
                let (wire, shown) = (&wire[..end], wire[..end].escape_ascii());
                assert_eq!(ours(&[wire], asked), hypers(wire, usize::MAX, asked), "{shown}");
            }
        }
    });
}

/// One may refuse what the other takes. To read different messages would let a request be smuggled.
#[test]
fn damaged_requests_that_both_accept_have_the_same_bodies() {
    let compared = RefCell::new(0);
    for_seeds(2000, |rng| {
        let wire = requests(rng);
        let wire = damage(rng, &wire);
        for (ours, theirs) in ours(&[&wire], None).iter().zip(hypers(&wire, usize::MAX, None)) {
            assert_eq!((&ours.1, &ours.2), (&theirs.1, &theirs.2), "{}", wire.escape_ascii());
            *compared.borrow_mut() += 1;
        }
    });
    assert!(compared.into_inner() > 2000);
}

#[test]
fn hyper_reads_the_responses_that_we_encode() {
    for_seeds(200, |rng| {
        let (mut headers, mut wire, body) = (Headers::new(), Vec::new(), noise(rng, 300));
        for (name, value) in plain_fields(rng, 4) {
            headers.append(&name, value).unwrap();
        }
        let framings = [Framing::Length(body.len() as u64), Framing::Chunked, Framing::UntilClose];
        let (status, framing) = (StatusCode::CREATED, rng.choice(framings).unwrap());
        let date = [b'0'; DATE_BYTES];
        encode_response_head(&mut wire, status, &headers, framing, Persistence::Close, &date);
        if framing == Framing::Chunked {
            body.chunks(rng.usize(1..100)).for_each(|chunk| encode_chunk(&mut wire, chunk));
            wire.extend(LAST_CHUNK);
        } else {
            wire.extend(&body);
        }
        let sent = message(status.to_string(), &(&headers).try_into().unwrap(), body);
        assert_eq!(hypers(&wire, rng.usize(1..50), Some(&Method::GET)), [sent]);
    });
}
