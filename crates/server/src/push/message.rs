//! What is sent by id or published.

use bytes::Bytes;

use super::ConnectionId;

/// What a message counts for beyond its payload, so that empty ones are bounded too.
const OVERHEAD_BYTES: usize = 128;

/// The payload of one frame. It is stored once, and clones share it.
///
/// Strings, byte slices, vectors and [`Bytes`] convert to it; the owned ones without a copy.
#[derive(Clone, Debug, Default)]
pub struct Message {
    payload: Bytes,
    is_text: bool,
    pub(super) except: Option<ConnectionId>,
}

impl Message {
    /// Leaves this connection out when the message is published. It is usually the sender.
    #[must_use]
    pub fn except(self, connection: ConnectionId) -> Message {
        Message { except: Some(connection), ..self }
    }

    /// Its bytes.
    pub fn payload(&self) -> &Bytes {
        &self.payload
    }

    /// Whether it was made from a string, for protocols that tell text from binary data.
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// Its bytes as a string, if it [is text](Message::is_text).
    pub fn text(&self) -> Option<&str> {
        self.is_text.then(|| simdutf8::basic::from_utf8(&self.payload).ok())?
    }

    /// For a protocol that has itself checked that a text is UTF-8.
    #[doc(hidden)]
    #[inline]
    pub fn received(payload: Bytes, is_text: bool) -> Message {
        Message { payload, is_text, except: None }
    }

    pub(super) fn weight(&self) -> usize {
        self.payload.len() + OVERHEAD_BYTES
    }
}

impl From<Bytes> for Message {
    fn from(payload: Bytes) -> Message {
        Message { payload, ..Message::default() }
    }
}

impl From<Vec<u8>> for Message {
    fn from(payload: Vec<u8>) -> Message {
        Bytes::from(payload).into()
    }
}

impl From<&[u8]> for Message {
    fn from(payload: &[u8]) -> Message {
        payload.to_vec().into()
    }
}

impl<const N: usize> From<&[u8; N]> for Message {
    fn from(payload: &[u8; N]) -> Message {
        payload.to_vec().into()
    }
}

impl From<String> for Message {
    fn from(text: String) -> Message {
        Message { is_text: true, ..text.into_bytes().into() }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Message {
        text.to_owned().into()
    }
}
