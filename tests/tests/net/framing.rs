//! Frames, however their bytes are split and merged.

use std::io::{self, ErrorKind};

use corering::net::UnixStream;
use corering::net::framing::{
    Codec, Delimiter, FrameReader, FrameTooLong, LengthField, Lines, Scan,
};
use corering_tests::{numbered, run};
use proptest::prelude::*;

use crate::seeded;

const LIMIT: usize = 3;

type Read = (Vec<Vec<u8>>, Option<ErrorKind>);

/// The frames in `parts` and the error after them, when the reader sees each part by itself.
async fn read(codec: impl Codec, limit: usize, parts: &[&[u8]]) -> Read {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let (mut reader, _writer) = ours.framed(codec);
    reader.set_max_frame_bytes(limit);
    let (mut frames, mut parts) = (Vec::new(), parts.iter().filter(|part| !part.is_empty()));
    loop {
        match parts.next() {
            Some(part) => theirs.write_all(part).await.unwrap(),
            None => theirs.shutdown().await.unwrap(),
        }
        theirs.flush().await.unwrap();
        // Each of these futures that finds no whole frame is dropped while it waits.
        while let Some(next) = within_a_few_turns(reader.next()).await {
            match next {
                Ok(Some(frame)) => frames.push(frame.to_vec()),
                end => return (frames, end.err().map(|error| error.kind())),
            }
        }
    }
}

async fn within_a_few_turns<T>(future: impl Future<Output = T>) -> Option<T> {
    corering::time::timeout(std::time::Duration::from_micros(20), future).await.ok()
}

fn encode(codec: &impl Codec, payloads: &[Vec<u8>]) -> io::Result<Vec<u8>> {
    let mut wire = Vec::new();
    for payload in payloads {
        codec.write_header(payload, &mut wire)?;
        wire.extend_from_slice(payload);
        codec.write_trailer(payload, &mut wire);
    }
    Ok(wire)
}

fn split(wire: &[u8], mut cuts_after: impl FnMut(usize) -> bool) -> Vec<&[u8]> {
    let mut places = 0..;
    wire.split_inclusive(|_| cuts_after(places.next().unwrap())).collect()
}

/// Each of the three sizes before an empty frame, with the bytes divided in every possible way.
async fn check_every_split(codec: impl Codec) {
    for size in [LIMIT - 1, LIMIT, LIMIT + 1] {
        let payloads = vec![vec![b'x'; size], vec![]];
        let wire = encode(&codec, &payloads).unwrap();
        let expected =
            if size > LIMIT { (vec![], Some(ErrorKind::InvalidData)) } else { (payloads, None) };
        for cuts in 0..1 << (wire.len() - 1) {
            let parts = split(&wire, |place| cuts >> place & 1 == 1);
            assert_eq!(read(codec.clone(), LIMIT, &parts).await, expected, "{parts:?}");
        }
    }
}

#[test]
fn frames_around_the_limit_are_split_and_merged_in_every_way() {
    run(async {
        check_every_split(Lines::new()).await;
        check_every_split(Lines::crlf()).await;
        check_every_split(Delimiter::new("$$!")).await;
        check_every_split(LengthField::new(2)).await;
        check_every_split(LengthField::new(1).counts_header()).await;
    });
}

/// A codec that never finds an end, and never says how long a frame is.
#[derive(Clone)]
struct Endless;

impl Codec for Endless {
    fn scan(&mut self, _: &[u8]) -> io::Result<Scan> {
        Ok(Scan::Incomplete { at_least: 0 })
    }
}

#[test]
fn a_frame_past_the_limit_fails_before_it_has_arrived() {
    async fn refuses(codec: impl Codec, start: &[u8]) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        theirs.write_all(start).await.unwrap();
        let mut reader = FrameReader::new(ours.into_split().0, codec);
        reader.set_max_frame_bytes(LIMIT);
        for _ in 0..2 {
            let error = reader.next().await.unwrap_err().downcast::<FrameTooLong>().unwrap();
            assert_eq!(error.limit, LIMIT);
        }
    }
    run(async {
        refuses(Lines::new(), b"xxxx").await;
        refuses(Delimiter::new("$$!"), b"xxx$x").await;
        refuses(LengthField::new(4), &[0, 0, 0, 4]).await;
        refuses(LengthField::new(8), &[0xff; 8]).await;
        refuses(Endless, &[0; 70_000]).await;
    });
}

#[test]
fn length_fields_have_any_width_order_and_offset() {
    run(async {
        let one = |frame: &[u8]| (vec![frame.to_vec()], None);
        assert_eq!(read(LengthField::new(3), 9, &[b"\0\0\x02hi"]).await, one(b"hi"));
        assert_eq!(
            read(LengthField::new(3).little_endian(), 9, &[b"\x02\0\0hi"]).await,
            one(b"hi")
        );
        let whole = b"T\0\x02Fhi";
        assert_eq!(read(LengthField::in_header(4, 1, 2), 9, &[whole]).await, one(whole));
        let (counted, whole) = (LengthField::in_header(5, 1, 4).counts_header(), b"Q\0\0\0\x07hi");
        assert_eq!(read(counted, 9, &[whole]).await, one(whole));
        assert_eq!(read(counted, 9, &[b"Q\0\0\0\x04"]).await.1, Some(ErrorKind::InvalidData));
        assert_eq!(encode(&counted, &[whole.to_vec()]).unwrap(), whole);
    });
}

#[test]
fn only_a_line_may_be_ended_by_the_end_of_the_stream() {
    run(async {
        assert_eq!(read(Lines::new(), 9, &[b"a\nb"]).await, (vec![b"a".into(), b"b".into()], None));
        let cut = (vec![b"a".to_vec()], Some(ErrorKind::UnexpectedEof));
        assert_eq!(read(Delimiter::new("\0"), 9, &[b"a\0b"]).await, cut);
        assert_eq!(read(LengthField::new(1), 9, &[b"\x01a\x02b"]).await, cut);
    });
}

#[test]
fn a_payload_that_would_be_misread_is_not_sent() {
    async fn refuses(codec: impl Codec, payload: &[u8]) {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let error = ours.framed(codec).1.send(payload).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_eq!(theirs.read(&mut [0]).await.unwrap(), 0);
    }
    run(async {
        refuses(Lines::new(), b"a\nQUIT").await;
        refuses(Delimiter::new("\r\n\r\n"), b"a\r\n").await;
        refuses(LengthField::new(1), &[0; 256]).await;
        refuses(LengthField::in_header(2, 1, 1), b"T\x05hi").await;
    });
}

#[test]
fn the_largest_frame_passes_and_the_stream_can_be_taken_back() {
    run(async {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let payload = numbered(16 << 20);
        let writer = theirs.framed(LengthField::new(4)).1;
        writer.send(&payload).await.unwrap();
        writer.get_ref().queue(b"raw").unwrap();
        let mut reader = ours.framed(LengthField::new(4)).0;
        assert!(reader.next().await.unwrap().unwrap() == payload);
        let mut rest = [0; 3];
        reader.into_inner().read_exact(&mut rest).await.unwrap();
        assert_eq!(&rest, b"raw");
    });
}

#[test]
fn a_codec_that_makes_no_progress_is_an_error() {
    #[derive(Clone)]
    struct Stuck;
    impl Codec for Stuck {
        fn scan(&mut self, _: &[u8]) -> io::Result<Scan> {
            Ok(Scan::Frame { payload: 0..0, end: 0 })
        }
    }
    assert_eq!(run(read(Stuck, 9, &[b"a"])), (vec![], Some(ErrorKind::Other)));
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_delimiter_sends_exactly_what_it_reads_back(
        delimiter in "[ab]{1,4}",
        payload in "[abc]{0,8}",
        cuts: u64,
    ) {
        let (codec, payloads) = (Delimiter::new(&delimiter), vec![payload.clone().into_bytes(); 2]);
        let wire = format!("{payload}{delimiter}").repeat(2).into_bytes();
        let parts = split(&wire, |place| cuts >> place & 1 == 1);
        let reads_back = run(read(codec.clone(), 8, &parts)) == (payloads.clone(), None);
        prop_assert_eq!(encode(&codec, &payloads).is_ok(), reads_back);
    }

    #[test]
    fn any_bytes_give_the_same_frames_whole_or_in_parts(
        wire in prop::collection::vec(prop::sample::select(&b"\0\0\0\x01\x03\r\n\xff"[..]), 0..40),
        width in 1usize..=8,
        limit in 0usize..12,
        cuts: u64,
    ) {
        async fn agrees(codec: impl Codec, limit: usize, wire: &[u8], cuts: u64) -> bool {
            let parts = split(wire, |place| cuts >> place & 1 == 1);
            read(codec.clone(), limit, &[wire]).await == read(codec, limit, &parts).await
        }
        run(async {
            assert!(agrees(Lines::new(), limit, &wire, cuts).await);
            assert!(agrees(Delimiter::new("\0\0\n"), limit, &wire, cuts).await);
            assert!(agrees(LengthField::new(width).little_endian(), limit, &wire, cuts).await);
            assert!(agrees(LengthField::in_header(width + 1, 1, width), limit, &wire, cuts).await);
        });
    }
}
