//! The frame codec, on the examples of the RFCs and on seeded input that is cut anywhere.

use corering::http::proto::websocket::{Decoder, Deflate, Encoder, Event, Role, Violation};
use fastrand::Rng;

use crate::wire::{BINARY, PING, frame};

/// A message's payload and whether it is text; `None` for a control frame.
type Seen = Option<(Vec<u8>, bool)>;

fn decode(mut decoder: Decoder, input: &[u8], piece_bytes: usize) -> Result<Vec<Seen>, Violation> {
    let (mut buffer, mut seen) = (Vec::new(), Vec::new());
    for piece in input.chunks(piece_bytes) {
        buffer.extend_from_slice(piece);
        loop {
            let (consumed, event) = decoder.decode(&buffer)?;
            buffer.drain(..consumed);
            seen.push(match event {
                Some(Event::Message(message)) => {
                    Some((message.payload().to_vec(), message.is_text()))
                }
                Some(_) => None,
                None => break,
            });
        }
        assert!(buffer.len() < 6 + 125, "more than a control frame was left");
    }
    Ok(seen)
}

fn inflating(role: Role, limit_bytes: usize) -> Decoder {
    Decoder::new(role, limit_bytes).with_deflate(Some(Deflate::default()))
}

/// Some messages and pings, and their bytes from the other side than `reader`.
fn conversation(rng: &mut Rng, reader: Role) -> (Vec<Seen>, Vec<u8>) {
    let writer = if reader == Role::Server { Role::Client } else { Role::Server };
    let (mut sent, mut wire) = (Vec::new(), Vec::new());
    for _ in 0..rng.usize(1..5) {
        let encoder = Encoder::new(writer)
            .with_deflate(rng.bool().then(Deflate::default))
            .with_fragment_bytes(rng.choice([1, 7, 126, usize::MAX]).unwrap());
        let (length, is_text) = (rng.choice([0, 1, 125, 126, 400]).unwrap(), rng.bool());
        let payload: Vec<u8> = match is_text {
            true => {
                String::from_iter((0..length).map(|_| rng.choice(['a', 'é', '€', '🦀']).unwrap()))
                    .into()
            }
            false => (0..length).map(|_| rng.u8(..)).collect(),
        };
        encoder.message(&payload, is_text, &mut wire);
        encoder.ping(&mut wire);
        sent.extend([Some((payload, is_text)), None]);
    }
    (sent, wire)
}

#[test]
fn what_is_encoded_decodes_the_same_however_it_is_cut() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let role = rng.choice([Role::Client, Role::Server]).unwrap();
        let (sent, wire) = conversation(rng, role);
        for piece_bytes in [1, rng.usize(2..50), usize::MAX] {
            assert_eq!(
                decode(inflating(role, 2000), &wire, piece_bytes).unwrap(),
                sent,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn damaged_input_never_gives_a_bad_or_oversized_message_and_cuts_do_not_change_the_verdict() {
    let mut refused = 0;
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let (_, mut wire) = conversation(rng, Role::Client);
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..wire.len());
            wire[at] ^= 1 << rng.u8(..8);
        }
        let whole = decode(inflating(Role::Client, 1000), &wire, usize::MAX);
        assert_eq!(
            whole,
            decode(inflating(Role::Client, 1000), &wire, rng.usize(1..9)),
            "seed {seed}"
        );
        refused += usize::from(whole.is_err());
        for (payload, is_text) in whole.into_iter().flatten().flatten() {
            assert!(
                payload.len() <= 1000 && (!is_text || str::from_utf8(&payload).is_ok()),
                "seed {seed}"
            );
        }
    }
    assert!((1..600).contains(&refused), "{refused}");
}

#[test]
fn the_examples_of_the_rfcs_say_hello() {
    let examples: [(&[u8], usize); 7] = [
        (b"\x81\x05Hello", 1),
        (b"\x01\x03Hel\x80\x02lo", 1),
        (b"\x41\x03\xf2\x48\xcd\x80\x04\xc9\xc9\x07\x00", 1),
        // The second refers to the first.
        (b"\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00\xc1\x05\xf2\x00\x11\x00\x00", 2),
        (b"\xc1\x0b\x00\x05\x00\xfa\xffHello\x00", 1),
        // A final block, twice.
        (b"\xc1\x08\xf3\x48\xcd\xc9\xc9\x07\x00\x00\xc1\x08\xf3\x48\xcd\xc9\xc9\x07\x00\x00", 2),
        (b"\xc1\x0d\xf2\x48\x05\x00\x00\x00\xff\xff\xca\xc9\xc9\x07\x00", 1),
    ];
    for (wire, count) in examples {
        let hellos = vec![Some((b"Hello".to_vec(), true)); count];
        assert_eq!(decode(inflating(Role::Client, 5), wire, 1).unwrap(), hellos, "{wire:x?}");
    }
}

#[test]
fn a_limit_holds_to_the_byte_across_fragments_and_after_decompression() {
    for deflate in [None, Some(Deflate::default())] {
        let encoder = Encoder::new(Role::Client).with_deflate(deflate).with_fragment_bytes(30_000);
        let mut wire = Vec::new();
        encoder.message(&[0; 100_000], false, &mut wire);
        assert_eq!(wire.len() < 2000, deflate.is_some());
        assert_eq!(decode(inflating(Role::Server, 100_000), &wire, 4096).unwrap().len(), 1);
        assert_eq!(decode(inflating(Role::Server, 99_999), &wire, 4096), Err(Violation::TooBig));
    }
}

#[test]
fn a_ping_may_stand_between_fragments() {
    let wire = [frame(BINARY & 0x7f, "ab"), frame(PING, "?"), frame(0x80, "c")].concat();
    let seen = decode(Decoder::new(Role::Server, 3), &wire, 1).unwrap();
    assert_eq!(seen, [None, Some((b"abc".to_vec(), false))]);
}

#[test]
fn a_client_masks_each_frame_differently() {
    let mut wire = Vec::new();
    (0..600).for_each(|_| Encoder::new(Role::Client).ping(&mut wire));
    assert!(wire.chunks(6).collect::<std::collections::HashSet<_>>().len() > 590);
}
