use corering_http::proto::{
    Framing, HeadLimits, HeadParser, Persistence, ProtocolError, ResponseHead, encode_response_head,
};
use corering_http::{Headers, Method, StatusCode};

use crate::{damage, for_seeds, listed, plain_fields};

const DATE: &[u8; 29] = b"Sun, 06 Nov 1994 08:49:37 GMT";

fn parse(method: Method, head: &str) -> Result<ResponseHead, ProtocolError> {
    let input = format!("{head}\r\n\r\n");
    let head =
        HeadParser::default().response(input.as_bytes(), HeadLimits::default(), &method, None);
    Ok(head?.expect("a whole head"))
}

#[test]
fn the_method_and_status_decide_the_framing_before_the_fields_do() {
    use Framing::*;
    for (method, head, framing, keep_alive) in [
        (Method::GET, "HTTP/1.1 200 OK\r\nContent-Length: 5", Length(5), true),
        (Method::GET, "HTTP/1.1 200\r\nTransfer-Encoding: gzip, chunked", Chunked, true),
        (Method::GET, "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip", UntilClose, false),
        (Method::GET, "HTTP/1.1 200 OK", UntilClose, false),
        (Method::GET, "HTTP/1.0 200 OK\r\nContent-Length: 0", Length(0), false),
        (Method::GET, "HTTP/1.0 204 \r\nConnection: keep-alive", None, true),
        (Method::GET, "HTTP/1.1 304 Not Modified\r\nContent-Length: 5", None, true),
        (Method::GET, "HTTP/1.1 204 No Content\r\nConnection: close", None, false),
        (Method::GET, "HTTP/1.1 101 Switching Protocols", None, false),
        (Method::HEAD, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked", None, true),
        (Method::CONNECT, "HTTP/1.1 200 OK\r\nContent-Length: 5", None, false),
    ] {
        let parsed = parse(method, head).unwrap();
        assert_eq!((parsed.framing, parsed.keep_alive), (framing, keep_alive), "{head}");
        assert!(!parsed.is_interim());
    }
    let hints = parse(Method::GET, "HTTP/1.1 103 Early Hints").unwrap();
    assert!(hints.is_interim() && hints.framing == None);
}

#[test]
fn faults_in_a_response_are_named() {
    use ProtocolError::*;
    for (head, error) in [
        ("SSH-2.0", StatusLine),
        ("HTTP/1.1 099 Low", StatusLine),
        ("HTTP/1.1 200 OK\r\nno colon", Header),
        ("HTTP/1.1 200 OK\r\nContent-Length: -1", ContentLength),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked", LengthAndChunked),
    ] {
        assert_eq!(parse(Method::GET, head), Err(error), "{head}");
    }
}

#[test]
fn an_encoded_head_parses_back_wherever_it_is_split() {
    for_seeds(200, |rng| {
        let (fields, mut headers) = (plain_fields(rng, 6), Headers::new());
        fields.iter().for_each(|(name, value)| headers.append(name, value).unwrap());
        let status = StatusCode::from_u16(rng.choice([200, 201, 404, 599]).unwrap()).unwrap();
        let length = Framing::Length(rng.u64(..) >> rng.u32(..64));
        let framing = rng.choice([length, Framing::Chunked, Framing::UntilClose]).unwrap();
        let persistence = rng.choice([Persistence::Implied, Persistence::Close]).unwrap();
        let mut wire = Vec::new();
        encode_response_head(&mut wire, status, &headers, framing, persistence, DATE);

        let (mut parser, limits) = (HeadParser::default(), HeadLimits::default());
        for cut in 0..wire.len() {
            assert_eq!(parser.response(&wire[..cut], limits, &Method::GET, None), Ok(None));
            let head = parser.response(&wire, limits, &Method::GET, Some(&mut headers));
            let head = head.unwrap().unwrap();
            assert_eq!((head.length, head.status, head.framing), (wire.len(), status, framing));
            let stays_open = persistence == Persistence::Implied && framing != Framing::UntilClose;
            assert_eq!(head.keep_alive, stays_open);
            assert_eq!(listed(&headers)[..fields.len()], fields);
        }
        let damaged = damage(rng, &wire);
        if let Ok(Some(head)) = parser.response(&damaged, limits, &Method::GET, None) {
            assert_eq!(damaged[head.length - 1], b'\n');
        }
    });
}

#[test]
fn fields_cannot_contradict_the_framing() {
    let mut headers = Headers::new();
    for name in ["Content-Length", "Transfer-Encoding", "Connection", "Date"] {
        headers.insert(name, "9").unwrap();
    }
    let mut wire = Vec::new();
    let framing = Framing::Length(2);
    encode_response_head(&mut wire, StatusCode::OK, &headers, framing, Persistence::Implied, DATE);
    assert_eq!(wire, b"HTTP/1.1 200 OK\r\nDate: 9\r\ncontent-length: 2\r\n\r\n");
}

#[test]
fn a_line_break_cannot_enter_a_field() {
    let mut headers = Headers::new();
    headers.insert("a", "kept").unwrap();
    for (name, value) in [("a", "b\r\nc: d"), ("a", "b\n"), ("a", "\0"), ("a\r\nb", ""), ("", "")] {
        assert!(headers.insert(name, value).is_err() && headers.append(name, value).is_err());
    }
    assert_eq!(listed(&headers), [("a".into(), "kept".into())]);
}
