//! The plaintext buffers that a worker's TLS streams share, so that an idle one holds none.

use std::cell::RefCell;

const MAX_BUFFERS: usize = 256;
const MAX_TOTAL_BYTES: usize = 4 << 20;

struct Spare {
    buffers: Vec<Vec<u8>>,
    total_bytes: usize,
}

thread_local! {
    static SPARE: RefCell<Spare> =
        const { RefCell::new(Spare { buffers: Vec::new(), total_bytes: 0 }) };
}

/// Gives `buffer` memory to reuse, if it has none.
pub(super) fn provide(buffer: &mut Vec<u8>) {
    if buffer.capacity() == 0 {
        let _ = SPARE.try_with(|spare| {
            let spare = &mut *spare.borrow_mut();
            *buffer = spare.buffers.pop().unwrap_or_default();
            spare.total_bytes -= buffer.capacity();
        });
    }
}

pub(super) fn recycle(mut buffer: Vec<u8>) {
    let _ = SPARE.try_with(|spare| {
        let spare = &mut *spare.borrow_mut();
        let room = MAX_TOTAL_BYTES - spare.total_bytes;
        if spare.buffers.len() < MAX_BUFFERS && (1..=room).contains(&buffer.capacity()) {
            buffer.clear();
            spare.total_bytes += buffer.capacity();
            spare.buffers.push(buffer);
        }
    });
}
