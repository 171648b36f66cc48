//! Compressing and decompressing the payload of one message (RFC 7692, section 7.2).
//!
//! What this side sends never refers to an earlier message. So a thread's connections share its
//! compressors, an idle one holds none, and a broadcast is compressed once.

use std::cell::RefCell;

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::Violation;

pub(super) const MAX_WINDOW_BITS: u8 = 15;
/// The RFC also allows 8, which zlib's compressors do not.
const MIN_WINDOW_BITS: u8 = 9;

/// A message starts with no history, so a shorter one seldom shrinks.
const COMPRESS_FROM_BYTES: usize = 128;

/// The end of every flushed payload, which stays off the wire.
const FLUSH_MARK: [u8; 4] = [0, 0, 0xff, 0xff];

thread_local! {
    /// One for each size of window that has been used.
    static COMPRESSORS: RefCell<[Option<Compress>; MAX_WINDOW_BITS as usize + 1]> =
        const { RefCell::new([const { None }; _]) };
    static DECOMPRESSOR: RefCell<Decompress> = RefCell::new(Decompress::new(false));
}

/// `payload` compressed, or `None` if it is better sent as it is.
pub(super) fn compress(payload: &[u8], window_bits: u8) -> Option<Vec<u8>> {
    if payload.len() < COMPRESS_FROM_BYTES || window_bits < MIN_WINDOW_BITS {
        return None;
    }
    COMPRESSORS.with_borrow_mut(|compressors| {
        let compressor = compressors[usize::from(window_bits)].get_or_insert_with(|| {
            Compress::new_with_window_bits(Compression::new(2), false, window_bits)
        });
        compressor.reset();
        let mut out = Vec::with_capacity(payload.len());
        compressor.compress_vec(payload, &mut out, FlushCompress::Sync).ok()?;
        // Only room left over shows that the flush is complete.
        (out.len() < out.capacity()).then(|| {
            out.truncate(out.len() - FLUSH_MARK.len());
            out
        })
    })
}

/// Decompresses with `history`, or without any if that is `None`.
pub(super) fn decompress(
    history: Option<&mut Decompress>,
    mut payload: Vec<u8>,
    limit_bytes: usize,
) -> Result<Vec<u8>, Violation> {
    if payload.is_empty() {
        return Ok(payload);
    }
    payload.extend_from_slice(&FLUSH_MARK);
    match history {
        Some(decompressor) => inflate(decompressor, &payload, limit_bytes),
        None => DECOMPRESSOR.with_borrow_mut(|decompressor| {
            decompressor.reset(false);
            inflate(decompressor, &payload, limit_bytes)
        }),
    }
}

fn inflate(
    decompressor: &mut Decompress,
    mut input: &[u8],
    limit_bytes: usize,
) -> Result<Vec<u8>, Violation> {
    let mut out = Vec::new();
    loop {
        if out.len() == out.capacity() {
            // One byte past the limit tells a message that is too big from one that just fits.
            let room = (limit_bytes - out.len()).saturating_add(1);
            out.reserve_exact(out.len().max(4 * input.len()).max(256).min(room));
        }
        let before = decompressor.total_in();
        let status = decompressor.decompress_vec(input, &mut out, FlushDecompress::None);
        input = &input[(decompressor.total_in() - before) as usize..];
        if out.len() > limit_bytes {
            return Err(Violation::TooBig);
        }
        match status.map_err(|_| Violation::Compression)? {
            // A sender that cannot flush ends a whole stream instead, and adds an empty block.
            Status::StreamEnd => {
                decompressor.reset(false);
                if input.len() <= 1 + FLUSH_MARK.len() {
                    return Ok(out);
                }
            }
            _ if out.len() < out.capacity() => return Ok(out),
            _ => {}
        }
    }
}
