//! Putting messages together from bytes that may be cut anywhere. Between messages it holds no memory.

use corering_server::Message;
use flate2::Decompress;

use super::frame::{Header, Opcode, append_masked};
use super::{Close, Deflate, Role, Violation, deflate};
use crate::gather;

/// What a peer has sent.
#[derive(Debug)]
pub enum Event {
    /// A whole message. If it is text, it is UTF-8.
    Message(Message),
    /// A ping, with the payload that its pong must have.
    Ping(Vec<u8>),
    /// A pong.
    Pong,
    /// A close frame.
    Close(Close),
}

/// Reads what one peer sends.
#[derive(Debug)]
pub struct Decoder {
    limit_bytes: usize,
    unfinished: Option<Box<Gathering>>,
    /// Only for a peer whose messages refer to earlier ones.
    history: Option<Box<Decompress>>,
    is_masked: bool,
    allows_compression: bool,
}

/// A message whose first header has been read.
#[derive(Debug)]
struct Gathering {
    payload: Vec<u8>,
    is_text: bool,
    is_compressed: bool,
    /// How much of the payload is known to be UTF-8.
    checked_bytes: usize,
    /// Its latest frame, with the length that is still to come.
    frame: Header,
}

impl Decoder {
    /// For the side that has `role`. A message may have `limit_bytes`, also after decompression.
    pub fn new(role: Role, limit_bytes: usize) -> Self {
        let is_masked = role == Role::Server;
        Self { limit_bytes, unfinished: None, history: None, is_masked, allows_compression: false }
    }

    /// Takes compressed messages too, if the handshake has agreed on that.
    #[must_use]
    pub fn with_deflate(self, deflate: Option<Deflate>) -> Self {
        let keeps_history = deflate.is_some_and(|deflate| deflate.peer_keeps_history);
        let history = keeps_history.then(|| Box::new(Decompress::new(false)));
        Self { history, allows_compression: deflate.is_some(), ..self }
    }

    /// Reads up to the first event. Returns how many bytes it has consumed, and `None` if it needs
    /// more: then call it again with the rest, which is at most one control frame, and what follows.
    ///
    /// # Errors
    /// As soon as the input shows a violation.
    #[inline]
    pub fn decode(&mut self, input: &[u8]) -> Result<(usize, Option<Event>), Violation> {
        let mut rest = input;
        let event = self.next(&mut rest)?;
        Ok((input.len() - rest.len(), event))
    }

    #[inline]
    fn next(&mut self, input: &mut &[u8]) -> Result<Option<Event>, Violation> {
        loop {
            if let Some(message) = &mut self.unfinished {
                if message.gather(input)? {
                    let message = self.unfinished.take().expect("it was just there");
                    return self.finish(*message).map(Some);
                }
                if message.frame.length > 0 {
                    return Ok(None);
                }
            }
            let Some((mut header, rest)) = Header::parse(input, self.is_masked)? else {
                return Ok(None);
            };
            if header.is_control() {
                let Some(masked) = rest.get(..header.length as usize) else { return Ok(None) };
                *input = &rest[masked.len()..];
                let mut payload = Vec::new();
                append_masked(&mut payload, masked, &mut header.mask);
                return Ok(Some(match header.opcode {
                    Opcode::Close => Event::Close(Close::parse(&payload)?),
                    Opcode::Ping => Event::Ping(payload),
                    _ => Event::Pong,
                }));
            }
            *input = rest;
            match (&mut self.unfinished, header.opcode) {
                (Some(message), Opcode::Continuation) => {
                    message.frame = header;
                    message.check_size(self.limit_bytes)?;
                }
                (None, Opcode::Text | Opcode::Binary) => {
                    let mut message = self.begin(header)?;
                    if message.gather(input)? {
                        return self.finish(message).map(Some);
                    }
                    self.unfinished = Some(Box::new(message));
                }
                _ => return Err(Violation::FragmentOrder),
            }
        }
    }

    #[inline]
    fn begin(&self, frame: Header) -> Result<Gathering, Violation> {
        let (is_text, is_compressed) = (frame.opcode == Opcode::Text, frame.is_compressed);
        if is_compressed && !self.allows_compression {
            return Err(Violation::ReservedBit);
        }
        let mut message =
            Gathering { payload: Vec::new(), is_text, is_compressed, checked_bytes: 0, frame };
        message.check_size(self.limit_bytes)?;
        message.payload = gather::buffer(frame.length);
        Ok(message)
    }

    #[inline]
    fn finish(&mut self, message: Gathering) -> Result<Event, Violation> {
        let Gathering { mut payload, is_text, is_compressed, checked_bytes, .. } = message;
        if is_compressed {
            payload = deflate::decompress(self.history.as_deref_mut(), payload, self.limit_bytes)?;
        }
        if is_text && simdutf8::basic::from_utf8(&payload[checked_bytes..]).is_err() {
            return Err(Violation::NotUtf8);
        }
        // A backlog counts a message's length, so it must not hold much more than that.
        if payload.capacity() / 2 > payload.len() {
            payload.shrink_to_fit();
        }
        Ok(Event::Message(Message::received(gather::finish(payload), is_text)))
    }
}

impl Gathering {
    #[inline]
    fn check_size(&self, limit_bytes: usize) -> Result<(), Violation> {
        // Deflate's fixed codes take up to nine bits for a byte.
        let growth = if self.is_compressed { limit_bytes / 8 + 64 } else { 0 };
        let fits = self.payload.len() as u64 + self.frame.length
            <= limit_bytes.saturating_add(growth) as u64;
        if fits { Ok(()) } else { Err(Violation::TooBig) }
    }

    /// Takes what `input` has of the latest frame, and says whether that ends the message.
    #[inline]
    fn gather(&mut self, input: &mut &[u8]) -> Result<bool, Violation> {
        let bytes;
        (bytes, *input) = input.split_at(self.frame.length.min(input.len() as u64) as usize);
        append_masked(&mut self.payload, bytes, &mut self.frame.mask);
        self.frame.length -= bytes.len() as u64;
        let is_whole = self.frame.is_final && self.frame.length == 0;
        if !is_whole && self.is_text && !self.is_compressed {
            self.checked_bytes +=
                match simdutf8::compat::from_utf8(&self.payload[self.checked_bytes..]) {
                    Ok(text) => text.len(),
                    // The last character is not all there yet.
                    Err(error) if error.error_len().is_none() => error.valid_up_to(),
                    Err(_) => return Err(Violation::NotUtf8),
                };
        }
        Ok(is_whole)
    }
}
