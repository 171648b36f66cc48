//! The floor: a bare io_uring loop with no tasks, no parsing, no timers and no limits.
//!
//! `bench-floor http|echo ADDRESS`. It serves only the benchmark client, whose connections have
//! one small batch of requests outstanding. That lets it skip the completions of its sends.

use std::io;
use std::os::fd::AsRawFd;

use bench_kit::{argument, plaintext};
use bench_ring::{FAILED, Received, Ring, SLOTS, send};
use io_uring::{cqueue, opcode, squeue, types::Fd, types::Fixed};

const ACCEPTED: u64 = FAILED - 1;
const BUFFERS: u16 = 512;

/// Holds a batch of 16 requests.
const HTTP_BUFFER_BYTES: usize = 4096;

/// The largest message that is echoed.
const ECHO_BYTES: usize = 64;

fn main() -> io::Result<()> {
    let listener = bench_kit::listen(argument(2, "an address"))?;
    let listener = Fd(listener.as_raw_fd());
    match argument::<String>(1, "http or echo").as_str() {
        "http" => serve(listener, HTTP_BUFFER_BYTES, http()),
        "echo" => serve(listener, ECHO_BYTES, echo()),
        _ => Err(io::Error::other("argument 1 must be http or echo")),
    }
}

/// Counts requests by their length, and answers from one constant.
fn http() -> impl FnMut(u32, &[u8]) -> squeue::Entry {
    let reply = format!(
        "HTTP/1.1 200 OK\r\ncontent-type: {}\r\ncontent-length: {}\r\n\
         date: Thu, 01 Jan 1970 00:00:00 GMT\r\n\r\n{}",
        plaintext::CONTENT_TYPE,
        plaintext::BODY.len(),
        plaintext::BODY
    );
    let replies = reply.repeat(2 * HTTP_BUFFER_BYTES / plaintext::REQUEST.len()).leak().as_bytes();
    let mut partial = [0; SLOTS as usize];
    move |slot, bytes| {
        let received = partial[slot as usize] + bytes.len();
        partial[slot as usize] = received % plaintext::REQUEST.len();
        send(slot, &replies[..received / plaintext::REQUEST.len() * reply.len()])
    }
}

/// Copies a message to its connection's outbox, which is free again by the time that the client
/// has the reply and sends the next.
fn echo() -> impl FnMut(u32, &[u8]) -> squeue::Entry {
    let outboxes = vec![[0; ECHO_BYTES]; SLOTS as usize].leak();
    move |slot, bytes| {
        let outbox = &mut outboxes[slot as usize][..bytes.len()];
        outbox.copy_from_slice(bytes);
        send(slot, outbox)
    }
}

/// `reply` must point its send at memory that is never freed.
fn serve(
    listener: Fd,
    buffer_bytes: usize,
    mut reply: impl FnMut(u32, &[u8]) -> squeue::Entry,
) -> io::Result<()> {
    let mut ring = Ring::new(BUFFERS, buffer_bytes)?;
    let accept = opcode::AcceptMulti::new(listener).allocate_file_index(true).build();
    // SAFETY: it points at nothing.
    unsafe { ring.push(&accept.user_data(ACCEPTED)) };
    let mut completions = Vec::new();
    loop {
        ring.turn(&mut completions, None)?;
        for completion in &completions {
            let (result, slot) = (completion.result(), completion.user_data() as u32);
            match completion.user_data() {
                ACCEPTED if result < 0 => return Err(io::Error::from_raw_os_error(-result)),
                ACCEPTED => ring.receive(result as u32),
                // The connection's receive fails too, and closes it.
                FAILED => {}
                _ => {
                    if let Some(received) = Received::of(completion) {
                        let entry = reply(slot, ring.bytes(&received));
                        // SAFETY: it points at memory that is never freed.
                        unsafe { ring.push(&entry) };
                        ring.recycle(received);
                    }
                    if !cqueue::more(completion.flags()) {
                        receive_ended(&mut ring, slot, result);
                    }
                }
            }
        }
    }
}

fn receive_ended(ring: &mut Ring, slot: u32, result: i32) {
    if result > 0 || result == -libc::ENOBUFS {
        ring.receive(slot);
    } else {
        // SAFETY: it points at nothing.
        unsafe { ring.push(&opcode::Close::new(Fixed(slot)).build().user_data(FAILED)) };
    }
}
