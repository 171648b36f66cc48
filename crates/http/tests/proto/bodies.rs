use corering_http::proto::{BodyDecoder, Framing, LAST_CHUNK, ProtocolError, encode_chunk};
use fastrand::Rng;

use crate::{damage, for_seeds, noise};

/// The body and how many bytes it took, from input that comes in `pieces` and then ends.
fn decode<'a>(
    framing: Framing,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<(Vec<u8>, usize), ProtocolError> {
    let (mut decoder, mut body, mut consumed) = (BodyDecoder::new(framing), Vec::new(), 0);
    for piece in pieces {
        consumed += decoder.decode_all(piece, |data| body.extend_from_slice(data))?;
    }
    decoder.end_of_input()?;
    Ok((body, consumed))
}

/// A body, and its chunked form in any of the spellings that are allowed.
pub(crate) fn generate_chunked(rng: &mut Rng) -> (Vec<u8>, Vec<u8>) {
    let (mut body, mut wire) = (Vec::new(), Vec::new());
    for _ in 0..rng.usize(0..5) {
        let data = noise(rng, 40);
        if data.is_empty() || rng.bool() {
            encode_chunk(&mut wire, &data);
        } else {
            let extension = rng.choice(["", ";a", " ; a=\"b;c\""]).unwrap();
            wire.extend(format!("{:03X}{extension}\r\n", data.len()).bytes());
            wire.extend([&data[..], b"\r\n"].concat());
        }
        body.extend(data);
    }
    wire.extend(rng.choice([LAST_CHUNK, b"00;a\r\nSum: 1\r\nB:\r\n\r\n"]).unwrap());
    (body, wire)
}

#[test]
fn a_body_reads_the_same_wherever_it_is_split_and_is_incomplete_if_cut() {
    for_seeds(300, |rng| {
        let (body, chunked) = generate_chunked(rng);
        let length = Framing::Length(body.len() as u64);
        for (framing, wire) in [(Framing::Chunked, &chunked), (length, &body)] {
            let input = [wire, &b"GET / HTTP/1.1"[..]].concat();
            let expected = Ok((body.clone(), wire.len()));
            assert_eq!(decode(framing, input.chunks(1)), expected);
            for cut in 0..wire.len() {
                assert_eq!(decode(framing, [&input[..cut], &input[cut..]]), expected);
                assert_eq!(decode(framing, [&input[..cut]]), Err(ProtocolError::Incomplete));
            }
        }
        assert_eq!(decode(Framing::UntilClose, body.chunks(3)), Ok((body.clone(), body.len())));
    });
}

#[test]
fn damaged_chunks_give_the_same_outcome_whole_and_byte_by_byte() {
    for_seeds(5000, |rng| {
        let wire = generate_chunked(rng).1;
        let wire = damage(rng, &wire);
        assert_eq!(decode(Framing::Chunked, [&wire[..]]), decode(Framing::Chunked, wire.chunks(1)));
    });
}

#[test]
fn lax_chunk_syntax_is_refused() {
    use ProtocolError::*;
    let long = "a".repeat(16 * 1024);
    for (wire, error) in [
        ("\r\n", ChunkSize),
        ("0x1\r\n", ChunkSize),
        ("+1\r\n", ChunkSize),
        (" 1\r\n", ChunkSize),
        ("1 \r\n", ChunkSize),
        ("1 1\r\n", ChunkSize),
        ("1\na", ChunkSize),
        ("1\ra", ChunkSize),
        ("1;a\nb\r\n", ChunkSize),
        ("10000000000000000\r\n", ChunkSize),
        (&format!("1;{long}"), ChunkSize),
        ("1\r\nab\r\n", ChunkEnd),
        ("1\r\na\n", ChunkEnd),
        ("0\r\n\n", Trailer),
        ("0\r\nGET / HTTP/1.1\r\n\r\n", Trailer),
        ("0\r\na: b\n\r\n", Trailer),
        (&format!("0\r\na: {long}"), Trailer),
    ] {
        assert_eq!(decode(Framing::Chunked, [wire.as_bytes()]), Err(error), "{wire:.40}");
    }
}
