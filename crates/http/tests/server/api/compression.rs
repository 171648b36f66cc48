//! gzip in both directions, checked against flate2's own readers and writers.

use std::io::{Read, Write};

use corering_http::middleware::{gunzip, gzip};
use corering_http::{Body, Bytes, Html, IntoResponse, Request, Router, StatusCode};
use corering_tests::{numbered, run};
use futures_util::{FutureExt, StreamExt, stream};

use super::{ask, fields, request, respond};
use crate::site::limits;

pub(super) fn pack(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

fn unpack(packed: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(packed).read_to_end(&mut plain).unwrap();
    plain
}

pub(super) fn in_pieces(bytes: &[u8], size: usize) -> Body {
    Body::from_chunks(stream::iter(bytes.chunks(size).map(<[u8]>::to_vec).collect::<Vec<_>>()))
}

fn all(body: Body) -> corering_http::Result<Bytes> {
    run(body.bytes(usize::MAX))
}

#[test]
fn bodies_of_any_size_and_in_any_pieces_go_both_ways() {
    let mut noise = vec![0; 70_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let small = noise[..60_000].to_vec();
    for plain in
        [vec![], vec![7], vec![0; 65_536], vec![0; 300_000], numbered(65_537), small, noise]
    {
        for body in [Body::from(plain.clone()), in_pieces(&plain, 5000)] {
            assert!(unpack(&all(body.gzip()).unwrap()) == plain, "{} bytes", plain.len());
        }
        let two_members = pack(&plain).repeat(2);
        for size in [usize::MAX, 1 + two_members.len() / 1000] {
            assert!(all(in_pieces(&two_members, size).gunzip()).unwrap() == plain.repeat(2));
        }
    }
    assert_eq!(all(Body::empty().gunzip()).unwrap(), "");
}

#[test]
fn gzip_that_is_cut_or_damaged_is_never_taken_for_whole() {
    let packed = pack(&numbered(200));
    for end in 1..packed.len() {
        let error = all(Body::from(packed[..end].to_vec()).gunzip()).unwrap_err();
        assert_eq!(
            (error.status().as_u16(), &*error.to_string()),
            (400, "the gzip body is cut short")
        );
    }
    let mut wrong_sum = packed.clone();
    wrong_sum[packed.len() - 6] ^= 1;
    for bad in [wrong_sum, [&packed[..], b"trailing text"].concat(), b"plain text".to_vec()] {
        assert!(all(Body::from(bad).gunzip()).unwrap_err().to_string().contains("not valid gzip"));
    }
}

#[test]
fn compression_does_not_hide_that_a_stream_broke_its_length() {
    let router = Router::new().layer(gzip).get("/{length}", async |request: Request| {
        let response = Html(in_pieces(&[b'x'; 2000], 500)).into_response();
        response.with_header("content-length", request.param("length")?)
    });
    for length in [1999, 2000, 2001] {
        let response =
            respond(&router, request(&format!("GET /{length}"), &["Accept-Encoding: gzip"]));
        assert_eq!(all(response.into_body()).is_ok(), length == 2000);
    }
}

#[test]
fn what_a_quiet_stream_has_produced_is_not_held_back() {
    let quiet = Body::from_chunks(stream::iter(["first"]).chain(stream::pending()));
    assert_eq!(run(quiet.gzip().gunzip().chunk()).unwrap().unwrap(), "first");
}

#[test]
fn large_bodies_give_other_tasks_their_turn() {
    let (plain, empty_members) = (vec![0; 200_000], pack(b"").repeat(1000));
    let packed = Body::from(pack(&plain));
    for body in [Body::from(plain).gzip(), packed.gunzip(), Body::from(empty_members).gunzip()] {
        assert!(body.bytes(usize::MAX).now_or_never().is_none());
    }
}

#[test]
fn a_response_is_compressed_only_if_that_is_wanted_and_of_use() {
    let router = Router::new().layer(gzip).get("/{bytes}", async |request: Request| {
        let mut response = "x".repeat(request.parse_param("bytes")?).into_response();
        for (name, value) in request.headers().iter() {
            response.headers_mut().insert(name, value)?;
        }
        let is_range = request.header("content-range").is_some();
        Ok((if is_range { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK }, response))
    });
    let is_packed = |line, fields: &[&str]| {
        run(respond(&router, request(line, fields)).into_body().bytes(2000)).unwrap()[0] != b'x'
    };
    for (accepted, expected) in [
        ("br, GZIP;q=0.5", true),
        ("*", true),
        ("gzip ; q=0.000, *", false),
        ("*;q=0", false),
        ("br, identity", false),
    ] {
        assert_eq!(is_packed("GET /1024", &[&format!("Accept-Encoding: {accepted}")]), expected);
    }
    let accepts = "Accept-Encoding: gzip";
    assert!(!is_packed("GET /1023", &[accepts]));
    assert!(is_packed("GET /1024", &[accepts, "Content-Type: image/svg+xml"]));
    for reason in [
        "Content-Type: image/png",
        "Content-Type: text/event-stream",
        "Content-Encoding: br",
        "Content-Range: bytes 0-1023/2000",
        "Cache-Control: private, no-transform",
    ] {
        assert!(!is_packed("GET /1024", &[accepts, reason]), "{reason}");
    }

    assert_eq!(fields(&respond(&router, request("GET /1024", &[])), "vary"), ["accept-encoding"]);
    let of_plain = [accepts, "ETag: \"1\"", "Content-Length: 1024", "Accept-Ranges: bytes"];
    let response = respond(&router, request("GET /1024", &of_plain));
    let after = ["content-encoding", "etag", "content-length", "accept-ranges"];
    let after = after.map(|name| response.headers().get_str(name));
    assert_eq!(after, [Some("gzip"), Some("W/\"1\""), None, None]);
}

#[test]
fn the_body_limit_holds_after_decompression() {
    let router = Router::new()
        .limits(limits(|limits| limits.body_bytes = 100_000))
        .layer(gunzip)
        .post("/", async |request: Request| Ok(request.json::<String>().await?.len().to_string()));
    let send = |coding: &str, body: Vec<u8>| {
        let fields = ["Content-Type: application/json", &format!("Content-Encoding: {coding}")];
        ask(&router, request("POST /", &fields).with_body(body))
    };
    let string = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2)).into_bytes();
    assert_eq!(send("GZip", pack(&string(100_000))), "200 99998");
    assert_eq!(send("identity", string(3)), "200 1");
    let too_large = "413 the body is over the limit of 100000 bytes";
    assert_eq!(send("gzip", pack(&string(100_001))), too_large);
    // Ten gigabytes, of which only the start may be unpacked.
    assert_eq!(send("gzip", pack(&[b' '; 1_000_000]).repeat(10_000)), too_large);
    for coding in ["br", "gzip, gzip"] {
        assert_eq!(send(coding, vec![]), "415 the content encoding must be gzip or none");
    }
}
